"""The `verify` command."""

from functools import partial
from typing import Annotated

from typer import Option

from dispatcher.cli.output import JobId, Json, dispatcher
from dispatcher.cli.spawn import Async, MayEditTests, Where
from dispatcher.cli.threads import Timeout, set_options
from dispatcher.cli.waiting import announce, see_through


def verify(
    job: JobId,
    verify: Annotated[str | None, Option(metavar="CMD", help="Another check.")] = None,
    setup: Annotated[str | None, Option(metavar="CMD", help="Another set-up.")] = None,
    protect: Annotated[list[str] | None, Option(metavar="GLOB", help="Other files to protect.")] = None,
    may_edit_tests: MayEditTests = False,
    allow: Annotated[list[str] | None, Option(metavar="HOST:PORT", help="One more server for the box.")] = None,
    env: Annotated[list[str] | None, Option(metavar="NAME", help="One more variable for the box.")] = None,
    substrate: Where = None,
    timeout: Timeout = None,
    detach: Async = False,
    as_json: Json = False,
) -> None:
    """Check a job's patch again, as a new job with no agent and no tokens. What you leave out stays as it was.

    \b
      branchrun verify 3f2a --may-edit-tests
      branchrun verify 3f2a --setup 'npm ci' --verify 'npm run test:all'
    """
    options = set_options(locals(), without="task")
    jobs = dispatcher()
    entry = jobs.verify(job, on_durable=partial(announce, as_json=as_json), **options)
    see_through(jobs, [entry], detach=detach, as_json=as_json, single=True)
