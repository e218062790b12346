"""The `pr` command."""

from typing import Annotated

from typer import Option

from dispatcher.cli.code import Partial
from dispatcher.cli.options import Options, takes_options
from dispatcher.cli.output import JobId, Json, dispatcher, print_json, say


@takes_options("pr")
def pr(
    options: Options,
    job: JobId,
    base: Annotated[
        str | None, Option(metavar="BRANCH", help="By default the job's own branch, else the repo's default.")
    ] = None,
    ready: Annotated[bool, Option("--ready", help="Open it ready for review, not as a draft.")] = False,
    partial: Partial = False,
    as_json: Json = False,
) -> None:
    """Put a job's changes into its thread's pull request, which is opened as a draft, and print its address.

    \b
      branchrun pr 3f2a
      branchrun pr 3f2a --base release --title 'Fix the login' --closes 12
    """
    pull = dispatcher().pr(job, base=base, ready=ready, partial=partial, **options)
    if not pull.created:
        say("The thread had its pull request already, and that has the job's changes.")
    if as_json:
        print_json(pull)
    else:
        print(pull.url)
