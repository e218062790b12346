"""Text that a command reads from stdin or from a file."""

import sys
from pathlib import Path

from dispatcher.config.userfiles import MB, decode, read_text
from runner.admit.rounds import LONGEST_TASK_BYTES
from runner.errors import BadInput


def stdin_text(source: str = "The text on stdin") -> str:
    data = sys.stdin.buffer.read(LONGEST_TASK_BYTES + 1)
    if len(data) > LONGEST_TASK_BYTES:
        raise BadInput(f"{source} is over the limit of {LONGEST_TASK_BYTES // MB} MB. Pass data with --attach.")
    return decode(data, source)


def text_or_stdin(text: str | None) -> str | None:
    return stdin_text() if text == "-" else text


def file_text(path: Path) -> str:
    return read_text(path, LONGEST_TASK_BYTES)
