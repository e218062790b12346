"""Where leads hand their children to the runner's main loop, which alone writes to the store."""

import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from runner.admit import claim
from runner.admit.handover import EarlierJob
from runner.admit.site import Site
from runner.admit.usage_limits.runners import LimitKeeper
from runner.contract.base import now
from runner.contract.events import Event
from runner.contract.files import PATCH
from runner.contract.job import Job
from runner.contract.record import Record
from runner.contract.result import Result, Usage
from runner.stop import Stop
from runner.store.jobs import Change


@dataclass(eq=False)
class Child:
    first: Change  # The first commit of its branch.
    settle: Callable[[Usage], None]  # Hands what it did not use back to its lead.
    stop: Stop = field(default_factory=Stop)
    seen: Record | None = None  # Its branch, once it has one.
    started: bool = False
    stopped_by_lead: bool = False
    result: Result | None = None
    work: Mapping[str, bytes] = field(default_factory=dict)  # Its patch and its session.

    @property
    def patch(self) -> bytes:
        return self.work.get(PATCH, b"")

    @property
    def job(self) -> Job:
        return self.first.record.job

    @property
    def record(self) -> Record:
        """With its result, which may not have reached the branch yet."""
        return replace(self.seen or self.first.record, result=self.result)

    def as_earlier(self) -> EarlierJob:
        return EarlierJob(self.record, {**self.first.files, **self.work})

    @property
    def stopped_from_outside(self) -> bool:
        """`seen` is not read again once the child has started, so then only its result tells of a cancel event."""
        return bool(self.record.cancel) or (self.record.reason == "cancelled" and not self.stopped_by_lead)


class Children:
    def __init__(self, site: Site, limits: LimitKeeper, wake: Callable[[], None]) -> None:
        self.changed = threading.Condition()  # Notified when a child gets a branch, starts or ends.
        self.pending: dict[str, Child] = {}  # Not started yet. Only the main loop touches it.
        self._site = site
        self._limits = limits
        self._wake = wake
        self._new: list[Child] = []

    def add(self, child: Child) -> None:
        with self.changed:
            self._new.append(child)
        self._wake()

    def cancel(self, child: Child, why: str) -> None:
        if not (child.result or child.stop.failure):
            child.stopped_by_lead = True
        child.stop.request("cancelled", why)
        self._wake()

    def end(self, child: Child, result: Result, work: Mapping[str, bytes] | None = None) -> None:
        child.settle(Record(child.job, result=result).usage)
        with self.changed:
            child.work, child.result = work or {}, result
            self.changed.notify_all()

    def collect(self) -> list[str]:
        """Return the ids of the children whose branches the main loop must read."""
        with self.changed:
            self.pending |= {child.job.id: child for child in self._new}
            self._new.clear()
        return list(self.pending)

    def changes(self, records: Mapping[str, Record], has_room: Callable[[Job], bool]) -> Iterator[Change | None]:
        """Yield each child's next commit. `has_room` is asked only once the one before has been taken."""
        for job_id, child in self.pending.items():
            yield self._next_commit(child, records.get(job_id), has_room)

    def settle(self, records: Mapping[str, Record]) -> list[Child]:
        """Tell the leads what the branches say, and return the children that are now to be started."""
        claimed = []
        with self.changed:
            for job_id, child in list(self.pending.items()):
                record = records.get(job_id)
                if record and not record.result and self._site.made(record.claim):
                    child.started = True
                    claimed.append(child)
                elif record and record.result:
                    self.end(child, record.result)
                elif child.seen and not record:
                    self.end(child, _unstarted(child.job, "The job was removed before it could start."))
                child.seen = record or child.seen
                if child.started or child.result:
                    del self.pending[job_id]
            self.changed.notify_all()
        return claimed

    def _next_commit(self, child: Child, record: Record | None, has_room: Callable[[Job], bool]) -> Change | None:
        # The ticket tells the reconciler whose death ends the child. A free child is claimed in its first commit.
        dispatch = Event(type="dispatch", ticket=self._site.identity.get("ticket"))
        change = Change(record) if record else child.first.with_events(dispatch)
        cancel, failure = change.record.cancel, child.stop.failure
        if why := (cancel and claim.cancelled(cancel)) or (failure and failure.summary):
            return replace(change, record=replace(change.record, result=_unstarted(child.job, why)))
        if claim.is_free(change.record) and has_room(child.job):
            if not (wait := self._limits.why_wait(change.record)):
                return replace(change, record=replace(change.record, claim=self._site.claim()))
            if wait.is_news(change.record, now()):
                return change.with_events(wait.event(now()))
        return None if record else change


def _unstarted(job: Job, why: str) -> Result:
    return Result.of(job, "cancelled", why, usage=Usage.nothing())
