"""The `verify` command."""

from functools import partial

from dispatcher.cli.options import Async, Options, takes_options
from dispatcher.cli.output import JobId, Json, dispatcher
from dispatcher.cli.waiting import announce, see_through


@takes_options("verify", verify="Another check.", setup="Another set-up.", protect="Other files to protect.")
def verify(
    options: Options,
    job: JobId,
    detach: Async = False,
    as_json: Json = False,
) -> None:
    """Check a job's patch again, as a new job with no agent and no tokens. What you leave out stays as it was.

    \b
      branchrun verify 3f2a --may-edit-tests
      branchrun verify 3f2a --setup 'npm ci' --verify 'npm run test:all'
    """
    jobs = dispatcher()
    entry = jobs.verify(job, on_durable=partial(announce, as_json=as_json), **options)
    see_through(jobs, [entry], detach=detach, as_json=as_json, single=True)
