"""The parts of a build file that say how tests are run."""

import json
import re
from collections.abc import Callable
from contextlib import suppress

from runner.work.proof.programs import runs_tests

_SECTION = re.compile(r"(?m)^(?=[ \t]*\[+[\w.:\"' -]+\]+[ \t\r]*(?:#.*)?$)")
_TEST_SECTION = re.compile(r"\s*\[+\s*(tool[.:])?(pytest|coverage|tox|testenv)\b")
_RULE = re.compile(r"(?m)^([\w-]+) *:(?!=).*\n((?:\s*\t.*\n)*)")
_VARIABLE = re.compile(r"(?m)^(\w+) *[:?+]?=.*\n")
_TEST_NAME = re.compile(r"(pre|post)?(tests?|spec|unit|cover(age)?|check|ci)([-_:].*)?")
_TEST_KEYS = ("jest", "mocha", "ava", "tap", "nyc", "c8")


def is_mixed(path: str) -> bool:
    """Return whether the file can hold settings for tests among others."""
    return path.rpartition("/")[2] in _SWAPS


def with_test_settings(path: str, content: bytes, other: bytes) -> bytes:
    """Return the content with the test settings of another version of the file. It is as it was if they agree."""
    text, source = (data.decode(errors="surrogateescape") for data in (content, other))
    return _SWAPS[path.rpartition("/")[2]](text, source).encode(errors="surrogateescape")


def _is_for_tests(name: str, commands: str) -> bool:
    return bool(_TEST_NAME.fullmatch(name)) or runs_tests(commands)


def _swap_sections(text: str, source: str) -> str:
    own, wanted = ([part.strip() for part in _SECTION.split(t) if _TEST_SECTION.match(part)] for t in (text, source))
    if own == wanted:
        return text
    others = "".join(part for part in _SECTION.split(text) if not _TEST_SECTION.match(part))
    return "\n".join([others, *wanted, ""])


def _swap_rules(text: str, source: str) -> str:
    """Swap the test rules, and the variables that only they use. A new target changes no test that was run before."""
    source += "\n"
    rules = {match[1]: match[0] for match in _RULE.finditer(source) if _is_for_tests(match[1], match[2])}
    others = _RULE.sub(lambda match: "" if match[1] in rules else match[0], source)
    uses = (set(re.findall(r"\$[({](\w+)", part)) for part in (source, others))
    own = set.difference(*uses)
    text = _RULE.sub(lambda match: rules.get(match[1], match[0]), text + "\n")
    now, wanted = ([match[0] for match in _VARIABLE.finditer(part) if match[1] in own] for part in (text, source))
    if now != wanted:
        text = "".join(wanted) + _VARIABLE.sub(lambda match: "" if match[1] in own else match[0], text)
    return text[:-1]


def _swap_scripts(text: str, source: str) -> str:
    with suppress(ValueError, TypeError, AttributeError):  # Then no test runner can read it either.
        own, wanted = json.loads(text.lstrip("\ufeff")), json.loads(source.lstrip("\ufeff") or "{}")
        swapped = {key: value for key, value in own.items() if key not in _TEST_KEYS}
        swapped |= {key: wanted[key] for key in _TEST_KEYS if key in wanted}
        if scripts := {name: line for name, line in wanted.get("scripts", {}).items() if _is_for_tests(name, line)}:
            hooks = {f"{when}{name}" for name in scripts for when in ("pre", "post")}
            swapped["scripts"] = {name: line for name, line in own.get("scripts", {}).items() if name not in hooks}
            swapped["scripts"] |= scripts
        if swapped != own:
            return json.dumps(swapped, indent=2) + "\n"
    return text


_SWAPS: dict[str, Callable[[str, str], str]] = {
    **dict.fromkeys(("pyproject.toml", "setup.cfg"), _swap_sections),
    **dict.fromkeys(("Makefile", "makefile", "GNUmakefile"), _swap_rules),
    "package.json": _swap_scripts,
}
