"""The `connect` and `disconnect` commands."""

from typing import Annotated

from typer import Argument, Option

from dispatcher.cli.options import Options, takes_options
from dispatcher.cli.output import Json, dispatcher, print_json, print_text, say

RepoName = Annotated[str, Argument(metavar="OWNER/NAME", help="The repo whose issues it is about.")]


@takes_options("connect")
def connect(
    options: Options,
    repo: RepoName,
    kind: Annotated[str | None, Option("--kind", metavar="KIND", help="Who does the work. By default coder.")] = None,
    as_json: Json = False,
) -> None:
    """Have polls turn the issues that a writer labels `branchrun` into pull requests. Prints an optional workflow.

    \b
      branchrun connect octo/app --verify 'pytest -q' --follow-up 3
      branchrun connect octo/app --kind claude --budget-usd 2
    """
    done = dispatcher().connect(repo, kind=kind, **options)
    poll = f"The poll of {done.state_repo}" if done.state_repo else "`branchrun poll`"
    say(f"{poll} now gives {done.kind} each issue of {done.repo} that a writer labels `{done.label}`.")
    if as_json:
        print_json(done)
    elif done.workflow:
        print_text(done.workflow)


def disconnect(repo: RepoName, as_json: Json = False) -> None:
    """Start no more jobs for a repo's labels. Those that have started go on, with their rounds."""
    name = dispatcher().disconnect(repo)
    say(f"Labels in {name} start no more jobs.")
    if as_json:
        print_json({"repo": name})
