"""The thread beside a running job: it watches time and machine, refreshes the spool and cuts the runner's git short."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Self

from runner.contract.job import Job
from runner.stop import Stop
from runner.work.resources.guard import Guard, lack_behind
from runner.work.turns import Attempt, Turns

_TICK = 0.1
_REFRESH_SECONDS = 1.0


class Watch:
    def __init__(
        self, guard: Guard, job: Job, turns: Turns, stop: Stop, say: Callable[[str], None], refresh: Callable[[], None]
    ) -> None:
        self.guard = guard
        self.clock = turns.start_clock(job)
        self._turns = turns
        self._say = say
        self._stop = stop
        self._refresh = refresh
        self._in_git = False
        self._lock = threading.Lock()
        self._ended = threading.Event()

    def __enter__(self) -> Self:
        self.guard.patiently(self._start)
        return self

    def _start(self) -> None:
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def __exit__(self, *error: object) -> None:
        self._ended.set()
        self._thread.join()

    def turn(self) -> AbstractContextManager[None]:
        """Take a turn at the machine's cores, for a set-up or a check."""
        return self._turns.taken(self.wait)

    def wait(self, attempt: Attempt, announcement: str) -> bool:
        """Wait for other jobs without using up this one's time, and return whether it had to. A stop is raised."""
        if attempt(0):
            return False
        self._say(announcement)
        with self.clock.paused():
            while not attempt(_TICK):
                self._stop.check()
        return True

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Let a stop end git work that the job then no longer needs. The stop is raised in place of git's error."""
        self._stop.check()
        self._in_git = True
        try:
            yield
        finally:
            with self._lock:
                self._in_git = False
            self._stop.check()

    def _run(self) -> None:
        refreshed = time.monotonic()
        while not self._ended.wait(_TICK):
            now = time.monotonic()
            if self.clock.seconds_left() <= 0:
                self._stop.request("timeout", self.clock.why_over())
            with suppress(Exception):  # A look that fails must not take the timeout with it.
                self.guard.tick()
            with self._lock:
                if self._in_git and self._stop.failure:
                    from runner.box.bare import kill_leftovers

                    kill_leftovers(self.guard.layout.root)
            if now - refreshed >= _REFRESH_SECONDS:
                refreshed = now
                try:
                    self._refresh()
                except OSError as error:  # It must not take the timeout with it.
                    if not lack_behind(error):  # What found no room is written by a later refresh.
                        self._stop.request("lost", f"The job's logs cannot be written ({error}). Check the disk.")
