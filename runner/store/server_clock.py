"""How far this machine's clock is from that of a state repo's server, which all who write there go by."""

import re
import threading
import time
from collections.abc import Callable, Mapping
from datetime import timedelta
from email.utils import mktime_tz, parsedate_tz

from runner.git import GitError, git

# A reply's date has whole seconds, and a clock that is this close is taken as right.
TOLERANCE_SECONDS = 10
# No clock of a sandbox notices that it was frozen for days, so an answer is not kept for long.
KEPT_SECONDS = 30
_TRACE = {"GIT_TRACE_CURL": "1", "GIT_TRACE_CURL_NO_DATA": "1"}


def skew_of(date: float, asked: float, answered: float) -> timedelta:
    """Return how far a server's clock is ahead, given its reply's date and this machine's times around the request."""
    is_right = asked - TOLERANCE_SECONDS <= date <= answered + TOLERANCE_SECONDS
    return timedelta(seconds=0 if is_right else round(date - answered))


class ServerClock:
    """Asks through git, which costs none of the API's quota, and reaches the server wherever a push does."""

    def __init__(self, url: str, env: Callable[[], Mapping[str, str]], other_way: Callable[[], float]) -> None:
        """`other_way` returns the time where git's replies have no date."""
        self._url = url
        self._env = env
        self._other_way = other_way
        self._lock = threading.Lock()
        self._skew = timedelta(0)
        self._asked_at = float("-inf")

    def skew(self) -> timedelta:
        with self._lock:
            if not 0 <= time.time() - self._asked_at < KEPT_SECONDS:
                asked = time.time()
                date = self._ask() or self._other_way()
                self._skew = skew_of(date, asked, time.time())
                self._asked_at = time.time()
            return self._skew

    def _ask(self) -> float | None:
        """Return the date of one reply, of which a refusal has one too. None if the server gives no dates."""
        helper = ("-C", "/", "remote-http", "origin", self._url)
        done = git(*helper, env={**self._env(), **_TRACE}, input=b"stateless-connect git-upload-pack\n", check=False)
        # The last reply is the server's own: one before it is a proxy's or a redirect.
        reply = re.split(rb"<= Recv header: HTTP/", done.stderr)[-1]
        found = re.search(rb"<= Recv header: date: (.*)", reply, re.IGNORECASE)
        if fields := found and parsedate_tz(found[1].decode(errors="replace")):
            return mktime_tz(fields)
        if done.returncode:  # The rest is the trace, where some versions of git leave the token readable.
            raise GitError("remote-http", b"\n".join(re.findall(rb"^(?:fatal|remote): .*", done.stderr, re.MULTILINE)))
        return None
