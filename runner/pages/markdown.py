"""Markdown in which users' and agents' text stays text.

Backslash escapes do not stop GitHub from turning `@name` or `#1` into a mention or a link. Code does, so all outside
text is shown as code.
"""

import re
import textwrap
from collections.abc import Iterable, Sequence
from functools import partial

_CONTROLS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_WIDTH = 100
JOINER = "\u2060"  # Invisible.


def printable(text: str) -> str:
    """Remove colours, control characters and changes of writing direction."""
    return _CONTROLS.sub("", text)


def plain(text: str) -> str:
    """Make text safe for a title or a commit subject.

    There is no code there to keep a name or a number from becoming a mention.
    """
    active = r"(?i)@(?=\w)|#(?=\d)|GH-(?=\d)|://|\[(?=(skip|no|ci|actions) )"  # The last would turn CI off.
    return re.sub(active, rf"\g<0>{JOINER}", " ".join(printable(text).split()))


def clip(text: str, size: int) -> str:
    """Cut text to at most about this many bytes."""
    start = text[:size].encode(errors="replace")[:size].decode(errors="ignore")
    return start if len(start) == len(text) else start + "…"


def _quotable(text: str) -> tuple[str, int]:
    """Return the text, and its longest run of backticks.

    GitHub ignores delimiters of over 80, so long runs are broken.
    """
    text = re.sub("`{32}(?=`)", rf"\g<0>{JOINER}", printable(text))
    return text, max(map(len, re.findall("`+", text)), default=0)


def code(text: str) -> str:
    """Quote text as code on one line."""
    line, longest = _quotable(text)
    line, ticks = " ".join(line.split()), "`" * (longest + 1)
    if "`" in line or line.endswith("\\"):
        return f"{ticks} {line} {ticks}"
    return f"`{line}`" if line else ""


def block(text: str, language: str = "text") -> str:
    """Quote text of any number of lines as a code block."""
    text, longest = _quotable(text)
    text, fence = text.strip("\n"), "`" * max(3, longest + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def indented(text: str) -> str:
    """Quote text as a code block with no fences. It must follow a paragraph and an empty line."""
    return "\n".join(f"    {line}".rstrip() for line in printable(text).strip("\n").split("\n"))


def prose(text: str) -> str:
    return block(folded_lines(text))


def folded_lines(text: str, longest: int = _WIDTH) -> str:
    """Fold long lines, which GitHub would not do in a block."""
    lines = printable(text).split("\n")
    fold = partial(textwrap.fill, width=_WIDTH, break_long_words=False, break_on_hyphens=False)
    return "\n".join(fold(line) if len(line) > longest else line for line in lines)


def folded(summary: str, content: str) -> str:
    """Hide content until its summary is clicked. The summary is never outside text."""
    return f"<details>\n<summary>{summary}</summary>\n\n{content}\n\n</details>"


def page(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts)) + "\n"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Render a table whose cells are Markdown on one line."""
    lines = [header, ["---"] * len(header), *rows]
    # A bar ends a cell even inside code, unless it is escaped. Backslashes before it would undo the escape.
    return "\n".join("| " + " | ".join(re.sub(r"\\*\|", r"\\|", cell) for cell in line) + " |" for line in lines)
