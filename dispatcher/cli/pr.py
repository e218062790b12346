"""The `pr` command."""

from typing import Annotated

from typer import Exit, Option

from dispatcher.cli.code import Partial
from dispatcher.cli.groups import JobOrGroup, require_one, say_what_is_left
from dispatcher.cli.options import Options, takes_options
from dispatcher.cli.output import Json, dispatcher, print_json, say


@takes_options("pr")
def pr(
    options: Options,
    job: JobOrGroup = None,
    group: Annotated[str | None, Option(help="Every item of this group that is done, with new changes.")] = None,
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
      branchrun pr --group bump --label dependencies
    """
    require_one(job, group)
    jobs = dispatcher()
    if job is None:
        show = None if as_json else lambda pull: print(pull.url, flush=True)
        outcome = jobs.groups.pr(str(group), base=base, ready=ready, partial=partial, on_delivered=show, **options)
        say_what_is_left(jobs, outcome, f"Group {group} has nothing to deliver.")
        if as_json:
            print_json(outcome)
        raise Exit(bool(outcome.errors))
    pull = jobs.pr(job, base=base, ready=ready, partial=partial, **options)
    if not pull.created:
        say("The thread had its pull request already, and that has the job's changes.")
    if as_json:
        print_json(pull)
    else:
        print(pull.url)
