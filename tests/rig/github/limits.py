"""GitHub's rate limits, and a count of what the requests have cost."""

import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from tests.rig.github.access import Token
from tests.rig.github.messages import API_PREFIX, Refusal, Reply, Request
from tests.rig.github.openapi import find_operation

MINUTE, HOUR = 60, 3600
# Requests an hour. A user's tokens share one quota, and so do the tokens of all runs in a repo.
PRIMARY = {"user": 5000, "app": 5000, "run": 1000}
CREATIONS = {MINUTE: 80, HOUR: 500}
POINTS_A_MINUTE, WRITE_POINTS = 900, 5  # For each endpoint. A read costs one point, even if it gets 304.
SECONDARY = "You have exceeded a secondary rate limit{}. Please {}."
TOO_FAST = SECONDARY.format("", "wait a few minutes before you try again")
TOO_MUCH_CONTENT = SECONDARY.format(
    " and have been temporarily blocked from content creation", "retry your request again later"
)


@dataclass
class Quota:
    limit: int
    resource: str
    reset: int = 0
    used: int = 0

    @property
    def headers(self) -> dict[str, str]:
        values = {**vars(self), "remaining": self.limit - self.used}
        return {f"X-RateLimit-{name.title()}": str(value) for name, value in values.items()}


class RateLimits:
    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self.enforced = False  # While it is off, no request uses up anything.
        self.refusals: list[str] = []
        self.clock = clock
        self._quotas: dict[tuple[str, str], Quota] = {}
        self._recent: defaultdict[tuple[object, ...], deque[float]] = defaultdict(deque)
        self._lock = threading.Lock()

    def serve(self, request: Request, token: Token | None, work: Callable[[], Reply]) -> Reply:
        """Do a request's work, unless its token is over a limit."""
        if not (token and request.is_api):
            return work()
        request.caller = token.kind
        if not self.enforced:
            return work()
        payer = str(token.repos) if token.kind == "run" else token.login
        resource = "core" if request.kind == "rest" else "graphql"
        with self._lock:
            quota = self._quotas.setdefault((payer, resource), Quota(PRIMARY[token.kind], resource))
            if refusal := self._take(request, token, payer, quota):
                self.refusals.append(f"{request.method} {request.path}: {refusal.message}")
                return refusal.reply_to(request)
        reply = work()
        with self._lock:
            if reply.status == 304:
                quota.used = max(0, quota.used - 1)
            reply.headers = quota.headers | reply.headers
        return reply

    def _take(self, request: Request, token: Token, payer: str, quota: Quota) -> Refusal | None:
        """Charge a request to each limit, or to none if one of them has no room."""
        now = self.clock()
        if now >= quota.reset:
            quota.reset, quota.used = int(now) + HOUR, 0
        if quota.used >= quota.limit:
            holder = "user ID 1" if token.kind == "user" else "installation ID 1"
            return Refusal(403, f"API rate limit exceeded for {holder}.", quota.headers)
        charges = []
        for name, seconds, most, cost, words in _secondary_limits(request):
            recent = self._recent[payer, name, seconds]
            while recent and recent[0] <= now - seconds:
                recent.popleft()
            if len(recent) + cost > most:
                wait = max(MINUTE, int(recent[0] + seconds - now))
                return Refusal(403, words, {**quota.headers, "Retry-After": str(wait)})
            charges.append((recent, cost))
        for recent, cost in charges:
            recent.extend([now] * cost)
        quota.used += 1
        return None


def _secondary_limits(request: Request) -> Iterable[tuple[str, int, int, int, str]]:
    """Yield each limit's name, seconds and size, what the request costs there, and the words of a refusal."""
    if request.kind != "rest":
        return
    if request.method == "POST":  # GitHub does not say whether a dispatch is content, so it counts.
        for seconds, most in CREATIONS.items():
            yield "content", seconds, most, 1, TOO_MUCH_CONTENT
    found = find_operation(request.method, request.path.removeprefix(API_PREFIX))
    points = 1 if request.method == "GET" else WRITE_POINTS
    yield found[0].id if found else request.path, MINUTE, POINTS_A_MINUTE, points, TOO_FAST


class Traffic:
    """What some requests add up to. The counters of API calls are by the kind of token: `user`, `run` or `app`."""

    def __init__(self, requests: Iterable[Request]) -> None:
        requests = list(requests)
        self.calls = Counter(request.caller for request in requests if request.is_api)
        self.counted = Counter(request.caller for request in requests if request.is_api and request.status != 304)
        # Every `git push` first asks for the refs, and one whose lease is stale stops there.
        self.push_attempts = sum(r.query.get("service") == "git-receive-pack" and r.status != 401 for r in requests)
        self.git_bytes = sum(request.reply_size for request in requests if request.kind in ("fetch", "push"))
        self.all_bytes = sum(request.reply_size for request in requests)
