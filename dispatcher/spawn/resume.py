"""Finishing a job that was cut short: a retry that starts from its work and its session."""

from typing import Any

from dispatcher.jobs.find import record_of
from dispatcher.spawn.request import SpawnRequest
from dispatcher.spawn.resolve import digest
from dispatcher.spawn.retry import retry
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
    latest = _latest_try(service, entry)
    record = record_of(service, latest)
    if not record.result:
        raise StillPending(f"Job {latest.id} is still {latest.status}. `branchrun wait {latest.id}` waits for it.")
    if latest.status == "done":
        raise BadInput(f"Job {latest.id} is done. `branchrun continue {latest.id} TASK` gives it more to do.")
    if latest.reason == "question":
        raise BadInput(
            f"Job {latest.id} waits for an answer: `branchrun continue {latest.id} ANSWER`. It asks: {latest.summary}"
        )
    if latest.reason == "dependency":
        raise BadInput(f"Job {latest.id} never started. Resume the one that it waited for: {', '.join(latest.after)}.")
    if record.job.checks_only or not record.result.started_at:  # There is no work to go on from.
        return retry(service, latest, changes, on_durable)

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

    # With one id for it, two commands that resume the same job start one.
    return retry(service, latest, changes, on_durable, as_id=digest("resume", latest.id)[:12], amend=going_on)


def _latest_try(service: Service, entry: Entry) -> Entry:
    latest = (look_at(service, entry.thread or entry.id) or [entry])[-1]
    if latest.round != entry.round:
        raise BadInput(
            f"The thread of job {entry.id} has moved on to round {latest.round}, job {latest.id}. "
            "Resume or continue that one."
        )
    if latest.id != entry.id:
        service.tell(f"Job {latest.id} has taken over from job {entry.id}.")
    return latest
