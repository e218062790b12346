"""The runs before, which the jobs of one runner share when they start from the same tree."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable

from runner.contract.result import CheckRun
from runner.work.turns import Wait

Before = tuple[CheckRun, bool]  # With whether its set-up worked.


class SharedRuns:
    def __init__(self) -> None:
        self._runs: dict[Hashable, Before] = {}
        self._turns: defaultdict[Hashable, threading.Lock] = defaultdict(threading.Lock)
        self._lock = threading.Lock()

    def once(self, key: Hashable, run: Callable[[], Before], wait: Wait) -> Before:
        """Return the run for this key. If the job that makes it is stopped, the next one makes it."""
        with self._lock:
            turn = self._turns[key]
        wait(lambda seconds: turn.acquire(timeout=seconds), "Waiting for another job's run of the same check")
        try:
            if key not in self._runs:
                self._runs[key] = run()
            return self._runs[key]
        finally:
            turn.release()
