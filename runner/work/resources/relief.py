"""Making room on a full disk: with space that was set aside, and with what an overrunning job can do without."""

import os
import stat
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from runner.box.layout import Layout
from runner.work.scratch import remove, walk
from runner.work.snapshot import MAX_CHANGED_BYTES


def reserve(folder: Path, size: int, holding: ExitStack) -> None:
    """Set space aside until `holding` closes or the runner dies, where that is possible without writing to it."""
    if sys.platform != "linux":
        return
    with suppress(OSError, ImportError):
        import ctypes

        descriptor = os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o600)
        holding.callback(os.close, descriptor)
        # `os.posix_fallocate` would write every block on a file system that lacks this call.
        ctypes.CDLL(None).fallocate(descriptor, 0, ctypes.c_int64(0), ctypes.c_int64(size))


def hollow_large_files(layout: Layout) -> None:
    """Empty the new files that are too large to come back. No process of the job's may be alive.

    Each stays too large, so that the result names it as left out, and no patch takes it for deleted.
    """
    with suppress(OSError):
        turn_began = (layout.mirror / "changes.json").stat().st_mtime_ns
        for root in (layout.workspace, layout.output, layout.home, layout.root / "tmp"):
            for path, status in walk(root) if not root.is_symlink() else ():
                is_large = stat.S_ISREG(status.st_mode) and status.st_size > MAX_CHANGED_BYTES
                if is_large and status.st_mtime_ns >= turn_began:  # A file that was only moved stays.
                    with suppress(OSError):
                        os.unlink(path)  # Not emptied in place: it may have another name, outside the job.
                        with open(path, "xb") as file:
                            file.truncate(MAX_CHANGED_BYTES + 1)


def remove_all_but(layout: Layout, *kept: Path) -> None:
    for path in set(layout.root.iterdir()) - set(kept):
        with suppress(OSError):
            remove(path)
