"""Whether a runner may take a job, and the commit that takes it.

A runner starts the agent only when the branch holds its own claim's nonce, so an agent starts at most once.
"""

import time
from dataclasses import replace

from runner.admit.handover import EarlierJob, handed_on
from runner.admit.site import Site
from runner.contract.events import Event
from runner.contract.files import EARLIER, earlier_result, earlier_withheld
from runner.contract.record import Record
from runner.contract.result import Result, Usage
from runner.store.jobs import Change

# What a job needs beyond its timeout, to stop and publish.
WRAP_UP_SECONDS = 120


def cancelled(request: Event) -> str:
    verb = "Rejected" if request.type == "rejected" else "Cancelled"
    who = f" by {request.by}" if request.by else ""
    why = f": {request.detail.rstrip('.')}" if request.detail else ""
    return f"{verb}{who}{why}. `branchrun retry` starts it again."


def dependency_failed(job_id: str) -> str:
    advice = f"`branchrun resume {job_id}` goes on from its work, and `branchrun retry {job_id}` starts it over."
    return f"It comes after job {job_id}, which failed. {advice}"


def is_free(record: Record) -> bool:
    """Return whether the job is waiting for a runner. A run started by hand cannot get around a hold or the budget."""
    return not (record.result or record.claim or record.held) and record.released is not None


def given_back(change: Change, waiting: Event) -> Change:
    """Return a released job's commit in which it gives up its runner, slot and reservation, for a long wait."""
    return change.with_events(Event(ts=waiting.ts, type="returned", reason=waiting.reason), waiting)


def take(record: Record, site: Site) -> Change | None:
    """Return a free job's next commit: a claim, an end, or its return. None while earlier jobs are still open."""
    job = record.job
    if record.cancel:
        result = Result.of(job, "cancelled", cancelled(record.cancel), usage=Usage.nothing())
        return Change(replace(record, result=result))
    if job.repo and (exposure := site.exposure()):
        return Change(replace(record, result=Result.of(job, "dispatch", exposure, usage=Usage.nothing())))

    files: dict[str, bytes] = {}
    # The dispatcher has already copied the results that live in another state repo.
    copied = site.store.branches.listing(record.tree, EARLIER) if job.after else {}
    needed = [job_id for job_id in job.after if earlier_result(job_id) not in copied]
    earlier = site.store.records(needed)
    if failed := next((other for other in earlier.values() if other.status == "failed"), None):
        result = Result.of(job, "dependency", dependency_failed(failed.id), usage=Usage.nothing())
        return Change(replace(record, result=result))
    if any(other.status == "queued" and other.times_given_back and not other.released for other in earlier.values()):
        return given_back(Change(record), Event(type="waiting", reason="dependency"))
    if len(earlier) < len(needed) or any(other.status != "done" for other in earlier.values()):
        return None
    for other in earlier.values():
        files |= handed_on(job, EarlierJob.read(other, site.store))
    if lacking := [job_id for job_id in job.after if earlier_withheld(job_id) in copied.keys() | files.keys()]:
        summary = f"It builds on job {lacking[0]}, whose patch is not whole. See that job's notes, and spawn both anew."
        return Change(replace(record, result=Result.of(job, "checkout", summary, usage=Usage.nothing())))

    if site.deadline is not None and time.monotonic() + job.limits.timeout + WRAP_UP_SECONDS > site.deadline:
        return Change(record).with_events(Event(type="returned", detail="Its timeout no longer fits into this run."))
    return Change(replace(record, claim=site.claim()), files)
