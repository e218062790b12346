"""GitHub's times, which have whole seconds."""

import threading
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

Time = datetime | str | None


def stamp(time: datetime) -> str:
    return time.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def now(offset: timedelta = timedelta()) -> str:
    return stamp(datetime.now(UTC) + offset)


class Clock:
    """Gives each action a later second than the one before, and runs ahead of GitHub's clock if it has to."""

    def __init__(self, offset: Callable[[], timedelta]) -> None:
        self._offset = offset
        self._last = datetime.min.replace(tzinfo=UTC)
        self._lock = threading.Lock()

    def tick(self, at: Time = None) -> str:
        """Return the next action's time. A time that is given is used as it is, and does not move the clock."""
        if at is not None:
            return at if isinstance(at, str) else stamp(at)
        with self._lock:
            self._last = max(self._last + timedelta(seconds=1), datetime.now(UTC) + self._offset())
            return stamp(self._last)
