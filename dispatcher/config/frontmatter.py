"""Reading Markdown that may start with YAML between two `---` lines."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from dispatcher.config.userfiles import fields_of, parse_yaml
from runner.errors import BadInput

OPENING = re.compile(r"\s*---[ \t]*\n")
CLOSING = re.compile(r"^---+[ \t]*$", re.MULTILINE)


class Parts(NamedTuple):
    header: str
    first_line: int  # Of the header.
    body: str  # Without the blank lines around it.


def split_frontmatter(text: str, source: str | Path) -> Parts:
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    if not (opening := OPENING.match(text)):
        return Parts("", 1, text.strip())
    line = opening[0].count("\n")
    if not (closing := CLOSING.search(text, opening.end())):
        raise BadInput(f"{source}, line {line}: the frontmatter is never closed. End it with a line of `---`.")
    return Parts(text[opening.end() : closing.start()], line + 1, text[closing.end() :].strip())


def parse_frontmatter(text: str, source: str | Path) -> tuple[dict[str, Any], str]:
    """Return the fields, spelled as `fields_of` spells them, and the body."""
    header, line, body = split_frontmatter(text, source)
    return fields_of(parse_yaml(header, source, line) or {}, f"{source}, line {line}: the frontmatter"), body
