"""Reading a batch from a table, as spreadsheets save it and as people type it."""

import csv
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from dispatcher.config.parsed import Allowance
from dispatcher.config.userfiles import suggestion
from dispatcher.spawn.request import SpawnRequest
from runner.errors import BadInput

SEPARATORS = ",;\t|"
MAX_TITLE_ROWS = 20
MAX_COLUMNS = 16_384
MAX_ROWS = 1_100_000  # A sheet may be saved with all of its empty rows.
MAX_ROW_LENGTH = 6_000_000
LISTS = ("env", "services", "allow", "attach", "include", "protect", "label", "closes", "after")
_FIELDS = {name.replace("_", ""): name for name in SpawnRequest.model_fields} | {"service": "services"}
_LINE = re.compile(r"[^\r\n]*+[\r\n]|[^\r\n]++")
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*+[\r\n]', re.IGNORECASE)
_ONE_COLUMN = "\0"  # No text holds it.


class _Row(NamedTuple):
    line: int
    cells: list[str]
    text: str
    end: int  # In the file's text.


class _Header(NamedTuple):
    row: _Row
    separator: str


def is_table(text: str) -> bool:
    """Return whether text of unknown format starts with the names of columns."""
    first = re.split(r"[\r\n]", text[:1000].lstrip(), maxsplit=1)[0]
    is_header = _names_tasks(re.split(f"[{SEPARATORS}]", first)) and not re.search(r"^[-#]|[\[{:]", first)
    return bool(is_header or _SEP_LINE.match(text))


def table_items(text: str, path: Path, allowance: Allowance) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield the line and the fields of each row below the header. An empty cell gives no field."""
    header = _header(text, path)
    titles = header.row.cells[:MAX_COLUMNS]
    names = [_field(title) for title in titles]
    _check_columns(names, f"{path}, line {header.row.line}")
    separator = header.separator if len(names) > 1 else _ONE_COLUMN
    is_spaced = any(title.startswith(" ") for title in titles)
    first_line = header.row.line + len(_LINE.findall(header.row.text))
    for row in _rows(text, header.row.end, first_line, separator, path, is_spaced=is_spaced):
        source = f"{path}, line {row.line}"
        is_empty = not row.text.strip(",;\t \r\n`")  # Or the end of a Markdown fence.
        if is_empty or row.text.strip() == header.row.text.strip():
            continue
        if separator == _ONE_COLUMN and _is_wide_header(row.text):
            raise BadInput(f"{source} names columns, and so does line {header.row.line}. Delete one of them.")
        if not is_spaced:
            _check_task_is_whole(row, names, separator, source)
        yield row.line, _fields(row, names, source, allowance)


def _is_wide_header(line: str) -> bool:
    titles = re.split(f"[{SEPARATORS}]", line[:1000])
    return _names_tasks(titles) and sum(_field(title) in SpawnRequest.model_fields for title in titles) > 1


def _field(title: str) -> str:
    """Return the field that a column's title names, in any letter case and with any spaces or dashes."""
    return _FIELDS.get(re.sub(r"[\s_\"-]", "", title.lower()), title.strip())


def _header(text: str, path: Path) -> _Header:
    """Find the row that names the columns, and what separates them. Whatever is above it is a title."""
    stated = _SEP_LINE.match(text)
    found: list[_Header] = []
    for separator in stated[1] if stated else SEPARATORS:
        with suppress(BadInput):  # The quotes make sense only with the right separator.
            rows = islice(_rows(text, 0, 1, separator, path), MAX_TITLE_ROWS)
            found += islice((_Header(row, separator) for row in rows if _names_tasks(row.cells)), 1)
    if not found:
        raise BadInput(f"{path} has no column `task`. Name the columns in its first row, such as `task,kind`.")
    return min(found, key=lambda header: (header.row.line, -len(header.row.cells)))


def _names_tasks(titles: list[str]) -> bool:
    return any(_field(title) in ("task", "task_file") for title in titles[:MAX_COLUMNS])


def _rows(text: str, start: int, line: int, separator: str, path: Path, *, is_spaced: bool = False) -> Iterator[_Row]:
    """Yield the rows from this place on that have something in a cell."""
    taken: list[str] = []
    end = start

    def lines() -> Iterator[str]:
        length = 0
        for number, match in enumerate(_LINE.finditer(text, start)):
            length = len(match[0]) + (length if taken else 0)
            if number > MAX_ROWS or length > MAX_ROW_LENGTH:
                raise BadInput(f"{path}, line {line}: the table or this row is too long. Split it.")
            taken.append(match[0])
            yield match[0]

    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_LENGTH))
    try:
        for cells in csv.reader(lines(), delimiter=separator, strict=True, skipinitialspace=is_spaced):
            written = "".join(taken)
            end += len(written)
            if "".join(cells).strip():
                yield _Row(line, cells, written, end)
            line += len(taken)
            taken.clear()
    except (csv.Error, ValueError) as error:
        raise BadInput(
            f"{path}, line {line}: a cell starts with a quote, and does not end with one. "
            'Put the whole cell in quotes, and write each quote inside it as "".'
        ) from error


def _check_columns(names: list[str], source: str) -> None:
    seen = set()
    for name in filter(None, names):
        if name not in SpawnRequest.model_fields:
            raise BadInput(
                f"{source}: unknown column `{name[:80]}`{suggestion(name, SpawnRequest.model_fields)}. "
                "Name it after an option of `spawn`, or delete it."
            )
        if name in seen and name not in LISTS:
            raise BadInput(f"{source}: there are two columns `{name}`. Keep one.")
        seen.add(name)


def _check_task_is_whole(row: _Row, names: list[str], separator: str, source: str) -> None:
    """Refuse `Fix a, then b` without quotes, whose second half would pass for the next column's value."""
    for name, cell, following in zip(names, row.cells, row.cells[1:], strict=False):
        runs_on = cell.strip() and following.startswith(" ") and following.strip()
        if name in ("task", "title", "verify", "setup") and runs_on and f"{cell}{separator}{following}" in row.text:
            raise BadInput(
                f"{source}: the `{name}` may go on after its {separator!r}. Put it in quotes, or remove the space."
            )


def _fields(row: _Row, names: list[str], source: str, allowance: Allowance) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for column, cell in enumerate(map(str.strip, row.cells)):
        if not cell:
            continue
        name = names[column] if column < len(names) else ""
        if not name:
            raise BadInput(
                f"{source}: {cell[:40]!r} is in column {column + 1}, which has no name. "
                "If it is part of the cell before it, put that whole text in quotes. Else name or delete the column."
            )
        if name in LISTS:
            allowance.spend(sum(map(cell.count, ",;\n")), 0, 0)
            fields.setdefault(name, []).extend(_values(name, cell, source))
        elif name in ("verify", "setup") and cell in ("TRUE", "FALSE"):  # No shell knows these.
            raise BadInput(f"{source}: `{name}` cannot be true or false. Give a command, or `none`.")
        else:
            fields[name] = cell
    if len(fields) > 1 and fields.get("task", "").lower().rstrip(":") in ("total", "grand total", "sum"):
        raise BadInput(f"{source} is a row of totals, and would start a job. Delete it.")
    return fields


def _values(name: str, cell: str, source: str) -> list[str]:
    """Split a list: a JSON list, or a value on each line, or with commas or semicolons where no value holds one."""
    if re.match(r'\[\s*["\]]', cell):
        with suppress(ValueError, RecursionError):
            values = json.loads(cell)
            if all(isinstance(value, str) and not re.search("[\ud800-\udfff]", value) for value in values):
                return list(values)
    if name == "env" and re.search(r"[,;] *+[A-Z_][A-Z0-9_]*+=| [A-Z_][A-Z0-9_]*+=", cell):
        raise BadInput(f'{source}: `env` may hold one variable or several. Write it like ["A=1", "B=2"].')
    may_hold_commas = name in ("env", "services") or "{" in cell
    return [value.strip() for value in re.split("\n" if may_hold_commas else "[\n,;]", cell) if value.strip()]
