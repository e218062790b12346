"""Whether the machine's memory holds one more job beside those that the runner has started."""

from collections.abc import Iterable

from runner.contract.job import Job
from runner.work.resources import machine

# The peak of each CLI in a short job, rounded up. What a job builds or tests comes on top, and is its guard's concern.
_AGENTS = {"claude": 200_000_000, "codex": 200_000_000, "pi": 200_000_000, "opencode": 700_000_000}
_OTHER_AGENT = 950_000_000
_PROGRAM = 50_000_000


def need(job: Job) -> int:
    if job.checks_only or not job.kind.adapter:
        return _PROGRAM
    return _AGENTS.get(job.kind.adapter, _OTHER_AGENT)


class Room:
    """Only the runner's main loop calls it."""

    def __init__(self) -> None:
        self._jobs: list[Job] = []
        self._most = 0  # What was free before the running jobs took any.
        self._left: float = 0

    def begin_round(self, running: Iterable[Job]) -> None:
        self._jobs = list(running)
        if not (memory := machine.memory(with_swap=False)):
            self._left = float("inf")
            return
        spare = memory.free - memory.floor
        self._most = max(self._most, spare) if self._jobs else spare
        # A job that is still being set up has not yet taken what it will need.
        self._left = min(spare, self._most - sum(map(need, self._jobs)))

    def holds(self, job: Job) -> bool:
        """One job always runs, and so does one child of each lead, which would otherwise wait for ever."""
        is_first = not any(other.lead == job.lead for other in self._jobs)
        return is_first or need(job) <= self._left

    def add(self, job: Job) -> None:
        self._jobs.append(job)
        self._left -= need(job)
