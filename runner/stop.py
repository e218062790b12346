"""How a running job comes to fail."""

import threading
from datetime import datetime

from runner.contract.base import FailReason


class JobFailure(Exception):
    """Ends a job as `failed`. The summary says what happened and what to do next."""

    def __init__(
        self, reason: FailReason, summary: str, *, resumable: bool | None = None, resets_at: datetime | None = None
    ) -> None:
        super().__init__(summary)
        self.reason = reason
        self.summary = summary
        self.resumable = resumable  # Whether the work was only cut short. By default the reason decides.
        self.resets_at = resets_at  # For a usage limit, if the provider says.


class Stop:
    """Lets any thread end a job: a cancel, the timeout, the budget. The first failure stands."""

    def __init__(self) -> None:
        self.failure: JobFailure | None = None
        self._lock = threading.Lock()
        self._requested = threading.Event()

    def request(self, reason: FailReason, summary: str) -> None:
        self.fail(JobFailure(reason, summary))

    def fail(self, failure: JobFailure) -> None:
        with self._lock:
            self.failure = self.failure or failure
        self._requested.set()

    def wait(self, seconds: float) -> bool:
        """Wait up to this long, and return whether a stop was requested."""
        return self._requested.wait(seconds)

    def check(self) -> None:
        if self.failure:
            raise self.failure
