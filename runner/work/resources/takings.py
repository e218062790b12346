"""Measuring what a job holds, from its folder alone, so that any runner can. It is slow, and waits for a shortage."""

import os
import stat
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from runner.box.base import Resource
from runner.box.layout import Layout, marker
from runner.work.scratch import walk


def taken(resource: Resource, folder: Path) -> int:
    layout = Layout(folder)
    members = _processes(layout)
    if resource == "processes":
        return sum(map(_threads, members))
    if resource == "memory":
        return sum(map(_memory, members)) + sum(dict(pair for each in members for pair in _scratch(each)).values())
    listed = (status for root in (folder, layout.installing) for _, status in walk(root))
    blocks = {status.st_ino: status.st_blocks for status in (*listed, *_deleted_but_open(members, folder))}
    return len(blocks) if resource == "files" else 512 * sum(blocks.values())


def _processes(layout: Layout) -> list[psutil.Process]:
    """Return those that carry the job's marker, and their descendants."""
    marks = {mark for root in (layout.root, layout.install) for mark in marker(root).items()}
    children, everyone = defaultdict(list), {}
    for pid in psutil.pids():
        with suppress(psutil.Error):
            everyone[pid] = process = psutil.Process(pid)
            children[process.ppid()].append(process)
    tops = [each for parent, some in children.items() for each in some if parent not in everyone or parent == each.pid]
    # From the top down, so that the variables of a job's thousands of children need not be read.
    pending, members = [(process, False) for process in tops], []
    while pending:
        process, is_member = pending.pop()
        with suppress(psutil.Error, OSError):
            is_member = is_member or not marks.isdisjoint(process.environ().items())
        if is_member:
            members.append(process)
        pending += [(child, is_member) for child in children.pop(process.pid, ()) if child is not process]
    return members


def _threads(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        return int(process.num_threads()) if psutil.LINUX else 1
    return 0


def _memory(process: psutil.Process) -> int:
    """Count what is really in use, and pages that are shared only in part."""
    if psutil.LINUX:
        with suppress(psutil.Error):
            found = process.memory_full_info()
            return int(found.pss + found.swap)
    with suppress(psutil.Error):
        return int(process.memory_info().rss)
    return 0


def _scratch(process: psutil.Process) -> Iterator[tuple[int, int]]:
    """Yield the device and the use of each file system in memory that is a sandbox's own."""
    for path in ("/tmp", "/dev", "/dev/shm"):
        with suppress(OSError):
            inside = f"/proc/{process.pid}/root{path}"
            if (device := os.stat(inside).st_dev) != os.stat(path).st_dev:
                found = os.statvfs(inside)
                yield device, (found.f_blocks - found.f_bfree) * found.f_frsize


def _deleted_but_open(members: list[psutil.Process], folder: Path) -> Iterator[os.stat_result]:
    for process in members:
        with suppress(OSError):
            device = folder.stat().st_dev
            for descriptor in os.listdir(f"/proc/{process.pid}/fd"):
                with suppress(OSError):
                    status = os.stat(f"/proc/{process.pid}/fd/{descriptor}")
                    if stat.S_ISREG(status.st_mode) and not status.st_nlink and status.st_dev == device:
                        yield status
