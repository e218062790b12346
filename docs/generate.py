"""Write reference.md and schemas/ from the code. A test fails when they are out of date."""

import inspect
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from dispatcher.cli import COMMANDS, build_command
from dispatcher.config.environment import ProjectEnvironment
from dispatcher.config.settings import Settings
from dispatcher.state.ledger.entry import Entry
from runner.contract.events import Claim, Event
from runner.contract.job import Job
from runner.contract.kind import Kind
from runner.contract.pull import Delivery
from runner.contract.result import Progress, Result
from runner.pages.markdown import table

INTRODUCTION = """\
# Reference

Use this page to look up a command, an option or a setting. `docs/generate.py` makes it from the code.
Every command also takes `--json` and `--help`, unless it says otherwise. The exit codes are in [Jobs](jobs.md)."""
SETTINGS = """\
## Settings

An option wins over a variable, which is the name in capitals after `BRANCHRUN_`. That wins over the project's
`.branchrun/config.yaml`, and that over your own `config.yaml`, on Linux in `~/.config/branchrun/`.
In a variable, a list may also be written as JSON, and `models` is YAML."""
ENVIRONMENT = "Only a project's file has these, for [the environment](environment.md) of its jobs:"


def _command(name: str, command: Any) -> Iterator[str]:
    if hasattr(command, "commands"):
        for word, child in command.commands.items():
            yield from _command(f"{name} {word}", child)
        return
    yield f"### branchrun {name}"
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        is_example = paragraph.startswith("\b")
        yield f"```console\n{inspect.cleandoc(paragraph[1:])}\n```" if is_example else paragraph
    rows = [(f"`{_spelling(item)}`", _meaning(item)) for item in command.params if "--json" not in item.opts]
    if rows:
        yield table(("argument", "meaning"), rows)


def _spelling(item: Any) -> str:
    if item.param_type_name == "argument":
        return str(item.metavar or item.name.upper())
    value = "" if item.is_flag else f" {item.metavar}"
    return ", ".join([*item.opts, *item.secondary_opts]) + value


def _meaning(item: Any) -> str:
    default = f" Default: `{item.default}`." if item.default and item.default is not True else ""
    return (item.help or "") + default + (" Repeatable." if item.multiple else "")


def reference() -> str:
    commands = build_command().commands
    parts = [INTRODUCTION]
    for heading, names in COMMANDS.items():
        parts += [f"## {heading}", *(part for name in names for part in _command(name, commands[name]))]
    rows = [
        (f"`{name}`", f"`{field.default}`" if field.default else "", field.description or "")
        for name, field in Settings.model_fields.items()
    ]
    own = [(f"`{name}`", field.description or "") for name, field in ProjectEnvironment.model_fields.items()]
    parts += [SETTINGS, table(("setting", "default", "meaning"), rows), ENVIRONMENT, table(("setting", "meaning"), own)]
    return "\n\n".join(parts) + "\n"


def _schema(model: type[BaseModel]) -> str:
    """Describe a kind as people may write it, with `10m` for a time, and a record as it is stored."""
    return json.dumps(model.model_json_schema(mode="validation" if model is Kind else "serialization"), indent=1) + "\n"


def generated() -> dict[str, str]:
    """Each file's text, by its path under docs/."""
    models = (Job, Event, Claim, Progress, Result, Delivery, Entry, Kind)
    schemas = {f"schemas/{model.__name__.lower()}.json": _schema(model) for model in models}
    return {"reference.md": reference(), **schemas}


if __name__ == "__main__":
    for name, text in generated().items():
        path = Path(__file__).parent / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
