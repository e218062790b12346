"""Reading Markdown that may start with YAML between two `---` lines."""

import re
from pathlib import Path
from typing import Any

from dispatcher.config.userfiles import fields_of, parse_yaml
from runner.errors import BadInput

OPENING = re.compile(r"\s*---[ \t]*\n")
CLOSING = re.compile(r"^---[ \t]*$", re.MULTILINE)


def parse_frontmatter(text: str, source: str | Path) -> tuple[dict[str, Any], str]:
    """Return the fields, spelled as `fields_of` spells them, and the body without the blank lines around it."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    if not (opening := OPENING.match(text)):
        return {}, text.strip()
    line = opening[0].count("\n")
    if not (closing := CLOSING.search(text, opening.end())):
        raise BadInput(f"{source}, line {line}: the frontmatter is never closed. End it with a line of `---`.")
    data = parse_yaml(text[opening.end() : closing.start()], source, line + 1)
    return fields_of(data or {}, f"{source}, line {line + 1}: the frontmatter"), text[closing.end() :].strip()
