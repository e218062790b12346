"""How the jobs in one folder of jobs know of each other, whichever runners they have, even on a full disk."""

import fcntl
import os
from contextlib import ExitStack, suppress
from pathlib import Path

RUNNING = "running"


class Neighbours:
    """A running job holds the lock of a file in its folder. The lock of the folder of jobs is the turn to judge."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._presence, self._turn = ExitStack(), ExitStack()

    def join(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        file = self._presence.enter_context((self._folder / RUNNING).open("ab"))
        with suppress(OSError):  # Some file systems have no locks.
            fcntl.flock(file, fcntl.LOCK_EX)

    def leave(self) -> None:
        self._presence.close()
        self.end_turn()

    def others(self) -> list[Path]:
        """Return the folders of the other jobs that are running."""
        found = []
        for path in self._folder.parent.glob(f"*/{RUNNING}"):
            with ExitStack() as probe:
                if path.parent != self._folder and _is_locked(path, fcntl.LOCK_SH, probe):
                    found.append(path.parent)
        return found

    def take_turn(self) -> bool:
        """Return whether this job may judge a shortage now. One that overran keeps the turn until it has made room."""
        if _is_locked(self._folder.parent, fcntl.LOCK_EX, self._turn):
            self.end_turn()
            return False
        return True

    def end_turn(self) -> None:
        self._turn.close()

    def warn(self) -> None:
        """Tell the others that the machine has run out. That may be over before they look."""
        for folder in self.others():
            with suppress(OSError):
                os.utime(folder / RUNNING)

    @property
    def warned_at(self) -> int:
        with suppress(OSError):
            return (self._folder / RUNNING).stat().st_mtime_ns
        return 0


def _is_locked(path: Path, mode: int, holding: ExitStack) -> bool:
    """Return whether somebody else has the lock. Otherwise hold it."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        holding.callback(os.close, descriptor)
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
