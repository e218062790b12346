"""Which of the machine's shortages may have touched a job, whose programs need not say so."""

import os
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from runner.box.base import Resource
from runner.work.resources.rule import Gauge
from runner.work.scratch import walk

# A file or a process that could not be made leaves no trace. A lack of memory does harm only by a kill.
_TRACELESS: tuple[Resource, ...] = ("files", "processes")
_MARGIN_NS = 250_000_000  # Files are stamped by a coarse clock, and a warning is sent after what it warns of.


class Exposure:
    """A full disk touches only a job that writes meanwhile. Even a write that fails stamps its file."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = folders
        self._lock = threading.Lock()
        self._lacks: list[Resource] = []
        self._short: set[Resource] = set()
        self._warned_at = 0
        self._had_room_at = time.time_ns()
        self._full_since: int | None = None

    @property
    def count(self) -> int:
        return len(self._lacks)

    def observe(self, gauges: Sequence[Gauge], warned_at: int, now: int) -> None:
        """Take in one look at the machine."""
        with self._lock:
            lacking = {gauge.resource for gauge in gauges if gauge.has_run_out}
            short = {gauge.resource for gauge in gauges if gauge.is_short}
            if self._warned_at not in (0, warned_at):
                # A warning names no resource. One write can take all of a disk between two looks.
                lacking |= {"disk", *short, *self._short}
                self._had_room_at = min(self._had_room_at, warned_at)
            self._short, self._warned_at = short, warned_at
            self._lacks += lacking.intersection(_TRACELESS)
            if "disk" in lacking:
                self._full_since = self._had_room_at - _MARGIN_NS
                return
            self._look_for_writes()  # Now, since what the job writes from here on is whole.
            self._had_room_at, self._full_since = now, None

    def lack_since(self, count: int) -> Resource | None:
        with self._lock:
            self._look_for_writes()
            return self._lacks[-1] if len(self._lacks) > count else None

    def _look_for_writes(self) -> None:
        if (since := self._full_since) and any(_has_changed(folder, since) for folder in self._folders):
            self._lacks.append("disk")


def _has_changed(folder: Path, since: int) -> bool:
    with suppress(OSError):
        inside = () if folder.is_symlink() else (status for _, status in walk(folder))
        return any(status.st_ctime_ns >= since for status in chain([os.lstat(folder)], inside))
    return False
