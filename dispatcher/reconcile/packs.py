"""The runs that jobs go to: new ones, and those under way that have room."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from dispatcher.state.ledger.entry import Entry
from dispatcher.state.substrates.tickets import Ticket
from runner.contract.job import Job
from runner.contract.record import Record

# How long a job's place is kept for its run to fill. The run asks as soon as the job has ended.
KEPT = timedelta(seconds=60)


@dataclass
class Launch:
    ticket: Ticket
    group: str | None
    room: int
    ids: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class OwnRun:
    """A run that reconciles in order to take further jobs of its group."""

    id: int
    ticket: str
    group: str
    busy: int  # How many jobs it has.
    room: int  # How many it may have.
    seconds_left: float  # For a job's timeout.

    def takes(self, job: Job, joined: int) -> bool:
        has_room = self.busy + joined < min(self.room, job.limits.pack)
        return job.group == self.group and has_room and job.limits.timeout < self.seconds_left


def kept_places(
    group: Sequence[Entry], open_jobs: Sequence[Record], pack: int, own: OwnRun | None, now: datetime
) -> int:
    """Return how many of a group's ready jobs to leave to its other runs, each of which has just ended some.

    A job that is left must not be forgotten. A run with an open job reconciles again, and so does `own`.
    """
    just_ended = (e for e in group if e.is_final and e.run_url and not e.lead and now - e.ts_utc < KEPT)
    ends = Counter(str(entry.run_url).rpartition("/")[2] for entry in just_ended)
    runners = (record.claim or record.last("dispatch") for record in open_jobs if record.ticket and not record.job.lead)
    busy = Counter(str(runner.run_id) for runner in runners if runner)
    others = [run for run in ends if (run != str(own.id) if own else busy[run])]
    return sum(max(0, min(ends[run], pack - busy[run])) for run in others)
