"""A ticket names one request for a runner, and its file tells this home what became of the request.

The file is locked before the commit that mentions it. A local runner inherits the lock, so a free lock proves that
the runner is dead, whatever has happened to process ids or to the machine since.

A ticket is committed before its request is sent. On gha it starts the run's title, so any poller can find the run, with
or without a run id.
"""

import fcntl
import secrets
from pathlib import Path
from typing import Self


class Ticket:
    def __init__(self, folder: Path, name: str | None = None) -> None:
        folder.mkdir(exist_ok=True)
        self.name = name or secrets.token_hex(4)
        self.file = (folder / self.name).open("a+b", buffering=0)
        fcntl.flock(self.file, fcntl.LOCK_EX)

    def note(self, text: str) -> None:
        self.file.truncate(0)
        self.file.write(text.encode())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()  # Not an unlock, which would also take the lock from a runner that shares it.


def look_up(folder: Path, name: str) -> tuple[bool, str | None]:
    """Return whether a process holds the ticket, and its note. No note: it was not issued by this home."""
    if not name.isalnum():
        return False, None
    try:
        with (folder / name).open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True, file.read().decode()
            return False, file.read().decode()
    except FileNotFoundError:
        return False, None
