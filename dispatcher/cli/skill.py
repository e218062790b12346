"""Commands about the skill that teaches an agent to use branchrun."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from dispatcher.api.upkeep import Upkeep
from dispatcher.cli.output import Json, print_json, print_text

skill = typer.Typer(help="Teach your agent to delegate: `branchrun skill install`.", no_args_is_help=True)


@skill.command()
def install(
    project: Annotated[bool, Option("--project", help="For the current folder, not for the user.")] = False,
    to: Annotated[Path | None, Option(metavar="DIR", help="Into this folder of skills only.")] = None,
    force: Annotated[bool, Option("--force", help="Replace a copy that has been edited.")] = False,
    as_json: Json = False,
) -> None:
    """Put the skill where agents such as claude and codex look, and print the paths.

    \b
      branchrun skill install
      branchrun skill install --project
    """
    paths = Upkeep.install_skill(to, for_project=project, force=force)
    if as_json:
        print_json(paths)
    else:
        print("\n".join(map(str, paths)))


@skill.command()
def show(as_json: Json = False) -> None:
    """Print the skill, for an agent that takes its instructions some other way."""
    path = Upkeep.skill_file()
    text = path.read_text("utf-8")
    if as_json:
        print_json({"path": path, "text": text})
    else:
        print_text(text)
