"""One job's watch on the machine: it stops the job if that has overrun, and repeats steps that others have starved."""

import errno
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

from runner.box.base import Resource
from runner.box.layout import Layout
from runner.errors import BranchrunError
from runner.stop import JobFailure, Stop
from runner.work.resources import machine
from runner.work.resources.exposure import Exposure
from runner.work.resources.neighbours import RUNNING, Neighbours
from runner.work.resources.relief import hollow_large_files, remove_all_but, reserve
from runner.work.resources.rule import Gauge, Starved, overran

TRIES = 3
RESERVE_BYTES = 32_000_000
PATIENCE_SECONDS = 20  # For room, before each further try.
_TICK = 0.05
# A shortage may last, and measuring then takes no more than this share of the time.
_MEASURING_SHARE = 1 / 5
_LACKS: dict[int | None, Resource] = {
    errno.ENOSPC: "disk",
    errno.EDQUOT: "disk",
    errno.ENOMEM: "memory",
    errno.EAGAIN: "processes",
}
# How programs say that they have met one.
_COMPLAINTS = (b"No space left on device", b"ENOSPC", b"Disk quota exceeded", b"Resource temporarily unavailable")
T = TypeVar("T")


class Mark(NamedTuple):
    """A moment. Each field changes when the machine runs out."""

    sightings: int
    warned_at: int
    memory_kills: int
    complaints: int
    exposures: int


def lack_behind(error: BaseException | None) -> Resource | None:
    """Return the resource whose lack this error names, or one that caused it."""
    if error is None:
        return None
    if isinstance(error, RuntimeError) and "start new thread" in str(error):
        return "processes"
    return _LACKS.get(getattr(error, "errno", None)) or lack_behind(error.__cause__)


class Guard:
    """Every job judges only itself, by the same rule, so jobs of separate runners need no common watcher."""

    def __init__(self, folder: Path, stop: Stop) -> None:
        self.layout = Layout(folder.resolve())
        self.overrun: Resource | None = None
        self._contained: list[Resource] | None = None
        self._stop = stop
        self._neighbours = Neighbours(self.layout.root)
        self._lock = threading.Lock()
        self._reserve = ExitStack()
        self._may_reserve = True
        self._is_working = True
        self._sightings: list[Resource] = []  # What had run out, at each look that found so.
        self._complaints = 0
        layout = self.layout
        self._exposure = Exposure((layout.workspace, layout.output, layout.home, layout.root / "tmp"))
        self._measure_at = 0.0
        self._free_at_start = {gauge.resource: gauge.free for gauge in machine.gauges(self.layout.root)}
        # What the job held when something else made the machine short. It answers only for what it takes from there.
        self._excused: dict[Resource, int] = {}

    def __enter__(self) -> Self:
        self.patiently(self._neighbours.join)
        return self

    def __exit__(self, *error: object) -> None:
        self.end_work()
        self._neighbours.leave()

    def tick(self) -> None:
        """Look at the machine, without waiting for anything. A job too short for a tick pays for no reserve."""
        if not self._lock.acquire(blocking=False):
            return
        try:
            gauges = self._read()
            for gauge in gauges:
                if gauge.resource == "disk" and self._may_reserve and gauge.free > 2 * gauge.floor:
                    self._may_reserve = False
                    reserve(self.layout.root, min(gauge.floor // 8, RESERVE_BYTES), self._reserve)
            if (started := time.monotonic()) >= self._measure_at:
                self._judge(gauges, patience=0)
                self._measure_at = started + (time.monotonic() - started) / _MEASURING_SHARE
        finally:
            self._lock.release()

    def look(self) -> None:
        """Judge the job now, as a command may have filled the disk between two ticks. None may be running."""
        with self._lock:
            self._judge(self._read(), PATIENCE_SECONDS)
            if self.overrun in ("disk", "files"):
                hollow_large_files(self.layout)
                self._reserve.close()
            if self.overrun and not any(gauge.is_short for gauge in self._read()):
                self._neighbours.end_turn()

    def fail(self, resource: Resource, taken: int, bound: int) -> None:
        if not self.overrun:
            self.overrun = resource
            if self._contained is None:
                self._stop.fail(overran(resource, taken, bound))
            else:
                self._contained.append(resource)

    @contextmanager
    def containing(self) -> Iterator[list[Resource]]:
        """Let an overrun end only the commands in this block, which leaves nothing behind. Yield what they overran."""
        overruns = self._contained = list[Resource]()
        try:
            yield overruns
        finally:
            with self._lock:
                self._contained = None
                if overruns:
                    self.overrun, self._may_reserve = None, overruns[0] in ("disk", "files")
                    self._neighbours.end_turn()

    def end_work(self) -> None:
        """Judge the job no more, and give the reserve to its patch and its result."""
        with self._lock:
            self._is_working = self._may_reserve = False
            self._reserve.close()

    def clear(self, *kept: Path) -> None:
        """Remove all else from the job's folder."""
        remove_all_but(self.layout, self.layout.root / RUNNING, *kept)

    def mark(self) -> Mark:
        warned_at, kills = self._neighbours.warned_at, machine.memory_kills()
        return Mark(len(self._sightings), warned_at, kills, self._complaints, self._exposure.count)

    def overhear(self, output: bytes) -> None:
        self._complaints += any(words in output for words in _COMPLAINTS)

    def starved(self, since: Mark, what: str) -> Starved | None:
        """Return the true cause of a step's failure, if the machine has run out since the step began."""
        self._read()
        now = self.mark()
        if now.sightings != since.sightings:
            return Starved(self._sightings[-1], what)
        if now.memory_kills != since.memory_kills:
            return Starved("memory", what)
        return Starved(None, what) if since.warned_at not in (0, now.warned_at) else None

    def damaged(self, since: Mark, what: str) -> Starved | None:
        """Return the failure of a step that seems to have gone well, if a shortage may have touched it."""
        if not (starved := self.starved(since, what)):
            return None
        if lack := self._exposure.lack_since(since.exposures):
            return Starved(lack, what)
        now = self.mark()
        return starved if (now.complaints, now.memory_kills) != (since.complaints, since.memory_kills) else None

    def patiently(self, step: Callable[[], T], may_repeat: Callable[[Exception], bool] = lambda error: True) -> T:
        """Do a step, and again once there is room if it was starved. Raise Starved when that does not help."""
        tries = 0
        while True:
            since, tries = self.mark(), tries + 1
            try:
                return step()
            except (JobFailure, BranchrunError, OSError, RuntimeError) as error:
                if not (starved := self._explain(error, since)):
                    raise
                self.look()
                if self.overrun or tries == TRIES or not may_repeat(error):
                    raise starved from None
            self._wait_for_room()

    def _explain(self, error: Exception, since: Mark) -> Starved | None:
        if isinstance(error, Starved):
            return error
        if lack := lack_behind(error):
            return Starved(lack, str(error))
        # The other reasons come from a command, which `Guarded` has judged by its own time.
        if isinstance(error, JobFailure) and error.reason not in ("checkout", "sandbox"):
            return None
        return self.starved(since, str(error))

    def _wait_for_room(self) -> None:
        began = time.monotonic()
        while time.monotonic() - began < PATIENCE_SECONDS:
            time.sleep(10 * _TICK)
            if not any(gauge.has_run_out for gauge in self._read()):
                return
        with self._lock:  # Nobody is going to make room.
            self._reserve.close()

    def _read(self) -> list[Gauge]:
        now, gauges = time.time_ns(), machine.gauges(self.layout.root)
        self._sightings += [gauge.resource for gauge in gauges if gauge.has_run_out]
        self._exposure.observe(gauges, self._neighbours.warned_at, now)
        return gauges

    def _judge(self, gauges: list[Gauge], patience: float) -> None:
        for gauge in gauges:
            if not gauge.is_short:
                self._excused.pop(gauge.resource, None)
            elif self._is_working and not self.overrun:
                with suppress(OSError, MemoryError):  # Measuring can be starved too. The next look tries again.
                    self._judge_shortage(gauge, time.monotonic() + patience)
                if not self.overrun:
                    self._neighbours.end_turn()

    def _judge_shortage(self, first: Gauge, deadline: float) -> None:
        """Stop the job if it is over its bound, and nobody has taken more or it has gone on taking."""
        from runner.work.resources.takings import taken

        resource = first.resource
        held, is_excused = taken(resource, self.layout.root), resource in self._excused
        own = held - self._excused.get(resource, 0)
        if own <= first.bound(own):
            self._excused.setdefault(resource, held)
            return
        while not self._neighbours.take_turn():
            if time.monotonic() >= deadline:
                return
            time.sleep(_TICK)
        others = [taken(resource, other) for other in self._neighbours.others()]
        # Measuring takes time, in which a larger job may have ended.
        gauge = next((gauge for gauge in self._read() if gauge.resource == resource), first)
        if own <= gauge.bound(own):
            return
        by_no_job = self._free_at_start.get(resource, 0) - gauge.free - held - sum(others)
        if not is_excused and held < max(by_no_job, *others, 0):
            self._excused[resource] = held
            return
        self.fail(resource, held, held - own + gauge.bound(own))
        if gauge.has_run_out:
            self._neighbours.warn()
