"""The folder in which a running job leaves what is to be published. Any process may read it at any time."""

import os
from pathlib import Path

from runner.contract.files import LIVE_FILES, OUTPUT, PATCH, PROGRESS, RESULT, SESSION
from runner.contract.result import Progress, Result


class Spool:
    """All of it is already redacted. Files appear whole, and `result.json` comes last."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def files(self) -> dict[str, bytes]:
        """Return what to commit, by its name on the branch."""
        result = self._read(RESULT)  # First, so that a result never comes with unfinished logs.
        outputs = sorted(path for path in (self.folder / OUTPUT).rglob("*") if path.is_file())
        names = [*LIVE_FILES, SESSION, PATCH, *(path.relative_to(self.folder).as_posix() for path in outputs)]
        files = {name: data for name in names if (data := self._read(name)) is not None}
        if result:
            return {**files, RESULT: result}
        return {**files, PROGRESS: progress} if (progress := self._read(PROGRESS)) else files

    def progress(self) -> Progress | None:
        data = self._read(PROGRESS)
        return Progress.model_validate_json(data) if data else None

    def result(self) -> Result | None:
        data = self._read(RESULT)
        return Result.model_validate_json(data) if data else None

    def log(self, name: str) -> bytes:
        """Return a log or the transcript. It only grows, until it reaches its cap and loses its middle."""
        return self._read(name) or b""

    def write(self, name: str, data: bytes) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        draft = self.folder / f".{name}"
        draft.write_bytes(data)
        os.replace(draft, self.folder / name)

    def _read(self, name: str) -> bytes | None:
        try:
            return (self.folder / name).read_bytes()
        except FileNotFoundError:
            return None
