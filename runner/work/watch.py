"""The thread beside a running job: it watches time and machine, refreshes the spool and cuts the runner's git short."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Self

from runner.stop import Stop
from runner.work.resources.guard import Guard, lack_behind

_TICK = 0.1
_REFRESH_SECONDS = 1.0


class Watch:
    def __init__(self, guard: Guard, timeout: int, stop: Stop, refresh: Callable[[], None]) -> None:
        self.guard = guard
        self._timeout = timeout
        self._deadline = time.monotonic() + timeout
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

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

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
            if now >= self._deadline:
                summary = (
                    f"The job was stopped at its time limit of {self._timeout} s. A longer --timeout gives it more."
                )
                self._stop.request("timeout", summary)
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
