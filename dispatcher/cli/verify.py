"""The `verify` command."""

from functools import partial
from typing import Annotated

from typer import Option

from dispatcher.cli.groups import JobOrGroup, require_one, see_group_through
from dispatcher.cli.options import Async, Options, takes_options
from dispatcher.cli.output import Json, dispatcher
from dispatcher.cli.waiting import announce, see_through


@takes_options("verify", verify="Another check.", setup="Another set-up.", protect="Other files to protect.")
def verify(
    options: Options,
    job: JobOrGroup = None,
    group: Annotated[str | None, Option(help="Every item of this group that has a whole patch.")] = None,
    detach: Async = False,
    as_json: Json = False,
) -> None:
    """Check a job's patch again, as a new job with no agent and no tokens. What you leave out stays as it was.

    \b
      branchrun verify 3f2a --may-edit-tests
      branchrun verify 3f2a --setup 'npm ci' --verify 'npm run test:all'
      branchrun verify --group bump --verify 'make lint'
    """
    require_one(job, group)
    jobs, on_durable = dispatcher(), partial(announce, as_json=as_json)
    if job is None:
        outcome = jobs.groups.verify(str(group), on_durable=on_durable, **options)
        see_group_through(jobs, outcome, f"Group {group} has nothing to check.", detach=detach, as_json=as_json)
    else:
        entry = jobs.verify(job, on_durable=on_durable, **options)
        see_through(jobs, [entry], detach=detach, as_json=as_json, single=True)
