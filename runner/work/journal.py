"""What a job shows while it runs: its logs, its transcript and its timeline. All of it is redacted on the way in."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from runner.contract.files import LOGS, PROGRESS
from runner.contract.result import Progress, Step, Usage
from runner.contract.secrets import Redactor
from runner.work.spool import Spool
from runner.work.transcript import TranscriptFile

MAX_LOG_BYTES = 5_000_000
MAX_STEPS = 200
_MAX_STEP_LENGTH = 200
_HALF = MAX_LOG_BYTES // 2 - 100


class Tail:
    """The end of a stream, in bounded memory."""

    def __init__(self, size: int, redactor: Redactor) -> None:
        self._size = size
        self._redactor = redactor
        self._data = bytearray()

    def write(self, data: bytes) -> None:
        self._data += data
        del self._data[: -self._size - 2 * self._redactor.reach]  # More is kept, to know a secret that the cut splits.

    def redacted(self, ended: bool = True) -> bytes:
        data = bytes(self._data)
        end = len(data) if ended else self._redactor.settled(data)
        return self._redactor.redact(data, max(0, end - self._size), end)

    def text(self) -> str:
        return self.redacted().decode(errors="replace").strip()


class Log:
    """Appends until the cap. From then on the file is its head, a gap, and the tail as of the last flush."""

    def __init__(self, spool: Spool, name: str, redactor: Redactor) -> None:
        self._spool = spool
        self._name = name
        self._redactor = redactor
        self._lock = threading.Lock()
        self._tail = Tail(_HALF, redactor)
        self._recent = b""  # Raw: the end of what is in the file, then what is held back from it.
        self._written = 0  # How much of `_recent` is in the file.
        self._size = 0  # Of the file, until the cap.
        self._total = 0
        self._flushed = 0
        spool.write(name, b"")

    def write(self, data: bytes) -> None:
        with self._lock:
            room = MAX_LOG_BYTES - self._total
            self._total += len(data)
            self._tail.write(data)
            if room > 0:
                self._recent += data[:room]
                with suppress(OSError):  # A full disk must not end the command. The next flush tries again.
                    self._append(self._redactor.settled(self._recent))

    def flush(self, ended: bool) -> None:
        with self._lock:
            if self._total <= MAX_LOG_BYTES:
                self._append(len(self._recent) if ended else self._redactor.settled(self._recent))
            elif ended or self._total > self._flushed:
                head = self._spool.log(self._name)[:_HALF].partition(b"\n[branchrun: left out ")[0]
                gap = f"\n[branchrun: left out about {self._total - 2 * _HALF:,} bytes]\n".encode()
                self._spool.write(self._name, head + gap + self._tail.redacted(ended))
                self._flushed = self._total

    def _append(self, end: int) -> None:
        if end > self._written:
            with (self._spool.folder / self._name).open("r+b") as file:
                file.seek(self._size)  # Over whatever part of this a full disk has let through before.
                size = file.write(self._redactor.redact(self._recent, self._written, end))
            self._size += size
            dropped = max(0, end - self._redactor.reach)
            self._recent, self._written = self._recent[dropped:], end - dropped


class Journal:
    def __init__(self, spool: Spool, redactor: Redactor, say: Callable[[str], None]) -> None:
        self.redactor = redactor
        self.stdout, self.stderr = (Log(spool, name, redactor) for name in LOGS)
        self.transcript = TranscriptFile(spool, redactor)
        self._spool = spool
        self._say = say
        self._lock = threading.Lock()
        self._start = time.monotonic()
        self._steps: list[Step] = []
        self._left_out = 0
        self._published: Progress | None = None

    def step(self, text: str) -> None:
        words = " ".join(self.redactor.text(text).split())
        line = "".join(filter(str.isprintable, words[: _MAX_STEP_LENGTH - 1]))
        line += "…" if len(words) >= _MAX_STEP_LENGTH else ""
        with self._lock:
            self._steps.append(Step(seconds=round(time.monotonic() - self._start, 1), text=line))
            if len(self._steps) >= MAX_STEPS:
                del self._steps[MAX_STEPS // 2]
                self._left_out += 1
        self._say(line)

    def timeline(self) -> tuple[Step, ...]:
        with self._lock:
            first, last = self._steps[: MAX_STEPS // 2], self._steps[MAX_STEPS // 2 :]
            gap = [Step(seconds=first[-1].seconds, text=f"({self._left_out} more steps)")] if self._left_out else []
        return (*first, *gap, *last)

    def flush(self, usage: Usage, ended: bool = False) -> None:
        self.stdout.flush(ended)
        self.stderr.flush(ended)
        self.transcript.flush()
        progress = Progress(usage=usage, timeline=self.timeline())
        if progress != self._published:
            self._spool.write(PROGRESS, progress.to_bytes())
            self._published = progress
