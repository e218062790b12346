"""Reading a batch file: a YAML list, a CSV table, a JSON array or JSON Lines."""

import re
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from dispatcher.config.disk import expand
from dispatcher.config.json_reader import json_array, json_lines
from dispatcher.config.parsed import Allowance, Located
from dispatcher.config.userfiles import MB, decode, fields_of, read_bytes, validate
from dispatcher.spawn.batch_csv import is_table, table_items
from dispatcher.spawn.request import MAX_JOBS, Request, SpawnRequest, as_request
from runner.errors import BadInput

LIMIT = 50 * MB
YAML_LIMIT = 5 * MB  # YAML is some fifty times slower to read.
MAX_VALUES = 2_000_000
YAML_VALUES = 200_000
MAX_LIST = 10_000
JSON_LINES = (".jsonl", ".ndjson")
TABLES = (".csv", ".tsv")
YAML = (".yaml", ".yml")
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # How .xlsx, .ods and .numbers start, and .xls.
SWITCHES = {name for name, field in SpawnRequest.model_fields.items() if field.annotation is bool}


def read_batch(path: Path, defaults: Mapping[str, Any]) -> list[Request]:
    """Return a request for each item. Its own fields win over the defaults, and its paths start at the file."""
    items = list(islice(_items(path), MAX_JOBS + 1))
    if len(items) > MAX_JOBS:
        raise BadInput(f"One spawn takes at most {MAX_JOBS:,} jobs, and {path} has more. Split it.")
    if not items:
        raise BadInput(f"{path} holds no items. Write a YAML list, a CSV table or a JSON array of tasks.")
    return [_request(item, path, f"{path}, line {line}", defaults) for line, item in items]


def _request(item: Any, path: Path, source: str, defaults: Mapping[str, Any]) -> Request:
    fields = _fields(item, source)
    try:
        own = validate(SpawnRequest, fields, source)
    except BadInput as error:
        # YAML reads `- Fix this: the test` as one field and its value.
        if len(fields) == 1 and fields.keys() - SpawnRequest.model_fields and path.suffix.lower() not in JSON_LINES:
            raise BadInput(f"{error} Put a task that holds `: ` in quotes.") from error
        raise
    if own.task_file:
        fields["task_file"] = path.absolute().parent / expand(own.task_file)
    for option in ("attach", "include"):
        if names := getattr(own, option):
            fields[option] = [str(path.absolute().parent / expand(name)) for name in names]
    return as_request(validate(SpawnRequest, {**defaults, **fields}, source)).model_copy(update={"source": source})


def _fields(item: Any, source: str) -> dict[str, Any]:
    if isinstance(item, str):
        return {"task": item}
    if not isinstance(item, Mapping):
        raise BadInput(f"{source} must hold a task or `name: value` pairs. If it is a task, put it in quotes.")
    fields = fields_of(item, source)
    options = [fields, *(value for name, value in fields.items() if name != "task")]
    if any(isinstance(values, list | dict) and len(values) > MAX_LIST for values in options):
        raise BadInput(f"{source} has more than {MAX_LIST:,} fields, or values for one field. Give fewer.")
    if len(item) == 1 and not fields:
        raise BadInput(f"{source}: the task is empty. Put one that ends with `:` in quotes.")
    for name, value in fields.items():  # Else `timeout: yes` would be one second.
        if isinstance(value, bool) and name in SpawnRequest.model_fields.keys() - SWITCHES:
            raise BadInput(f"{source}: `{name}` cannot be true or false. Put it in quotes if it is text.")
    for name in ("id", "name", "group", "after"):  # JSON has `"after": 1` as a number.
        value = fields.get(name)
        if isinstance(value, int | list):
            fields[name] = [str(part) for part in value] if isinstance(value, list) else str(value)
    if "unconfined" in fields:
        raise BadInput(f"{source}: a file cannot set `unconfined`. Give --unconfined on the command line.")
    if not isinstance(fields.get("kind", ""), str):
        raise BadInput(f"{source}: `kind` must be the name of a kind.")
    return fields


def _items(path: Path) -> Iterable[tuple[int, Any]]:
    """Return the line and the content of each item. Little more is parsed than the caller takes."""
    data = read_bytes(path, LIMIT)
    if data.startswith(WORKBOOKS):
        raise BadInput(f"{path} is a workbook. Save the sheet as CSV UTF-8, and give that file.")
    text, suffix = decode(data, path), path.suffix.lower()
    allowance = Allowance(path, MAX_VALUES, LIMIT)
    is_named_json = suffix in (".json", *JSON_LINES)
    is_unnamed = not is_named_json and suffix not in YAML
    if suffix in TABLES or (is_unnamed and is_table(text)):
        return table_items(text, path, allowance)
    if (is_named_json and re.match(r"\s*+\[", text)) or (is_unnamed and re.match(r'\s*+\[[\s{]*+"', text)):
        return json_array(text, allowance)
    if suffix in JSON_LINES or re.match(r'\s*+[{"]', text):
        return json_lines(text, allowance)
    return _yaml_items(text, Allowance(path, YAML_VALUES, LIMIT))


def _yaml_items(text: str, allowance: Allowance) -> Iterable[tuple[int, Any]]:
    from dispatcher.config.yaml_reader import read_items

    if len(text) > YAML_LIMIT:
        raise BadInput(
            f"{allowance.source} is over the limit of {YAML_LIMIT // MB} MB for YAML, and one spawn takes "
            f"at most {MAX_JOBS:,} jobs. Split it, or use JSON Lines."
        )
    items = read_items(text, allowance, MAX_JOBS)
    if not items:
        return []
    if not isinstance(items, Located):
        raise BadInput(
            f"{allowance.source} must be a YAML list, with `- task: ...` for each job, "
            "a CSV table with a column `task`, a JSON array or JSON Lines."
        )
    return zip(items.lines, items, strict=True)
