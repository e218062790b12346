"""Reading what an agent prints, in bounded memory."""

import json
from collections.abc import Callable
from contextlib import suppress

from runner.agents.base import Event

LONGEST_EVENT = 16 * 2**20


class Ends:
    """Keeps the head and the tail of a stream, `limit` bytes in all."""

    def __init__(self, limit: int) -> None:
        self._half = limit // 2
        self._head = bytearray()
        self._tail = bytearray()
        self._dropped = 0

    def feed(self, chunk: bytes) -> None:
        room = self._half - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        if (excess := len(self._tail) - self._half) > 0:
            del self._tail[:excess]
            self._dropped += excess

    def text(self) -> str:
        if not self._dropped:
            return (self._head + self._tail).decode(errors="replace")
        # The words at the cut go too: half a secret would get past the redaction.
        head = self._head[: max(self._head.rfind(b" "), self._head.rfind(b"\n"), len(self._head) - 4096, 0)]
        word_end = min((at for at in map(self._tail[:4096].find, (b" ", b"\n")) if at >= 0), default=4096)
        tail = self._tail[word_end + 1 :]
        dropped = self._dropped + 2 * self._half - len(head) - len(tail)
        return (head + f"\n[{dropped:,} bytes left out]\n".encode() + tail).decode(errors="replace")


class Events:
    """Finds JSON objects: one to a line, or indented over many lines. All else, and any huge one, is skipped."""

    def __init__(self, on_event: Callable[[Event], None]) -> None:
        self._on_event = on_event
        self._buffer = bytearray()
        self._indented = False  # The buffer holds the first lines of an indented object.
        self._skipping = False  # The line under way was too long.

    def feed(self, chunk: bytes) -> None:
        if not self._buffer and b"{" not in chunk:
            self._skipping = not chunk.endswith(b"\n")
            return
        *lines, rest = chunk.split(b"\n")
        for line in lines:
            self._add(line)
            self.end_line()
        self._add(rest)

    def end_line(self) -> None:
        self._indented = self._buffer == b"{" or (self._indented and not self._buffer.endswith(b"\n}"))
        self._skipping = False
        if self._indented:
            self._add(b"\n")
            return
        text, self._buffer = self._buffer, bytearray()
        if text.startswith(b"{"):
            try:
                event = json.loads(text)
            except (ValueError, RecursionError):
                return
            self._on_event(event)

    def _add(self, part: bytes) -> None:
        if len(self._buffer) + len(part) > LONGEST_EVENT:
            self._buffer, self._indented, self._skipping = bytearray(), False, True
        if not self._skipping:
            self._buffer += part


class WholeMessages:
    """Passes a stream on without the pieces in which a CLI prints what its model writes. No redaction would know them.

    `piece_of` returns None for any other event. Pieces that have a text come out as one event, with it as `content`.
    """

    def __init__(self, write: Callable[[bytes], None], piece_of: Callable[[Event], str | None]) -> None:
        self._write, self._piece_of = write, piece_of
        self._line = bytearray()
        self._event: Event = {}
        self._text = ""

    def feed(self, chunk: bytes) -> None:
        *lines, rest = chunk.split(b"\n")
        for line in lines:
            self._line += line + b"\n"
            self._end_line()
        self._line += rest
        if len(self._line) + len(self._text) > LONGEST_EVENT:
            self.flush()

    def flush(self) -> None:
        if self._text:
            self._write(json.dumps(self._event | {"content": self._text}).encode() + b"\n")
        self._write(bytes(self._line))
        self._line, self._text = bytearray(), ""

    def _end_line(self) -> None:
        with suppress(ValueError, RecursionError):
            event = json.loads(self._line)
            if isinstance(event, dict) and (piece := self._piece_of(event)) is not None:
                self._line, self._event, self._text = bytearray(), event, self._text + piece
                return
        self.flush()
