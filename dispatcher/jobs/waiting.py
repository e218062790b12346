"""The one waiting loop. It looks at local jobs every second, and at GitHub as seldom as it asks."""

import math
import time
from collections.abc import Callable, Iterator

from dispatcher.reconcile.poll import Polled
from dispatcher.state.service import Service
from runner.errors import Unreachable

LOCAL_SECONDS = 1.0
# Looks at GitHub slow down to this many times the `poll_interval` setting.
SLOWEST = 4


def _gradually(looks: int) -> float:
    return min(SLOWEST, 1 + looks / 10)


def keep_looking(
    service: Service,
    look: Callable[[bool], Polled],
    timeout: float | None = None,
    *,
    look_first: bool = True,
    slowdown: Callable[[int], float] = _gradually,
) -> Iterator[Polled | None]:
    """Yield a few times a second, until the time is up: what `look` returns when it is due, and None in between.

    `look` is told whether GitHub is due too. `slowdown` turns the number of looks there into a multiple of the setting.
    """
    interval, started, looks = service.settings.poll_interval, time.monotonic(), 0
    deadline = started + (math.inf if timeout is None else timeout)
    local_at, remote_at = (started, started) if look_first else (started + LOCAL_SECONDS, started + interval)
    while True:
        now, polled = time.monotonic(), None
        if now >= min(local_at, remote_at):
            polled = look(now >= remote_at)
            local_at = time.monotonic() + LOCAL_SECONDS
            if now >= remote_at:
                looks += 1
                pauses = [error.retry_after or 0 for error in polled.stale if isinstance(error, Unreachable)]
                remote_at = time.monotonic() + max([interval * slowdown(looks), *pauses])
        yield polled
        if time.monotonic() >= deadline:
            return
        time.sleep(min(0.2, 0.01 + (time.monotonic() - started) / 50))
