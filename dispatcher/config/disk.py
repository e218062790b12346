"""Paths, and locks, writes and caches that hold up when processes race or are killed."""

import fcntl
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeVar

from runner.errors import BranchrunError

T = TypeVar("T")


def expand(path: str | Path) -> Path:
    """Return the path with `~` filled in. Path.expanduser would raise for a name such as `~$report.docx`."""
    return Path(os.path.expanduser(path))


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold a lock that is exclusive among processes and threads, and not re-entrant.

    The system frees it when its holder dies.

    So that none can deadlock, locks are taken in one order: a thread's or a team's, the missions', a pull request's, a
    state repo's, the budget's, the ledger's.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def replace_file(path: Path, content: bytes, *, sync: bool = False) -> None:
    """Write a file so that readers see the old one or the new one, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{os.getpid()}-{threading.get_ident()}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(content)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


class CacheUnwritable(BranchrunError):
    """Not even a new cache could be written, most likely because the disk is full."""


def use_cache(path: Path, schema: str, use: Callable[[sqlite3.Connection], T], advice: str) -> T:
    """Return what `use` makes of a SQLite cache, and commit what it has written. The caller holds the cache's lock.

    A new cache gets `schema`. A damaged one is deleted, and `use` runs once more. `advice` ends the error after that.
    """
    for _ in range(2):
        try:
            with closing(sqlite3.connect(path)) as cache, cache:
                cache.execute("PRAGMA synchronous = OFF")
                if cache.execute("PRAGMA user_version").fetchone()[0] == 0:
                    cache.executescript(f"BEGIN; {schema} PRAGMA user_version = 1; COMMIT;")
                return use(cache)
        except sqlite3.DatabaseError as error:
            problem = error
            path.unlink(missing_ok=True)
    raise CacheUnwritable(f"Cannot write {path}: {problem}. {advice}")
