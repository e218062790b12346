"""The set-up cache: for each set-up that is kept, an archive of what it wrote and a record of what it read."""

import json
import os
import secrets
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryFile

from runner.box.layout import marker
from runner.contract.secrets import Redactor
from runner.work.environment.exports import Exports
from runner.work.environment.trace import Trace
from runner.work.resources import machine
from runner.work.scratch import remove
from runner.work.trees import as_names
from runner.work.turns import Wait

MAX_BYTES = 10_000_000_000
MAX_ENTRY_BYTES = 4_000_000_000
# What a set-up downloads can change while its files do not.
MAX_SECONDS = 24 * 3600
MAX_PER_KEY = 4
_CHUNK = 1 << 22
# Copies of what is installed anyway. They would double the time to restore.
_DOWNLOADS = ("home/.cache/pip", "home/.npm/_cacache", "home/.npm/_logs")


class NotKept(Exception):
    """Its text says why."""


@dataclass(frozen=True)
class Cache:
    """Each entry is KEY.ID.tar and KEY.ID.json. The record comes last and goes first."""

    folder: Path

    @classmethod
    def among(cls, tools: Path) -> "Cache":
        return cls(tools / "setups")

    @contextmanager
    def turn(self, key: str, wait: Wait) -> Iterator[None]:
        """Wait for a job that is running this set-up, or else make the others wait. Nobody waits twice."""
        from filelock import FileLock, Timeout

        self.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder / f"{key[:2]}.lock")

        def acquire(seconds: float) -> bool:
            with suppress(Timeout):
                lock.acquire(timeout=seconds)
            return lock.is_locked

        try:
            if wait(acquire, "Waiting for another job's set-up"):
                lock.release()
            yield
        finally:
            lock.release()

    def restore(self, key: str, root: Path, fits: Callable[[Trace], bool], since: float) -> Exports | None:
        """Put what a fitting set-up that ran `since` then wrote into the job's folder, and return its exports."""
        for record in self._records(key):
            try:
                fields = json.loads(record.read_bytes())
                trace, archive = Trace(**fields["trace"]), record.with_suffix(".tar").open("rb")
            except (FileNotFoundError, ValueError):  # It has just been trimmed, or a crash cut it short.
                continue
            with archive:
                status = os.fstat(archive.fileno())
                if _is_old(status) or status.st_mtime < since or status.st_size != fields["size"] or not fits(trace):
                    continue
                for path in (*trace.written, *trace.removed):
                    remove(root / path)
                done = subprocess.run(
                    ["tar", "-xpf", "-"], stdin=archive, capture_output=True, cwd=root, env=_env(root)
                )
            if done.returncode:
                _drop(record)
                raise OSError(f"the cached set-up could not be unpacked ({done.stderr.decode(errors='replace')[:200]})")
            with suppress(FileNotFoundError):
                os.utime(record)
            exports: Exports = fields["exports"]
            return exports
        return None

    def keep(self, key: str, root: Path, trace: Trace, exports: Exports, secret: Redactor, job_id: str) -> None:
        """Keep what a set-up has just written in the job's folder, or raise NotKept."""
        record = self.folder / f"{key}.{secrets.token_hex(4)}.json"

        def require_shareable(data: bytes) -> None:
            if secret.reach and secret.holds_secret(data):
                raise NotKept("it writes or exports the value of a secret")
            if job_id.encode() in data:
                raise NotKept("it writes or exports the job's id")

        try:
            require_shareable(os.fsencode("\n".join(filter(None, exports.values()))))
            size = _pack(root, trace.written, record.with_suffix(".tar"), require_shareable, secret.reach + len(job_id))
            record.write_text(json.dumps({"trace": asdict(trace), "exports": exports, "size": size}))
        except BaseException:
            _drop(record)
            raise
        for old in self._records(key)[MAX_PER_KEY:]:
            _drop(old)
        self.trim()

    def trim(self, most: int = MAX_BYTES, *, dry_run: bool = False) -> int:
        """Remove the entries that are too old, then the least used until the rest fits. Return the bytes freed."""
        room, freed = most, 0
        for archive in sorted(self.folder.glob("*.tar"), key=_last_use, reverse=True):
            with suppress(FileNotFoundError):
                status = archive.stat()
                if _is_old(status) or status.st_size > room:
                    if not dry_run:
                        _drop(archive.with_suffix(".json"))
                    freed += status.st_size
                else:
                    room -= status.st_size
        return freed

    def _records(self, key: str) -> list[Path]:
        return sorted(self.folder.glob(f"{key}.*.json"), key=_last_use, reverse=True)


def _is_old(archive: os.stat_result) -> bool:
    return time.time() - archive.st_mtime > MAX_SECONDS


def _last_use(entry: Path) -> float:
    for path in (entry.with_suffix(".json"), entry.with_suffix(".tar")):
        with suppress(FileNotFoundError):
            return path.stat().st_mtime
    return 0


def _drop(record: Path) -> None:
    record.unlink(missing_ok=True)
    record.with_suffix(".tar").unlink(missing_ok=True)


def _env(root: Path) -> dict[str, str]:
    return {"PATH": os.environ.get("PATH", os.defpath), **marker(root)}


def _pack(root: Path, paths: list[str], target: Path, search: Callable[[bytes], None], reach: int) -> int:
    """Write the archive, and return its size. `search` sees all of it, in parts that overlap by `reach` bytes."""
    left_out = [f"--exclude={path}" for path in _DOWNLOADS]
    command = ["tar", "-cf", "-", "--anchored", *left_out, "--null", "--no-unquote", "-T", "-"]
    with TemporaryFile() as names, target.open("wb") as archive:
        names.write(as_names(paths))
        names.seek(0)
        pipes = {"stdin": names, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, cwd=root, env=_env(root), **pipes) as tar:  # type: ignore[call-overload]
            edge = b""
            while chunk := tar.stdout.read(_CHUNK):
                if archive.tell() > MAX_ENTRY_BYTES:
                    raise NotKept(f"it wrote more than {MAX_ENTRY_BYTES // 10**9} GB")
                if any(gauge.free < 2 * gauge.floor for gauge in machine.disk(target.parent)):
                    raise NotKept("the disk is nearly full")
                search(edge + chunk)
                archive.write(chunk)
                edge = chunk[-reach:]
        if tar.returncode:
            raise NotKept("GNU tar could not read all that it wrote")
        return archive.tell()
