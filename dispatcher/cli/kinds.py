"""Commands about kinds."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from dispatcher.cli.output import Json, dispatcher, print_json, print_table, print_text, say
from dispatcher.cli.spawn import text_or_stdin
from dispatcher.config import trust
from dispatcher.config.kinds import routing
from dispatcher.config.kinds.agent_files import agent_of
from dispatcher.config.kinds.catalog import Catalog, KindFile
from dispatcher.config.kinds.manifests import yaml_files
from dispatcher.config.userfiles import read_text
from dispatcher.features.chains.files import chains_needing_trust
from dispatcher.spawn.inputs import read_task
from dispatcher.spawn.request import SpawnRequest
from runner.agents.choice import check
from runner.errors import BadInput

kinds = typer.Typer(help="List, show, check and trust kinds.")


@kinds.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context, as_json: Json = False) -> None:
    if not context.invoked_subcommand:
        list_(as_json)


@kinds.command("list")
def list_(as_json: Json = False) -> None:
    """List the kinds within reach."""
    catalog, rows = dispatcher().service.kinds, []
    for file in catalog.visible():
        try:
            kind = catalog.read(file)
        except BadInput as error:
            say(str(error))
            continue
        trusted = trust.is_trusted(file.path, catalog.risky(file))
        rows.append(
            {
                **kind.model_dump(),
                "runs": kind.adapter or kind.binary or "openclaw",
                "origin": file.origin,
                "path": file.path,
                "trusted": trusted,
            }
        )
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
    catalog = dispatcher().service.kinds
    file = catalog.find(name)
    if as_json:
        print_json(catalog.read(file))
    else:
        say(f"# {file.path}")
        print_text(read_text(file.path))


def _files_named(catalog: Catalog, name: str) -> list[KindFile]:
    """A bare word is a kind before it is a folder."""
    path = Path(name)
    if path.is_dir() and ("/" in name or not catalog.look_up(name)):
        agents = [file for file in path.glob("*.[mM][dD]") if not file.name.lower().startswith((".", "readme."))]
        paths = [*yaml_files(path), *sorted(agents)]
        if not paths:
            raise BadInput(f"{path} holds no .yaml, .yml or .md file of a kind. Check the path.")
    elif path.is_file() or "/" in name:
        paths = [path]
    else:
        return [catalog.find(name)]
    return [KindFile(file, "setting", agent_of(file)) for file in paths]


@kinds.command()
def validate(
    names: Annotated[list[str] | None, Argument(metavar="[KIND|FILE|FOLDER]...", help="By default, all.")] = None,
    as_json: Json = False,
) -> None:
    """Check kinds without running anything. Exits with 2 if any is broken."""
    catalog, report = dispatcher().service.kinds, []
    named = [file for name in names or () for file in _files_named(catalog, name)]
    for file in named or catalog.visible():
        try:
            kind = catalog.read(file)
            check(kind, kind.substrate)
            catalog.policy(kind.network_policy_preset)
            problem = None
        except BadInput as error:
            problem = str(error) if str(file.path) in str(error) else f"{file.path}: {error}"
        report.append({"kind": file.name, "path": str(file.path), "problem": problem})
    if as_json:
        print_json(report)
    else:
        print_table(("KIND", "RESULT"), [(str(row["kind"]), "broken" if row["problem"] else "ok") for row in report])
    if problems := [row["problem"] for row in report if row["problem"]]:
        raise BadInput("\n".join(problems))


@kinds.command("trust")
def trust_(as_json: Json = False) -> None:
    """Let this project's kinds, chains and settings run programs, name secrets and loosen limits, as they do now."""
    service = dispatcher().service
    service.refuse_inside_job()
    pending = dict(service.kinds.needing_trust()) | chains_needing_trust(service)
    for path, risky in pending.items():
        trust.grant(path, risky)
    granted = {str(path): risky for path, risky in pending.items()}
    if as_json:
        print_json(granted)
    elif granted:
        print_table(("TRUSTED", "SETS"), [(path, json.dumps(risky, default=str)) for path, risky in granted.items()])
    else:
        say("Nothing in this project needs more trust than it has.")


def route(
    task: Annotated[str | None, Argument(help="The task, or - to read it from stdin.")] = None,
    task_file: Annotated[Path | None, Option(metavar="FILE", help="Read the task from a file.")] = None,
    explain: Annotated[bool, Option("--explain", help="Say which keywords decided.")] = False,
    as_json: Json = False,
) -> None:
    """Print the kind whose keywords fit a task best. No model is asked."""
    service = dispatcher().service
    text, _ = read_task(SpawnRequest(task=text_or_stdin(task), task_file=task_file), service.project)
    chosen = routing.route(service.kinds, text)
    if as_json:
        print_json(chosen)
        return
    print(chosen.kind)
    if explain:
        lines = [f"{kind}: {', '.join(words)}" for kind, words in chosen.matches.items()]
        rule = (
            "The most keywords win, and among equals the earliest." if lines else "No kind's keywords are in the task."
        )
        print_text("\n".join([*lines, rule]))
