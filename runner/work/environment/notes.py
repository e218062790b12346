"""Reading a file that a command has left for the runner in the box's home, where anything may be a trap."""

import os
import stat
from contextlib import suppress

from runner.box.base import Box
from runner.work.scratch import remove

LONGEST_NOTE = 2_000_000


def take_note(box: Box, name: str) -> bytes:
    """Return the file's content, which is empty if it is no plain file, and remove it."""
    path, content = box.home.outside / name, b""
    with suppress(OSError):
        if stat.S_ISREG(os.lstat(path).st_mode):  # No process of the box is alive to swap it.
            with path.open("rb") as file:
                content = file.read(LONGEST_NOTE)
        remove(path)
    return content
