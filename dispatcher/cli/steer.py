"""Commands that change what becomes of jobs."""

from functools import partial
from typing import Annotated

import typer
from typer import Option

from dispatcher import StillPending
from dispatcher.cli.options import Async, Options, takes_options
from dispatcher.cli.output import Group, JobId, JobIds, Json, dispatcher, print_jobs, say
from dispatcher.cli.waiting import announce, see_through

Force = Annotated[bool, Option("--force", help="Kill a runner that does not stop by itself.")]
Note = Annotated[str | None, Option(help="Why. It is recorded with who and when.")]


@takes_options("retry")
def retry(options: Options, job: JobId, detach: Async = False, as_json: Json = False) -> None:
    """Start a finished job again, from the beginning and as a new job. A chain goes on from its failed step."""
    jobs = dispatcher()
    entries = jobs.retry(job, on_durable=partial(announce, as_json=as_json), **options)
    see_through(jobs, entries, detach=detach, as_json=as_json, single=False)


@takes_options("resume")
def resume(options: Options, job: JobId, detach: Async = False, as_json: Json = False) -> None:
    """Finish a job that a cap, a timeout, a usage limit or a cancel stopped. It keeps its work and gets a fresh cap."""
    jobs = dispatcher()
    entries = jobs.resume(job, on_durable=partial(announce, as_json=as_json), **options)
    see_through(jobs, entries, detach=detach, as_json=as_json, single=False)


def cancel(
    ids: JobIds = None,
    group: Group = None,
    everything: Annotated[bool, Option("--all", help="Every open job.")] = False,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Stop jobs, and wait until they have stopped. Their logs and work so far are kept."""
    jobs = dispatcher()
    names = (
        [*(ids or ()), *(entry.id for entry in jobs.list(status=("queued", "running")))] if everything else ids or []
    )
    entries = jobs.cancel(names, group=group, force=force) if names or not everything else []
    print_jobs(entries, as_json)
    if not entries:
        say("No job is open.")
    if not all(entry.is_final for entry in entries):
        say("The request is recorded, but the runner has not confirmed it yet. Wait, or add --force.")
        raise typer.Exit(StillPending.exit_code)


def rm(ids: JobIds = None, group: Group = None, force: Force = False, as_json: Json = False) -> None:
    """Cancel jobs, and remove their branches and folders. `status` and `result` still work."""
    entries = dispatcher().remove(ids or (), group=group, force=force)
    print_jobs(entries, as_json)
    what = (
        f"branch and folder of job {entries[0].id}"
        if len(entries) == 1
        else f"branches and folders of {len(entries)} jobs"
    )
    say(f"Removed the {what}. `branchrun status` and `branchrun result` still work.")


def approve(ids: JobIds = None, group: Group = None, note: Note = None, as_json: Json = False) -> None:
    """Let held jobs start."""
    print_jobs(dispatcher().approve(ids or (), group=group, note=note), as_json)


def reject(ids: JobIds = None, group: Group = None, note: Note = None, as_json: Json = False) -> None:
    """End held jobs as failed/cancelled."""
    print_jobs(dispatcher().reject(ids or (), group=group, note=note), as_json)
