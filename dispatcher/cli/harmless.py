"""Making an agent's or a stranger's text harmless, wherever it is printed: a pipe may end at a terminal too.

The log of a workflow takes a line that starts with `::`, or that holds `##[`, for a command.
"""

import os
import re
from collections.abc import Iterable, Iterator

from runner.pages.markdown import printable

_COMMAND_LINE = re.compile(r"^(?=(?:[^\S\n]|\ufeff)*::)", re.MULTILINE)
_INLINE_COMMAND = "##["
_UNFINISHED = re.compile(r"(\r|\x1b(\[[0-9;?]*)?)?\Z")
_LONGEST_SEQUENCE = 64


def in_workflow() -> bool:
    return "GITHUB_ACTIONS" in os.environ


def harmless(text: str) -> str:
    """Return text that neither a terminal nor a workflow takes for a command. Tabs and CRLF stay."""
    text = "\r\n".join(map(printable, text.split("\r\n")))
    return _COMMAND_LINE.sub("> ", text).replace(_INLINE_COMMAND, "# #[") if in_workflow() else text


def harmless_pieces(pieces: Iterable[str]) -> Iterator[str]:
    """Do that to a text that arrives in pieces. An end whose meaning the next piece could change waits for it."""
    waiting = ""
    for piece in pieces:
        text = waiting + piece
        if in_workflow():
            end = text.rfind("\n") + 1
        else:
            end = next(_UNFINISHED.finditer(text, max(0, len(text) - _LONGEST_SEQUENCE))).start()
        waiting = text[end:]
        yield harmless(text[:end])
    yield harmless(waiting)


def harmless_json(text: str) -> str:
    """Return JSON with the same values. It has its control characters escaped, and starts no line with a colon."""
    return text.replace(_INLINE_COMMAND, "#\\u0023[") if in_workflow() else text


def harmless_patch(patch: bytes) -> bytes:
    """Return a patch that applies as before. If need be, lines around it, which git skips, turn commands off."""
    if not in_workflow():
        return patch
    lines = patch.decode(errors="replace").replace("\r", "\n")
    if not (_INLINE_COMMAND in lines or _COMMAND_LINE.search(lines)):
        return patch
    token = os.urandom(16).hex().encode()
    return b"::stop-commands::%b\n%b::%b::\n" % (token, patch, token)
