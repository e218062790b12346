"""Commands about the skill that teaches an agent to use branchrun."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from dispatcher.cli.output import Json, print_json, print_text
from dispatcher.config.disk import expand
from dispatcher.features import skill as shipped

skill = typer.Typer(help="Teach your agent to delegate: `branchrun skill install`.", no_args_is_help=True)


@skill.command()
def install(
    project: Annotated[bool, Option("--project", help="For the current folder, not for the user.")] = False,
    to: Annotated[Path | None, Option(metavar="DIR", help="Into this folder of skills only.")] = None,
    force: Annotated[bool, Option("--force", help="Replace a copy that has been edited.")] = False,
    as_json: Json = False,
) -> None:
    """Put the skill where claude, codex, gemini, opencode, pi and openclaw look, and print the paths.

    \b
      branchrun skill install
      branchrun skill install --project
    """
    paths = shipped.install([expand(to)] if to else shipped.usual_folders(project), force=force)
    if as_json:
        print_json(paths)
    else:
        print("\n".join(map(str, paths)))


@skill.command()
def show(as_json: Json = False) -> None:
    """Print the skill, for an agent that takes its instructions some other way."""
    text = shipped.SOURCE.read_text("utf-8")
    if as_json:
        print_json({"path": shipped.SOURCE, "text": text})
    else:
        print_text(text)
