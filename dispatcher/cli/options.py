"""The options that the commands which start jobs share. `spawn/request.py` declares them."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from pydantic.fields import FieldInfo
from typer import Argument, Option

from dispatcher.cli.amounts import READERS, parser_of
from dispatcher.cli.output import print_json
from dispatcher.spawn.request import GROUPS, OPTIONS_OF, flag_of
from runner.errors import Unconfirmed

Command = Callable[..., None]
Options = dict[str, Any]

Task = Annotated[str | None, Argument(help="The task, or - to read it from stdin.")]
TaskFile = Annotated[Path | None, Option(metavar="FILE", help="Read the task from a file.")]
KindName = Annotated[
    str | None, Option("--kind", metavar="KIND", help="Who does the work. By default the words decide.")
]
Lead = Annotated[str | None, Option(metavar="KIND", help="Whose agent and providers lead. By default claude, else pi.")]
Async = Annotated[bool, Option("--async", help="Return at once, without waiting for the end.")]


def takes_options(name: str, **help_texts: str) -> Callable[[Command], Command]:
    """Give the command of this name its options. Those that the user sets reach its parameter `options`."""

    def decorate(command: Command) -> Command:
        added = [
            _parameter(option, field, help_texts.get(option), heading=str(group.__doc__), command=name)
            for group in GROUPS
            for option, field in group.model_fields.items()
            if option in OPTIONS_OF[name]
        ]

        @wraps(command)
        def with_options(**arguments: Any) -> None:
            values = {parameter.name: arguments.pop(parameter.name) for parameter in added}
            given = {option: value for option, value in values.items() if value is not None and value is not False}
            try:
                command(options=given, **arguments)
            except Unconfirmed as error:  # A script that found no job in the output would spawn it again.
                is_list = name in ("retry", "resume", "chain") or len(error.entries) > 1 or arguments.get("group")
                if arguments.get("as_json"):
                    print_json(error.entries if is_list else error.entries[0])
                raise

        own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "options"]
        with_options.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        return with_options

    return decorate


def _parameter(name: str, field: FieldInfo, help: str | None, heading: str, command: str) -> inspect.Parameter:
    assert isinstance(field.json_schema_extra, dict)
    metavar, is_flag = str(field.json_schema_extra["metavar"]), field.annotation is bool
    option = Option(
        flag_of(name),
        metavar=None if is_flag else metavar,
        help=help or field.description,
        rich_help_panel=heading,
        parser=parser_of(flag_of(name), metavar) if metavar in READERS else None,
    )
    typed = list[str] if (command, name) == ("spawn", "repo") else _typed_as(field.annotation)
    annotation = Annotated[bool if is_flag else typed | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=False if is_flag else None, annotation=annotation
    )


def _typed_as(annotation: Any) -> Any:
    """Return the type that the command line reads. The request checks the value."""
    if any(get_origin(each) is tuple for each in (annotation, *get_args(annotation))):
        return list[str]
    return Path if Path in get_args(annotation) else str
