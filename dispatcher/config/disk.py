"""Paths, and locks and writes that hold up when processes race or are killed."""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def expand(path: str | Path) -> Path:
    """With `~` filled in. Path.expanduser would raise for a name such as `~$report.docx`."""
    return Path(os.path.expanduser(path))


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Exclusive among processes and threads, and not re-entrant. The system frees it when its holder dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def replace_file(path: Path, content: bytes, *, sync: bool = False) -> None:
    """Readers see the old file or the new one, never a part."""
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
