"""How much of a machine a job may take: pure functions of what the machine has left."""

from dataclasses import dataclass

from runner.box.base import Bounds, Resource
from runner.stop import JobFailure

# What is kept free for the runner and the other jobs. A small machine keeps an eighth of what it has.
_FLOORS: dict[Resource, int] = {
    "disk": 1_000_000_000,  # A fast disk takes a second to fill that, in which the job can be found.
    "files": 20_000,
    "memory": 256_000_000,
    "processes": 1000,
}
_NEXT_TO_NOTHING = 64_000_000
_NAMES: dict[Resource, str] = {
    "disk": "disk space",
    "files": "room for files (inodes)",
    "memory": "memory",
    "scratch": "room in /tmp and /dev/shm, which are memory",
    "processes": "processes and threads",
}
_ADVICE: dict[Resource, str] = {
    "disk": "Have it write less, or free some disk space",
    "files": "Have it write fewer files, or remove some from the disk",
    "memory": "Have it use less, run fewer jobs at once, or use a machine with more",
    "scratch": "Have it put large files into $HOME, such as with TMPDIR=$HOME",
    "processes": "Have it start fewer, or run fewer jobs at once",
}


@dataclass(frozen=True)
class Gauge:
    """One limit of the machine, at one moment."""

    resource: Resource
    free: int
    total: int

    @property
    def floor(self) -> int:
        return min(_FLOORS[self.resource], self.total // 8)

    @property
    def is_short(self) -> bool:
        return self.free < self.floor

    @property
    def has_run_out(self) -> bool:
        """Whether so little is left that any program may fail for want of it."""
        return self.free <= max(self.floor // 64, 3)

    def bound(self, taken: int) -> int:
        """Return the most that a job may hold, which now holds this much.

        That is all but the floor. On a machine that was nearly full without the job, it is half of what was left.
        A job that holds next to nothing is never over its bound.
        """
        room = taken + max(self.free, 0)
        return max(room - self.floor, room // 2, min(self.floor // 4, _NEXT_TO_NOTHING))


def hard_bounds(memory: Gauge | None, processes: Gauge | None) -> Bounds:
    """Return the limits for a command that starts now.

    They lie beyond the floor, so that the watcher acts first, and a passing shortage does not make them tiny.
    """

    def most(gauge: Gauge) -> int:
        return max(gauge.free - gauge.floor // 2, gauge.total // 4)

    return Bounds(
        scratch=min(most(memory), memory.total // 2) if memory else None,
        processes=most(processes) if processes else None,
    )


def amount(resource: Resource, number: int) -> str:
    if resource in ("files", "processes"):
        return f"{number:,}"
    return f"{number / 10**9:,.1f} GB" if number >= 10**10 else f"{number / 10**6:,.0f} MB"


def overran(resource: Resource, taken: int, bound: int) -> JobFailure:
    summary = (
        f"The job was stopped for taking too much of the machine's {_NAMES[resource]}: it took "
        f"{amount(resource, taken)}, and its bound was {amount(resource, bound)}. {_ADVICE[resource]}."
    )
    return JobFailure("resources", summary, resumable=True)


class Starved(JobFailure):
    """A step has failed while the machine had run out of something, so its failure says nothing about the job."""

    def __init__(self, resource: Resource | None, what: str) -> None:
        lack = _NAMES[resource] if resource else "disk space, memory or processes"
        summary = (
            f"The machine ran out of {lack} while the job ran. Free some, or run fewer jobs at once, "
            f"then retry the job. What failed: {what.rstrip('.')}."
        )
        super().__init__("resources", summary, resumable=True)
        self.resource = resource
