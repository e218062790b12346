"""The frontmatter of an agent file, which only looks like YAML.

Descriptions hold colons, quotes and whole dialogues, and spill over many lines. So each field is read by itself, and
no fault in one can hide another.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dispatcher.config.frontmatter import CLOSING, split_frontmatter
from dispatcher.config.userfiles import fields_of, parse_yaml
from runner.errors import BadInput

MOST_LINES = 1000
RESTRICTIONS = ("tools", "disallowed_tools")
SPEAKERS = ("user", "assistant", "context", "commentary", "example", "examples", "http", "https")
_SPELLINGS = {"disallowedtools": "disallowed_tools", "maxturns": "max_turns", "thinking_level": "thinking"}
_KEY = re.compile(r"""["']?([A-Za-z_][\w-]*+)["']?[ \t]*+:""")
_RESTRICTION = re.compile(r"""^[ \t{<:"']*+(tools|(?i:disallowed[-_]?tools))["']?[ \t]*+:""", re.MULTILINE)


@dataclass
class _Entry:
    """One field as it was written, with the lines that continue it."""

    key: str  # Empty for what stands before the first key.
    line: int
    lines: list[str]

    @property
    def name(self) -> str:
        return _name_of(self.key)

    @property
    def text(self) -> str:
        return "\n".join(self.lines).partition(":")[2].strip()

    @property
    def spills(self) -> bool:
        return any(line[:1].strip() not in ("", "#") for line in self.lines[1:])

    def as_yaml(self, path: Path) -> Any:
        first, *rest = self.lines
        if self.key:
            first = f"{self.key}: {first.partition(':')[2].strip()}"
        lines = [first, *(line.expandtabs(2) if line.startswith("\t") else line for line in rest)]
        return parse_yaml("\n".join(lines), path, self.line)


def read_header(text: str, path: Path, wanted: Collection[str]) -> tuple[dict[str, Any], str]:
    """Return the fields, by their names in lower case, and the body. Of a repeated field the last counts, as in claude.

    `wanted` names those that are fields in any letter case. Any other capitalised word is prose.
    """
    header, first_line, body = split_frontmatter(re.sub(r"\r\n?", "\n", text), path)
    if header.count("\n") > MOST_LINES:
        raise BadInput(f"{path}: the frontmatter has more than {MOST_LINES:,} lines. Move its text below the `---`.")
    lead, *entries = _entries(header.split("\n"), first_line, wanted)
    before = fields_of(lead.as_yaml(path) or {}, f"{path}, line {first_line}: the frontmatter")
    fields = {_name_of(key): value for key, value in before.items()}
    prose = []
    # A line of prose may start with `Tools:` or `Model:`, so the proper spelling comes last.
    for entry in sorted(entries, key=lambda entry: entry.key[0].islower()):
        value, is_prose = _value(entry, path)
        if entry.name == "disallowed_tools" and fields.get(entry.name):
            value = [fields[entry.name], value or []]
        fields[entry.name] = value
        prose += [entry] if is_prose else []
    fields = {name: value for name, value in fields.items() if value is not None}
    _refuse_two_lists(entries, path)
    for entry in prose:
        _refuse_hidden_restriction(entry, fields, path)
    if entries and entries[-1].name == "description":
        _refuse_early_end(body, path)
    return fields, body


def _name_of(key: str) -> str:
    name = key.lower().replace("-", "_")
    return _SPELLINGS.get(name, name)


def _entries(lines: list[str], first_line: int, wanted: Collection[str]) -> list[_Entry]:
    entries, in_examples = [_Entry("", first_line - 1, [""])], set(_inside_examples(lines))
    for index, line in enumerate(lines):
        key = match[1] if (match := _KEY.match(line)) else ""
        is_field = _name_of(key) in wanted or (key[:1].islower() and key not in SPEAKERS)
        is_spill = index in in_examples or (entries[-1].name == "description" and not is_field)
        if key and not is_spill:
            entries.append(_Entry(key, first_line + index, [line]))
        else:
            entries[-1].lines.append(line)
    return entries


def _inside_examples(lines: list[str]) -> Iterator[int]:
    """Yield the index of each line that starts between an <example> and its end."""
    opened = None
    for index, line in enumerate(lines):
        for tag in re.findall(r"</?example>", line):
            if tag == "</example>" and opened is not None:
                yield from range(opened + 1, index + 1)
            opened = index if tag == "<example>" else None


def _value(entry: _Entry, path: Path) -> tuple[Any, bool]:
    """Return the field's value, and whether it was taken as it stands because it is no YAML."""
    text = entry.text
    if entry.name == "description" and not text.startswith(('"', "'", "|", ">")):  # YAML would end it at ` #`.
        return "\n".join(map(str.strip, text.split("\n"))), True
    try:
        parsed = entry.as_yaml(path)
    except BadInput:
        is_one_plain_line = "\n" not in text and (text == "*" or text[:1].isalpha())
        if entry.name in RESTRICTIONS and not is_one_plain_line:
            raise
        return text, True
    value, is_prose = next(iter(parsed.values())), len(parsed) > 1
    if entry.name in ("name", "description") and not isinstance(value, str | None):  # Such as 007 or `no`.
        return text, True
    return value, is_prose


def _refuse_two_lists(entries: list[_Entry], path: Path) -> None:
    lists = [entry for entry in entries if entry.key == "tools"]
    has_spill = any(entry.spills for entry in entries if entry.name == "description")
    if has_spill and len({entry.text for entry in lists}) > 1:
        raise BadInput(
            f"{path}, lines {lists[0].line} and {lists[-1].line}: both give `tools`, and one may be part of the "
            "description. Keep one, or indent the description under `description: |`."
        )


def _refuse_hidden_restriction(entry: _Entry, fields: Collection[str], path: Path) -> None:
    for number, line in enumerate(entry.lines[1:], entry.line + 1):
        if (match := _RESTRICTION.match(line)) and _name_of(match[1]) not in fields:
            raise BadInput(
                f"{path}, line {number}: `{match[1]}:` stands inside `{entry.key}`, where it would restrict nothing. "
                "Move it to the top of the frontmatter, with no indentation, or reword the line."
            )


def _refuse_early_end(body: str, path: Path) -> None:
    """Refuse a file in which a rule within the description has ended the frontmatter before a restriction."""
    rest = body[: closing.start()] if (closing := CLOSING.search(body)) else ""
    match = _RESTRICTION.search(rest)
    if match and "```" not in rest:
        raise BadInput(
            f"{path}: a line of `---` ends the frontmatter before `{match[1]}:`, which would then restrict nothing. "
            "Take that line out of the description."
        )
