"""Commands that change what becomes of jobs."""

from functools import partial
from typing import Annotated

import typer
from typer import Option

from dispatcher import StillPending
from dispatcher.cli.groups import JobOrGroup, require_one, say_why, see_group_through
from dispatcher.cli.options import Async, Options, takes_options
from dispatcher.cli.output import Group, JobIds, Json, dispatcher, print_jobs, print_json, say
from dispatcher.cli.waiting import announce, see_through
from runner.errors import BadInput
from runner.pages.words import count

Force = Annotated[bool, Option("--force", help="Kill a runner that does not stop by itself.")]
Note = Annotated[str | None, Option(help="Why. It is recorded with who and when.")]


@takes_options("retry")
def retry(
    options: Options,
    job: JobOrGroup = None,
    group: Annotated[str | None, Option(help="Every item of this group that has failed.")] = None,
    latest: Annotated[bool, Option("--latest", help="Start from the newest commit of the job's branch.")] = False,
    detach: Async = False,
    as_json: Json = False,
) -> None:
    """Start a finished job again, from the beginning and as a new job. A chain goes on from its failed step.

    \b
      branchrun retry 3f2a --timeout 3600
      branchrun retry --group bump --latest
    """
    require_one(job, group)
    jobs, on_durable = dispatcher(), partial(announce, as_json=as_json)
    if job is None:
        outcome = jobs.groups.retry(str(group), latest=latest, on_durable=on_durable, **options)
        see_group_through(jobs, outcome, f"Group {group} has nothing to retry.", detach=detach, as_json=as_json)
    else:
        entries = jobs.retry(job, latest=latest, on_durable=on_durable, **options)
        see_through(jobs, entries, detach=detach, as_json=as_json, single=False)


@takes_options("resume")
def resume(
    options: Options,
    job: JobOrGroup = None,
    group: Annotated[str | None, Option(help="Every item of this group that was cut short.")] = None,
    detach: Async = False,
    as_json: Json = False,
) -> None:
    """Finish a job that a cap, a timeout, a usage limit or a cancel stopped. It keeps its work and gets a fresh cap."""
    require_one(job, group)
    jobs, on_durable = dispatcher(), partial(announce, as_json=as_json)
    if job is None:
        outcome = jobs.groups.resume(str(group), on_durable=on_durable, **options)
        see_group_through(jobs, outcome, f"Group {group} has nothing to resume.", detach=detach, as_json=as_json)
    else:
        entries = jobs.resume(job, on_durable=on_durable, **options)
        see_through(jobs, entries, detach=detach, as_json=as_json, single=False)


def cancel(
    ids: JobIds = None,
    group: Group = None,
    everything: Annotated[bool, Option("--all", help="Every open job, of every project.")] = False,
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


def rm(
    ids: JobIds = None,
    group: Group = None,
    finished: Annotated[
        bool, Option("--all", help="Every finished job of every project that nothing waits for.")
    ] = False,
    force: Annotated[
        bool,
        Option("--force", help="Kill a runner that does not stop. With --all: also remove work that nobody has taken."),
    ] = False,
    as_json: Json = False,
) -> None:
    """Cancel jobs, and remove their branches and folders. `status` and `result` still work."""
    if finished and (ids or group is not None):
        raise BadInput("--all takes no ids and no --group. Leave out one or the other.")
    if finished:
        _clear(force=force, as_json=as_json)
        return
    entries = dispatcher().remove(ids or (), group=group, force=force)
    print_jobs(entries, as_json)
    what = (
        f"branch and folder of job {entries[0].id}"
        if len(entries) == 1
        else f"branches and folders of {len(entries)} jobs"
    )
    say(f"Removed the {what}. `branchrun status` and `branchrun result` still work.")


def _clear(*, force: bool, as_json: bool) -> None:
    outcome = dispatcher().remove_finished(force=force)
    if as_json:
        print_json(outcome)
    say_why("Kept", outcome.skipped)
    if outcome.results:
        say(f"Removed {count(len(outcome.results), 'finished job')}. `branchrun status` and `result` still work.")
    else:
        say("There is no finished job to remove.")


def approve(ids: JobIds = None, group: Group = None, note: Note = None, as_json: Json = False) -> None:
    """Let held jobs start."""
    print_jobs(dispatcher().approve(ids or (), group=group, note=note), as_json)


def reject(ids: JobIds = None, group: Group = None, note: Note = None, as_json: Json = False) -> None:
    """End held jobs as failed/cancelled."""
    print_jobs(dispatcher().reject(ids or (), group=group, note=note), as_json)
