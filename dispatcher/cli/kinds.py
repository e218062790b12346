"""Commands about kinds."""

import json
from typing import Annotated

import typer
from typer import Argument, Option

from dispatcher.cli.options import Task, TaskFile
from dispatcher.cli.output import Json, dispatcher, print_json, print_table, print_text, say
from dispatcher.cli.text import file_text, text_or_stdin
from runner.errors import BadInput

kinds = typer.Typer(help="List, show, check and trust kinds.")


@kinds.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context, as_json: Json = False) -> None:
    if not context.invoked_subcommand:
        list_(as_json)


@kinds.command("list")
def list_(as_json: Json = False) -> None:
    """List the kinds within reach."""
    rows = [
        {
            **found.kind.model_dump(),
            "runs": found.runs,
            "origin": found.origin,
            "path": found.path,
            "trusted": found.trusted,
        }
        for found in dispatcher().kinds.list()
    ]
    if as_json:
        print_json(rows)
        return
    cells = [
        (
            row["kind"],
            row["runs"],
            row["substrate"],
            row["origin"] + ("" if row["trusted"] else ", untrusted"),
            row["description"],
        )
        for row in rows
    ]
    print_table(("KIND", "RUNS", "WHERE", "FROM", "DESCRIPTION"), cells)


@kinds.command()
def show(name: Annotated[str, Argument(help="The kind.")], as_json: Json = False) -> None:
    """Print a kind's file, or with --json every field."""
    catalog = dispatcher().kinds
    if as_json:
        print_json(catalog.get(name).kind)
    else:
        say(f"# {(path := catalog.path(name))}")
        print_text(file_text(path))


@kinds.command()
def validate(
    names: Annotated[list[str] | None, Argument(metavar="[KIND|FILE|FOLDER]...", help="By default, all.")] = None,
    as_json: Json = False,
) -> None:
    """Check kinds without running anything. Exits with 2 if any is broken."""
    report = dispatcher().kinds.validate(*names or ())
    if as_json:
        print_json(report)
    else:
        print_table(("KIND", "RESULT"), [(row.kind, "broken" if row.problem else "ok") for row in report])
    if problems := [row.problem for row in report if row.problem]:
        raise BadInput("\n".join(problems))


@kinds.command("trust")
def trust_(
    repo: Annotated[
        str | None,
        Option(metavar="PATH|URL|OWNER/NAME[@REF]", help="Trust only the environment in this repo's config.yaml."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Let this project's kinds, chains, settings and agent hooks run programs, name secrets and loosen limits."""
    granted = {str(path): risky for path, risky in dispatcher().kinds.trust(repo).items()}
    if as_json:
        print_json(granted)
    elif granted:
        print_table(("TRUSTED", "SETS"), [(path, json.dumps(risky, default=str)) for path, risky in granted.items()])
    else:
        say("Nothing in this project needs more trust than it has.")


def route(
    task: Task = None,
    task_file: TaskFile = None,
    explain: Annotated[bool, Option("--explain", help="Say which keywords decided.")] = False,
    as_json: Json = False,
) -> None:
    """Print the agent that a task asks for, or else the kind whose keywords fit it best. No model is asked."""
    chosen = dispatcher().kinds.route(text_or_stdin(task), task_file=task_file)
    if as_json:
        print_json(chosen)
        return
    print(chosen.kind)
    if explain:
        lines = [f"{kind}: {', '.join(words)}" for kind, words in chosen.matches.items()]
        rule = (
            "The most keywords win, and among equals the earliest." if lines else "No kind's keywords are in the task."
        )
        if chosen.asked:
            rule = "The task asks for that agent, which wins over keywords."
        print_text("\n".join([*lines, rule]))
