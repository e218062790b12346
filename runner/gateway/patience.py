"""How long the gateway waits for a provider. Nothing here reads a clock."""

import random
from dataclasses import dataclass

from runner.gateway.refusals import Refusal

MOST_SILENCES = 3
JITTER = 0.25


@dataclass(frozen=True)
class Timing:
    """All in seconds."""

    patience: float = 300  # From an outage's first refusal. It is also the longest wait that a provider may ask for.
    short_patience: float = 90  # For a side request, and for an address that has never answered.
    first_pause: float = 1  # It doubles with each refusal.
    longest_pause: float = 30
    silence: float = 300  # Without a byte. It doubles with each silence, so that a slow server gets through.
    ping: float = 15  # gemini waits a minute for the headers, and the other CLIs longer.
    orphan: float = 2  # Without a byte, once the agent has hung up.
    at_work: float = 30  # A reply that breaks later than this may be paid for, even with no content.
    tick: float = 0.1


class Outage:
    """The refusals for one model since its last answer. It outlives a request, as agents hang up and ask again."""

    def __init__(self, timing: Timing) -> None:
        self._timing = timing
        self._slowest = 0.0
        self.end()

    def end(self, quiet: float = 0) -> None:
        """Note an answer, and the longest silence that came before it or within it."""
        self.not_before = 0.0
        self._since: float | None = None
        self._refusals = 0
        self._silences = 0
        self._slowest = max(self._slowest, quiet)

    def longest_silence(self, streams: bool) -> float:
        """Return after how long without a byte a request is dropped. A reply in one piece takes longer to begin."""
        first = max(self._timing.silence * (1 if streams else 2), 2 * self._slowest)
        return float(first * 2**self._silences)

    def note_silence(self) -> None:
        self._silences += 1

    def note_idle(self, now: float) -> None:
        """Forget an outage about which nobody has asked for long."""
        if self._since is not None and now > self.not_before + self._timing.patience + self.longest_silence(False):
            self.end()

    def pause(self, refusal: Refusal, now: float, patience: float) -> float | None:
        """Note a refusal that may pass, and return the seconds until the next try, or None to give up."""
        if refusal.cause == "silence":  # These take so long that they are counted, not timed.
            self.note_silence()
            return 0 if self._silences < MOST_SILENCES else None
        self._since = now if self._since is None else self._since
        if now - self._since >= patience:
            return None
        backoff = min(self._timing.first_pause * 2.0 ** min(self._refusals, 20), self._timing.longest_pause)
        self._refusals += 1
        # Jobs that were refused together must not come back together.
        pause = max(refusal.wait or 0, backoff) + backoff * random.uniform(0, JITTER)
        self.not_before = now + pause
        return pause
