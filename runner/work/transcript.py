"""`transcript.md` as it grows: what the agent was told, said and did. Past its cap it loses its middle."""

import threading
import time
from collections import deque

from runner.agents.adapters import ADAPTERS
from runner.agents.base import Deed
from runner.agents.tools import usual_name
from runner.contract.files import TRANSCRIPT
from runner.contract.secrets import Redactor
from runner.pages import transcript as page
from runner.pages.markdown import printable
from runner.work.spool import Spool

MOST_BYTES = 480_000  # GitHub renders up to 500 KiB.
# Of each entry, in bytes: so much of its start, and of its end.
SHOWN: dict[Deed, int] = {"told": 2000, "said": 15_000, "called": 1000, "got": 700}


class TranscriptFile:
    def __init__(self, spool: Spool, redactor: Redactor) -> None:
        self._spool, self._redactor = spool, redactor
        self._lock = threading.Lock()
        self._start = time.monotonic()
        self._head = bytearray()
        self._tail: deque[bytes] = deque()
        self._tail_size = 0
        self._left_out = 0
        self._has_news = False

    def begin(self) -> None:
        self._has_news = True

    def add(self, deed: Deed, tool: str, text: str) -> None:
        tool = usual_name(tool, [adapter.tools for adapter in ADAPTERS.values()])
        seconds = time.monotonic() - self._start
        entry = page.entry(seconds, deed, self._shown(tool, 100), self._shown(text, SHOWN[deed])).encode()
        with self._lock:
            self._has_news = True
            if not self._tail and len(self._head) + len(entry) <= MOST_BYTES // 2:
                self._head += entry
                return
            self._tail.append(entry)
            self._tail_size += len(entry)
            while self._tail_size > MOST_BYTES // 2:
                self._tail_size -= len(self._tail.popleft())
                self._left_out += 1

    def flush(self) -> None:
        with self._lock:
            if self._has_news:
                gap = page.gap(self._left_out) if self._left_out else ""
                self._spool.write(TRANSCRIPT, b"".join([page.HEADING.encode(), self._head, gap.encode(), *self._tail]))
                self._has_news = False

    def _shown(self, text: str, half: int) -> str:
        """Return the text's two ends, redacted before they are cut, and again without what cannot be printed."""
        data, redactor = text.encode(errors="replace"), self._redactor
        if len(data) <= 2 * half:
            shown = redactor.redact(data)
        else:
            end = data[-half - redactor.reach :]
            gap = f"\n[{len(data) - 2 * half:,} bytes left out]\n".encode()
            shown = (
                redactor.redact(data[: half + redactor.reach], 0, half) + gap + redactor.redact(end, len(end) - half)
            )
        return redactor.text(printable(shown.decode(errors="ignore")))
