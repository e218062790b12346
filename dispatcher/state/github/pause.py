"""The pause that GitHub's rate limit asks for. Both clients and all of a home's processes share it."""

import time
from pathlib import Path

from dispatcher.config.disk import replace_file
from dispatcher.state.github.errors import Paused
from dispatcher.state.github.reply import Reply

USUAL_SECONDS = 60
LONGEST_SECONDS = 3600  # No limit of GitHub's has a longer window.


def pause_asked(reply: Reply) -> float | None:
    """Return how many seconds to stay away, if the reply is a rate limit."""
    retry_after, reset = reply.headers.get("retry-after", ""), reply.headers.get("x-ratelimit-reset", "")
    is_used_up = reply.headers.get("x-ratelimit-remaining") == "0"
    names_a_limit = is_used_up or retry_after or "rate limit" in reply.said.lower()
    if not (reply.status == 429 or (reply.status == 403 and names_a_limit)):
        return None
    seconds: float = USUAL_SECONDS
    if retry_after.isdecimal():
        seconds = float(retry_after)
    elif is_used_up and reset.isdecimal():
        seconds = float(reset) - reply.sent_at
    return min(max(seconds, 1), LONGEST_SECONDS)


class Pause:
    def __init__(self, cache: Path) -> None:
        self._file = cache / "paused-until"

    def refuse_while_on(self) -> None:
        if (left := self._left()) > 0:
            raise Paused("GitHub's rate limit is reached, and the pause that it asked for is not over.", left)

    def begin(self, seconds: float) -> None:
        if seconds > self._left():
            replace_file(self._file, str(time.time() + seconds).encode())

    def _left(self) -> float:
        try:
            left = float(self._file.read_text()) - time.time()
        except (FileNotFoundError, ValueError):
            return 0
        if left > LONGEST_SECONDS:  # The clock has been set back, and must not run into this pause later.
            self._file.unlink(missing_ok=True)
            return 0
        return left
