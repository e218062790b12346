"""Finishing a job that was cut short: a retry that starts from its work and its session."""

from collections.abc import Sequence
from itertools import count
from typing import Any

from dispatcher.jobs.find import latest_try, record_of, retries_in
from dispatcher.spawn.request import SpawnRequest
from dispatcher.spawn.retry import Amend, answered, next_try_id, retry
from dispatcher.spawn.rounds import look_at
from dispatcher.spawn.submit import OnDurable
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.admit.description import Description
from runner.contract.files import EARLIER, EARLIER_SESSION, earlier_patch, earlier_result
from runner.errors import BadInput, StillPending


def resume(service: Service, entry: Entry, changes: SpawnRequest, on_durable: OnDurable | None = None) -> list[Entry]:
    """Go on with the job's latest try, and start the jobs again that failed for want of it."""
    service.refuse_inside_job()
    last_round = (look_at(service, entry.thread or entry.id) or [entry])[-1]
    if last_round.round != entry.round:
        raise BadInput(
            f"The thread of job {entry.id} has moved on to round {last_round.round}, job {last_round.id}. "
            "Resume or continue that one."
        )
    latest, new_id = _latest_try(service, entry)
    if latest.id != entry.id:
        service.tell(f"Job {latest.id} has taken over from job {entry.id}.")
    _require_stopped(service, latest)
    return retry(service, latest, changes, on_durable, as_id=new_id, amend=going_on_from(service, latest))


def going_on_from(service: Service, latest: Entry) -> Amend | None:
    """Return what makes a retry go on from the job's work, or None if there is no work to go on from."""
    record = record_of(service, latest)
    if record.job.checks_only or not (record.result and record.result.started_at):
        return None

    def going_on(wanted: Description) -> dict[str, Any]:
        handed_on = {name(job_id) for job_id in wanted.after for name in (earlier_patch, earlier_result)}
        is_outdated = {name for name in wanted.files if name.startswith((EARLIER, EARLIER_SESSION))} - handed_on
        return {
            "resumes": True,
            "continues": latest.id,
            "thread": latest.thread or latest.id,
            "after": wanted.after,  # Its work holds that of these very jobs.
            "after_elsewhere": wanted.after_elsewhere,
            "files": {name: data for name, data in wanted.files.items() if name not in is_outdated},
        }

    return going_on


def _latest_try(service: Service, entry: Entry) -> tuple[Entry, str]:
    """Return the try that stands for the job, and the one id that resuming it has, whichever command asks."""
    tries = _tries_of(entry, service.ledger.select(kind=entry.kind))
    if standing := [each for each in tries.values() if each.status != "failed"]:
        return standing[-1], ""
    while True:
        ids = (next_try_id(entry.id, number) for number in count())
        new_id = next(job_id for job_id in ids if job_id not in tries or tries[job_id].commit)  # Not a removed one.
        if new_id not in tries:
            return entry, new_id
        entry = tries[new_id]


def _tries_of(entry: Entry, oldest_first: Sequence[Entry]) -> dict[str, Entry]:
    tries = {entry.id: entry}
    for other in oldest_first:
        if other.retry_of in tries:
            tries[other.id] = other
    return tries


def _require_stopped(service: Service, entry: Entry) -> None:
    if not entry.is_final:
        raise StillPending(f"Job {entry.id} is still {entry.status}. `branchrun wait {entry.id}` waits for it.")
    if entry.status == "done":
        raise BadInput(f"Job {entry.id} is done. `branchrun continue {entry.id} TASK` gives it more to do.")
    if entry.reason == "question":
        raise BadInput(
            f"Job {entry.id} waits for an answer: `branchrun continue {entry.id} ANSWER`. It asks: {entry.summary}"
        )
    if entry.reason == "dependency":  # A retry of those would throw their work away.
        earlier = service.ledger.get_many(entry.after).values()
        stand_ins = retries_in(service, entry.group) | answered(service, earlier)
        latest = service.ledger.get_many(latest_try(job_id, stand_ins) for job_id in entry.after)
        if failed := [other.id for other in latest.values() if other.status == "failed"]:
            raise BadInput(f"Job {entry.id} never started. Resume the one that it waited for: {', '.join(failed)}.")
