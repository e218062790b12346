"""What a job's commands need around them, as an option, a kind or a project says it."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from runner.contract.base import Model

AUTO = "auto"  # As a set-up: the one that is inferred from the repo.
_NONE = "none"
_NO_TEXT = r"[\x00\ud800-\udfff]"
# The box depends on these, so neither `env` nor a set-up changes them.
BOX_VARIABLE = re.compile(r"HOME|PWD|BRANCHRUN_\w*|(?i:https?_proxy|no_proxy)")

VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


def as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def allowed_server(text: str) -> str:
    if not re.fullmatch(r"(\*\.)?[A-Za-z0-9_.-]+(:\d{1,5})?|\[[0-9a-fA-F:]+\]:\d{1,5}", text):
        raise ValueError(f"{text} is not HOST or HOST:PORT. Leave out any scheme and path")
    return text


def _glob(text: str) -> str:
    """Refuse what would silently match nothing."""
    if not text.strip() or text.startswith("!") or re.search(r"\{.*,.*\}", text):
        raise ValueError(f"{text!r} is no glob that can match a file. Give each by itself, with no `!` or braces")
    return text.strip()


def _test_glob(text: str) -> str:
    if re.search(r" -\w|^pytest( |$)|^\w+ (run )?test\b", text):
        raise ValueError(f"{text!r} is a command, and these are globs of test files. The check goes into `verify`")
    return f"!{_glob(text[1:])}" if text.startswith("!") else _glob(text)


def _script(value: Any) -> Any:
    """Read a list as commands that must all succeed, and `none` as the empty script."""
    if isinstance(value, list) and all(isinstance(line, str) for line in value):
        lines = [line for line in value if line.strip()]
        if len(lines) > 1 and {_NONE, AUTO} & {line.strip().lower() for line in lines}:
            raise ValueError("`auto` and `none` stand alone. In a list, write each command out")
        return _script(lines[0] if len(lines) == 1 else " && ".join(map(_as_one_command, lines)))
    if value is None:
        return None
    if not isinstance(value, str):
        raise ValueError("write a command, a list of commands, or `none`. A command that holds `: ` needs quotes")
    if re.search(_NO_TEXT, value):
        raise ValueError("a command must be UTF-8 text, with no null character")
    return {_NONE: "", "": "", AUTO: AUTO}.get(value.strip().lower(), value)


def _as_one_command(line: str) -> str:
    return f"{{ {line.strip()}\n}}" if re.search(r"[\n;#]|\|\||&$", line.strip()) else line.strip()


def _services(value: Any) -> Any:
    commands = as_list(value)
    if isinstance(commands, Mapping):
        raise ValueError("write a list of commands, each on a line that starts with `- `")
    if not isinstance(commands, list | tuple):
        return commands
    scripts = [script for script in map(_script, commands) if script != ""]
    if AUTO in scripts:
        raise ValueError("a service is never guessed. Give its command, or `none`")
    return scripts


def _check(script: str | None) -> str | None:
    if script == AUTO:
        raise ValueError("a check is never guessed. Give its command, or `none`")
    return script


def _plain(variables: dict[str, str]) -> dict[str, str]:
    for name, value in variables.items():
        if name == "PATH":
            raise ValueError('PATH cannot be replaced. Add to it in the set-up: export PATH="$PWD/bin:$PATH"')
        if BOX_VARIABLE.fullmatch(name):
            raise ValueError(f"the box sets {name} itself. Leave it out")
        if re.search(_NO_TEXT, value):
            raise ValueError(f"the value of {name} must be UTF-8 text, with no null character")
    return variables


Globs = Annotated[tuple[Annotated[str, AfterValidator(_glob)], ...], BeforeValidator(as_list)]
TestGlobs = Annotated[tuple[Annotated[str, AfterValidator(_test_glob)], ...], BeforeValidator(as_list)]
# For these three, None is "not given", and an empty value is "none, whatever the project says".
Setup = Annotated[str | None, BeforeValidator(_script)]
Check = Annotated[Setup, AfterValidator(_check)]
Services = Annotated[tuple[str, ...] | None, BeforeValidator(_services)]
Variables = Annotated[dict[VariableName, str], AfterValidator(_plain)]


def split_variables(given: Any) -> tuple[Any, list[str]]:
    """Return the plain variables and the names of the secrets in `env`.

    It is a list of NAME=VALUE and NAME, or a mapping in which a secret has no value.
    """
    given = as_list(given)
    if isinstance(given, list | tuple):
        pairs: list[tuple[Any, Any]] = []
        for item in given:
            name, equals, value = str(item).partition("=")
            pairs += item.items() if isinstance(item, Mapping) else [(name.strip(), value if equals else None)]
        given = dict(pairs)
    if not isinstance(given, Mapping):
        return given, []
    plain = {name: value for name, value in given.items() if value is not None}
    return plain, [name for name in given if name not in plain]


class Environment(Model):
    """What a repo says about itself. It is read once, with the user's code, so no agent's patch changes it."""

    setup: Setup = None
    services: Services = None
    verify: Check = None
    env: Variables = {}
    secrets: tuple[VariableName, ...] = Field((), description="The names in `env` that have no value.")
    protect: Globs = ()
    tests: TestGlobs = ()
    allow: tuple[str, ...] = ()
    inferred_setup: str | None = Field(None, description="What `setup: auto` stands for.")
    inferred_gist: str | None = Field(None, description="Its main steps, as people and agents are shown them.")
    suggested_check: str | None = Field(None, description="It is only ever shown.")
    trusted: bool = Field(False, description="The user has agreed to its `allow` and its secrets.")
    trusted_unboxed: bool = Field(False, description="And to its commands, where there is no sandbox.")
