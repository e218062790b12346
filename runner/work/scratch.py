"""Listing and deleting a job's folder, whatever an agent has made of it."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path


def walk(root: Path) -> Iterator[tuple[str, os.stat_result]]:
    """Yield all that can be read below a folder, which may be changing. Links in it are not followed."""
    pending = [str(root)]
    while pending:
        with suppress(OSError):
            for entry in list(os.scandir(pending.pop())):
                with suppress(OSError):
                    status = entry.stat(follow_symlinks=False)
                    yield entry.path, status
                    if stat.S_ISDIR(status.st_mode):
                        pending.append(entry.path)


def remove(folder: Path) -> None:
    """Remove a folder, whatever modes the agent left and however deep it nested. Links are not followed."""
    if not os.path.lexists(folder):
        return
    if not stat.S_ISDIR(folder.lstat().st_mode):
        folder.unlink()
        return
    folder.chmod(0o700)
    # Each subfolder moves to the top before it is emptied, so no path grows too long to name.
    names = (path for number in count() if not os.path.lexists(path := folder / f"removing-{number}"))
    pending = [folder]
    while pending:
        current = pending.pop()
        for entry in list(os.scandir(current)):
            if entry.is_dir(follow_symlinks=False):
                os.chmod(entry, 0o700)
                pending.append(Path(entry) if current == folder else Path(entry).rename(next(names)))
            else:
                os.unlink(entry)
        if current != folder:
            current.rmdir()
    folder.rmdir()
