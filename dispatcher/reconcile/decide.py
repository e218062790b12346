"""What to do about one open job: a pure function of its record, what was seen of its runner, and the time.

Not knowing is not failing: after a 5xx, a rate limit, an expired token or a stale list, a job keeps its state. A
claimed job is never dispatched again. An unclaimed one is, since that costs no tokens.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from dispatcher.state.ledger.entry import Entry
from dispatcher.state.substrates.base import RunnerState
from runner.admit.claim import cancelled, dependency_failed
from runner.contract.base import FailReason
from runner.contract.record import Record

GIVE_UP_AFTER = timedelta(hours=24)
# Of a local runner. Runs on GitHub mostly die of something that passes, so they are tried for a day, with pauses.
MAX_STARTS = 5
# How long a run may take to show up. It doubles with each dispatch.
GRACE = timedelta(seconds=60)
# How long past its timeout a job's runner can still be publishing.
WRAP_UP = timedelta(minutes=10)
RETRY = "`branchrun retry` starts it again."
CUT_SHORT = f"No runner could be asked for it within a day, so it is not started now. {RETRY}"


@dataclass(frozen=True)
class End:
    reason: FailReason
    summary: str


@dataclass(frozen=True)
class Start:
    """Ask for a runner, as soon as there is a slot and budget."""


@dataclass(frozen=True)
class Restart:
    """Its run on GitHub has died before the claim. Ask for another, when `backoff.py` allows it."""


@dataclass(frozen=True)
class Resend:
    """The dispatch is on record, but was never sent."""


@dataclass(frozen=True)
class Await:
    """The jobs that it comes after are not all done."""

    ids: frozenset[str]


Decision = End | Start | Restart | Resend | Await | None


def deleted(earlier: str) -> End:
    return End("dependency", f"It comes after job {earlier}, whose branch was deleted. Spawn both again.")


def decide(
    record: Record, seen: RunnerState, earlier: Mapping[str, Entry], unlisted: set[str], now: datetime
) -> Decision:
    """Return what to do about a job.

    None leaves the job as it is. `unlisted` are earlier jobs that have a branch but no ledger line yet.
    """
    if record.result:
        return None
    if record.claim:
        return _about_running(record, seen, now - record.claim.started_at)
    if record.cancel:
        return End("cancelled", cancelled(record.cancel))
    if record.job.lead:
        return _about_child(record, seen, now - record.job.created)
    known = [earlier[job_id] for job_id in record.job.after if job_id in earlier]
    if failed := next((entry for entry in known if entry.status == "failed"), None):
        return End("dependency", dependency_failed(failed.id))
    # One from another state repo may just be out of sight. One of its own can only have been deleted.
    if gone := sorted(set(record.job.after) - earlier.keys() - set(record.job.after_elsewhere) - unlisted):
        return deleted(gone[0])
    if record.held:
        return None
    if pending := set(record.job.after) - {entry.id for entry in known if entry.status == "done"}:
        return Await(frozenset(pending))
    if not record.ticket:
        return Start()
    ready = [entry.ts_utc for entry in known]
    return _about_sent(record, seen, [now - max([event.ts, *ready]) for event in record.dispatches])


def _is_given_up(record: Record, seen: RunnerState, age: timedelta) -> bool:
    """Return whether a job is a day past its timeout.

    A local runner's lock proves that it is alive, however long its machine has slept.
    """
    is_proven_alive = seen.state == "alive" and record.job.substrate == "local"
    return age - timedelta(seconds=record.job.limits.timeout) > GIVE_UP_AFTER and not is_proven_alive


def _about_running(record: Record, seen: RunnerState, age: timedelta) -> End | None:
    overdue = age - timedelta(seconds=record.job.limits.timeout)
    if seen.state == "ended" and record.cancel:
        return End("cancelled", cancelled(record.cancel))
    if seen.state == "ended" and seen.conclusion == "cancelled":
        return End("cancelled", f"Its run was cancelled on GitHub. {RETRY}")
    if seen.state == "ended":
        return End("lost", f"Its runner ended without a result: see {seen.url}. {RETRY}")
    if seen.state == "absent" and overdue > WRAP_UP:
        return End("lost", f"Its run has expired or was deleted, and left no result. {RETRY}")
    if _is_given_up(record, seen, age):
        return End("lost", f"No result had come a day after its timeout. {RETRY}")
    return None


def _about_child(record: Record, seen: RunnerState, age: timedelta) -> End | None:
    """Decide about a lead's child that has not started.

    Only its lead's runner may start it, since no other has a budget for it. It has at most the lead's time.
    """
    if seen.state == "ended" or _is_given_up(record, seen, age):
        return End("cancelled", f"The runner of its lead, {record.job.lead}, ended before the job could start. {RETRY}")
    return None


def _about_sent(record: Record, seen: RunnerState, ages: list[timedelta]) -> Decision:
    """Decide about a job that was dispatched and is not claimed.

    No agent has started, so another dispatch costs no tokens, and the claim makes a duplicate harmless. `ages` are
    those of its dispatches, oldest first.
    """
    dispatches = len(ages)
    if seen.state == "ended" and seen.conclusion == "cancelled":
        return End("cancelled", f"Its run ended before the job could start. {RETRY}")
    if _is_given_up(record, seen, ages[0]):
        if record.why_waiting and record.reason == "runner":
            return End("dispatch", f"No runner took it for more than a day. {record.why_waiting} {RETRY}")
        if seen.state == "unsent":
            return End("dispatch", CUT_SHORT)
        return End("lost", f"No runner took it for more than a day. Check `branchrun doctor`. {RETRY}")
    if seen.state == "unsent":
        return Resend()
    if seen.state == "ended" and record.job.substrate == "gha":
        return Restart()
    if seen.state == "ended" and dispatches >= MAX_STARTS:
        return End("dispatch", f"{dispatches} dispatches brought no runner: see {seen.url} and `branchrun doctor`.")
    if seen.state == "ended":
        return Start()
    # A dispatch that met a rate limit in another home looks like this, so only the doubling grace bounds these.
    if seen.state == "absent" and ages[-1] > GRACE * 2 ** (dispatches - 1):
        return Start()
    return None
