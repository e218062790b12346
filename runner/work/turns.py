"""Taking turns at a machine's cores, and the clock that leaves the waiting out of a job's time."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from weakref import WeakValueDictionary

from runner.admit.claim import WRAP_UP_SECONDS
from runner.contract.job import Job
from runner.work.resources import machine

Attempt = Callable[[float], bool]  # Waits up to so many seconds for something, and returns whether it has come.
Wait = Callable[[Attempt, str], bool]  # See `Watch.wait`.


class Clock:
    """What is left of a job's timeout. Safe to use from any thread."""

    def __init__(
        self, timeout: int, end: float, lead: "Clock | None" = None, now: Callable[[], float] = time.monotonic
    ) -> None:
        """`end` is when the job must stop, however long it has waited."""
        self._timeout, self._end, self._lead, self._now = timeout, end, lead, now
        self._left: float = timeout
        self._read_at = now()
        self._pauses = 0
        self._lock = threading.Lock()

    def seconds_left(self) -> float:
        return min(self._advance(), self._end - self._now())

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stand still, and so do the leads above: at the end of its time a lead would take this job with it."""
        self._advance(pauses=1)
        try:
            with ExitStack() as above:
                if self._lead:
                    above.enter_context(self._lead.paused())
                yield
        finally:
            self._advance(pauses=-1)

    def why_over(self) -> str:
        if (unused := int(self._advance())) > 0:
            return (
                f"The job was stopped {unused} s before its time limit, since its run may last only six hours and it "
                "had waited for turns. A smaller --pack leaves it more."
            )
        return f"The job was stopped at its time limit of {self._timeout} s. A longer --timeout gives it more."

    def _advance(self, pauses: int = 0) -> float:
        with self._lock:
            moment = self._now()
            if not self._pauses:
                self._left -= moment - self._read_at
            self._read_at = moment
            self._pauses += pauses
            return self._left


class Turns:
    """Lets one set-up or check run for each core, among the jobs of one runner, in the order in which they ask.

    Whoever has a turn only runs a command, and waits for no other job. That is why nothing can deadlock.
    """

    def __init__(self, deadline: float | None = None, count: int | None = None) -> None:
        """`deadline` is when the runner will be killed."""
        self._end = math.inf if deadline is None else deadline - WRAP_UP_SECONDS
        self._count = count or machine.cores()
        self._line: list[object] = []  # The first have their turn.
        self._moved = threading.Condition()
        self._clocks: WeakValueDictionary[str, Clock] = WeakValueDictionary()

    def start_clock(self, job: Job) -> Clock:
        clock = self._clocks[job.id] = Clock(job.limits.timeout, self._end, self._clocks.get(job.lead or ""))
        return clock

    @contextmanager
    def taken(self, wait: Wait) -> Iterator[None]:
        place = object()

        def has_come(seconds: float) -> bool:
            with self._moved:
                return self._moved.wait_for(lambda: place in self._line[: self._count], seconds)

        with self._moved:
            self._line.append(place)
        try:
            wait(has_come, f"Waiting for a turn, as set-ups and checks run {self._count} at a time here")
            yield
        finally:
            with self._moved:
                self._line.remove(place)
                self._moved.notify_all()
