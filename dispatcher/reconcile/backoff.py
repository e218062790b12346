"""When a job is sent again after its run on GitHub has died before the claim: a pure function.

Such runs mostly die of something that all runs share, such as used-up minutes. So until a runner has claimed
something again, one run goes at a time, as a probe, and the pauses between them double.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from dispatcher.state.substrates.base import RunnerState
from runner.contract.record import Record

FIRST_PAUSE = timedelta(minutes=1)
LONGEST_PAUSE = timedelta(minutes=30)


def pause_after(deaths: int) -> timedelta:
    """Return how long to wait after this many runs in a row have died. One may be chance."""
    if deaths < 2:
        return timedelta(0)
    return min(LONGEST_PAUSE, FIRST_PAUSE * (1 << min(deaths - 2, 10)))


def has_just_died(record: Record, runners: Mapping[str, RunnerState]) -> bool:
    """Return whether the last that happened to a job on GitHub is that it was sent, and its run has ended since."""
    seen = runners.get(record.id, RunnerState())
    is_sent = not record.claim and bool(record.events) and record.events[-1].type == "dispatch"
    return is_sent and record.job.substrate == "gha" and seen.state == "ended" and seen.conclusion != "cancelled"


def kept_back(
    died: Sequence[Record],
    others: Sequence[Record],
    runners: Mapping[str, RunnerState],
    last_claim: datetime | None,
    now: datetime,
) -> set[str]:
    """Return those of the jobs whose runs have died that may not be sent again yet. `others` are all open jobs."""

    def is_in_doubt(record: Record) -> bool:
        """Return whether no runner has claimed anything since it was last sent."""
        return last_claim is None or last_claim < _last_sent(record)

    waiting = {record.id for record in died if now < _last_sent(record) + pause_after(len(record.dispatches))}
    if not (in_doubt := list(filter(is_in_doubt, died))):
        return waiting
    sent = [record for record in others if record.dispatches and not record.claim and is_in_doubt(record)]
    is_probing = any(runners.get(record.id, RunnerState()).state != "ended" for record in sent)
    probes = {event.ticket for record in in_doubt for event in record.dispatches[1:]}
    is_due = now >= max(map(_last_sent, in_doubt)) + pause_after(1 + len(probes))
    # They take turns, since it may be one job that no run survives.
    next_probe = min(in_doubt, key=_last_sent).ticket if is_due and not is_probing else None
    return waiting | {record.id for record in in_doubt if record.ticket != next_probe}


def _last_sent(record: Record) -> datetime:
    return record.dispatches[-1].ts
