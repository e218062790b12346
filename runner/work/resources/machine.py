"""Reading what the machine has left. On Linux that takes a few small reads, and so can be done ten times a second."""

import math
import os
import re
import resource
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from runner.work.resources.rule import Gauge

_UNLIMITED = 1 << 60
# For each version of cgroups: the limit, the use, and what `memory.stat` counts in it that the kernel can take back.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ("active_file", "inactive_file", "slab_reclaimable")),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")),
)


def gauges(folder: Path) -> list[Gauge]:
    """Return the tightest limit on each resource of a job that works in this folder."""
    return [*disk(folder), *filter(None, (memory(), processes()))]


def disk(folder: Path) -> list[Gauge]:
    for place in (folder, *folder.parents):
        with suppress(OSError):
            found = os.statvfs(place)
            blocks = found.f_bfree if _is_root() else found.f_bavail  # Some are kept for root.
            space = Gauge("disk", blocks * found.f_frsize, found.f_blocks * found.f_frsize)
            # A file system that has no such limit gives a total of 0.
            return [gauge for gauge in (space, Gauge("files", found.f_favail, found.f_files)) if gauge.total]
    return []


def memory(*, with_swap: bool = True) -> Gauge | None:
    if sys.platform != "linux":
        import psutil

        found = psutil.virtual_memory()
        return Gauge("memory", found.available + with_swap * psutil.swap_memory().free, found.total)
    limits = list(_memory_of_cgroups())
    if "MemAvailable" in (kilobytes := _table("/proc/meminfo")):
        free = kilobytes["MemAvailable"] + with_swap * kilobytes.get("SwapFree", 0)
        limits.append(Gauge("memory", free * 1024, kilobytes["MemTotal"] * 1024))
    return _tightest(limits)


def processes() -> Gauge | None:
    """Linux counts each thread as one."""
    if sys.platform != "linux":
        import psutil

        return _tightest(list(_processes_of_user(len(psutil.pids()))))
    counted = re.search(r"/(\d+)", _read("/proc/loadavg"))
    in_all = int(counted[1]) if counted else None
    limits = list(_processes_of_user(in_all))
    for name in ("threads-max", "pid_max"):
        if in_all and (most := _number(f"/proc/sys/kernel/{name}")):
            limits.append(Gauge("processes", most - in_all, most))
    for group in _cgroups("pids"):
        if most := _number(group / "pids.max"):
            limits.append(Gauge("processes", most - (_number(group / "pids.current") or 0), most))
    return _tightest(limits)


def cores() -> int:
    """Return how many cores this process can keep busy."""
    if sys.platform != "linux":
        return os.cpu_count() or 1
    return min([len(os.sched_getaffinity(0)), *filter(None, map(quota_of, _cgroups("cpu")))])


def quota_of(group: Path) -> int | None:
    """Return a cgroup's limit on processor time, in cores and rounded up."""
    first_version = (group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
    text = _read(group / "cpu.max") or " ".join(map(_read, first_version))
    found = re.fullmatch(r"(\d+)\s+(\d+)", text.strip())
    return math.ceil(int(found[1]) / int(found[2])) if found else None


def memory_kills() -> int:
    """Return how many processes the kernel has ended for want of memory: in our cgroup, or else in all."""
    own = (group / name for group in _cgroups("memory")[:1] for name in ("memory.events", "memory.oom_control"))
    for path in (*own, Path("/proc/vmstat")):
        if found := re.search(r"^oom_kill (\d+)", _read(path), re.MULTILINE):
            return int(found[1])
    return 0


def _tightest(limits: list[Gauge]) -> Gauge | None:
    return min(limits, key=lambda gauge: gauge.free - gauge.floor, default=None)


def _memory_of_cgroups() -> Iterator[Gauge]:
    for group in _cgroups("memory"):
        for limit, use, caches in _MEMORY_FILES:
            if (most := _number(group / limit)) and most < _UNLIMITED:
                counts = _table(group / "memory.stat")
                # Version 1 does not say how much of the kernel's own is cache, which after an install is most of it.
                spare = sum(counts.get(name, 0) for name in caches) + (
                    _number(group / "memory.kmem.usage_in_bytes") or 0
                )
                yield Gauge("memory", most - (_number(group / use) or 0) + spare, most)


def _processes_of_user(in_all: int | None) -> Iterator[Gauge]:
    most = resource.getrlimit(resource.RLIMIT_NPROC)[0]
    if most == resource.RLIM_INFINITY or _is_root():
        return
    # Counting the user's own takes a look at every process, which can wait until the limit is in sight.
    yield Gauge("processes", most - (in_all if in_all and in_all < most // 2 else _count_own()), most)


def _count_own() -> int:
    user, count = os.getuid(), 0
    if sys.platform != "linux":
        import psutil

        owners = (process.info["uids"] for process in psutil.process_iter(["uids"]))
        return sum(1 for uids in owners if uids and uids.real == user)
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            if (threads := os.stat(f"/proc/{pid}/task")).st_uid == user:
                count += threads.st_nlink - 2
    return count


@cache
def _is_root() -> bool:
    """Return whether this is the machine's own root, whom no RLIMIT_NPROC binds, under whatever id."""
    return os.getuid() == (os.stat("/proc").st_uid if os.path.exists("/proc/self") else 0)


@cache
def _cgroups(controller: str) -> list[Path]:
    return cgroup_folders(controller, _read("/proc/self/cgroup"), _read("/proc/self/mountinfo"))


def cgroup_folders(controller: str, memberships: str, mounts: str) -> list[Path]:
    """Return the folder of a process's cgroup, then those above it, from the texts of its files in /proc."""
    lines = (line.split(":", 2) for line in memberships.splitlines())
    paths = {name: Path(path) for _, names, path in lines for name in names.split(",")}
    is_first_version = controller in paths
    path = paths.get(controller if is_first_version else "")
    for words in map(str.split, mounts.splitlines()):
        root, place, kind, options = words[3], words[4], words[words.index("-") + 1], words[-1].split(",")
        fits = (kind == "cgroup" and controller in options) if is_first_version else kind == "cgroup2"
        if fits and path and path.is_relative_to(root):  # A container may have only its own part mounted.
            below = path.relative_to(root)
            return [place / part for part in (below, *below.parents)]
    return []


def _read(path: str | Path) -> str:
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        return os.fsdecode(file.read())
    return ""


def _number(path: str | Path) -> int | None:
    text = _read(path).strip()
    return int(text) if text.isdigit() else None


def _table(path: str | Path) -> dict[str, int]:
    return {name: int(number) for name, number in re.findall(r"^(\w+):? +(\d+)", _read(path), re.MULTILINE)}
