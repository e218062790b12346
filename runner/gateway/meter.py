"""A job's use of its model, against its caps."""

import threading
import time
from collections.abc import Callable
from dataclasses import astuple, dataclass

from runner.contract.job import Limits
from runner.contract.result import Usage
from runner.stop import JobFailure


@dataclass(frozen=True)
class Tokens:
    input: int = 0  # Uncached only.
    output: int = 0  # Reasoning included.
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0  # The part of `cache_write` that is kept for an hour, at a higher price.
    searches: int = 0

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    @property
    def budget(self) -> int:
        return self.input + self.cache_write + self.output + self.cache_read // 10


@dataclass(frozen=True)
class Reservation:
    """The most that a request under way can cost."""

    tokens: int
    usd: float


class Meter:
    """Safe to use from any thread."""

    def __init__(self, limits: Limits, seconds_left: Callable[[], float] | None = None) -> None:
        """Without the job's own clock, its timeout counts from now."""
        self.limits = limits
        deadline = time.monotonic() + limits.timeout
        self.seconds_left = seconds_left or (lambda: deadline - time.monotonic())
        self.estimated = 0  # Requests whose reply did not say what they used.
        self.on_use: Callable[[], None] = lambda: None  # Called when the job or a child that has ended has used more.
        self._lock = threading.RLock()
        self._tokens = Tokens()
        self._requests = 0
        self._usd: float | None = 0.0  # None once a request had no price.
        self._carved_tokens = 0
        self._carved_usd = 0.0
        self._lent_tokens = 0  # The parts of those two that running children hold.
        self._lent_usd = 0.0
        self._reserved: list[Reservation] = []

    def record(self, tokens: Tokens, usd: float | None, estimated: bool = False) -> None:
        with self._lock:
            self._tokens += tokens
            self._requests += 1
            self._usd = None if usd is None or self._usd is None else self._usd + usd
            self.estimated += estimated
        self.on_use()

    @property
    def usage(self) -> Usage:
        with self._lock:
            return Usage(
                input_tokens=self._tokens.input,
                output_tokens=self._tokens.output,
                cache_read_tokens=self._tokens.cache_read,
                cache_write_tokens=self._tokens.cache_write,
                budget_tokens=self._tokens.budget,
                cost_usd=None if self._usd is None else round(self._usd, 6),
                requests=self._requests,
            )

    @property
    def tokens_left(self) -> int:
        with self._lock:
            return self.limits.budget_tokens - self._tokens.budget - self._carved_tokens

    @property
    def usd_left(self) -> float | None:
        """The dollars that are left, or None when there is no dollar cap."""
        with self._lock:
            if self.limits.budget_usd is None:
                return None
            return 0.0 if self._usd is None else self.limits.budget_usd - self._usd - self._carved_usd

    @property
    def shares_used(self) -> tuple[float, float]:
        """The shares of the token cap and of the dollar cap that are used. A loan to a running child is not use."""
        with self._lock:
            return (
                _share_used(self.limits.budget_tokens, self.tokens_left + self._lent_tokens),
                _share_used(self.limits.budget_usd, (self.usd_left or 0.0) + self._lent_usd),
            )

    def exhausted(self) -> JobFailure | None:
        """Return why no further request may go out, if so."""
        if self.tokens_left <= 0:
            return _at_cap(f"{self.limits.budget_tokens:,} budget tokens", "--budget-tokens")
        if (usd_left := self.usd_left) is not None and usd_left <= 0:
            return _at_cap(f"${self.limits.budget_usd:g}", "--budget-usd")
        return None

    def reserve(self, request: Reservation) -> bool:
        """Let a request go out, if the caps would still be overrun by at most one."""
        with self._lock:
            tokens, usd = self._spare([*self._reserved, request])
            fits = tokens > 0 and (usd is None or usd > 0)
            if fits:
                self._reserved.append(request)
            return fits

    def release(self, request: Reservation) -> None:
        with self._lock:
            self._reserved.remove(request)

    def _spare(self, requests: list[Reservation]) -> tuple[int, float | None]:
        """Return what is left of the caps if all of these requests but the dearest cost the most that they can."""
        tokens = sum(sorted(request.tokens for request in requests)[:-1])
        usd = sum(sorted(request.usd for request in requests)[:-1])
        usd_left = self.usd_left
        return self.tokens_left - tokens, None if usd_left is None else usd_left - usd

    def carve(self, tokens: int, usd: float | None = None) -> bool:
        """Set part of the caps aside for a child, if that much is left. Under a dollar cap a child needs one too."""
        with self._lock:
            tokens_left, usd_left = self._spare(self._reserved)
            if not 0 <= tokens <= tokens_left:
                return False
            if usd_left is not None and (usd is None or not 0 <= usd <= usd_left):
                return False
            self._carved_tokens += tokens
            self._carved_usd += usd or 0.0
            self._lent_tokens += tokens
            self._lent_usd += usd or 0.0
            return True

    def hand_back(self, tokens: int, usd: float | None, used: Usage) -> None:
        """Settle what `carve` set aside to what the child's tree used. Unknown use keeps it all."""
        with self._lock:
            if used.budget_tokens is not None:
                self._carved_tokens += used.budget_tokens - tokens
            if used.cost_usd is not None:
                self._carved_usd += used.cost_usd - (usd or 0.0)
            self._lent_tokens -= tokens
            self._lent_usd -= usd or 0.0
        self.on_use()


def _share_used(cap: float | None, left: float) -> float:
    return (cap - left) / cap if cap else 0.0


def _at_cap(cap: str, flag: str) -> JobFailure:
    return JobFailure("budget", f"The job reached its cap of {cap}. A higher {flag} gives it more room.")
