"""Reading a batch file: JSON Lines, or a YAML list."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from dispatcher.config.disk import expand
from dispatcher.config.userfiles import MB, Located, fields_of, parse_yaml, read_text, validate
from dispatcher.spawn.request import Request, SpawnRequest, as_request
from runner.contract.spelled import Spelled
from runner.errors import BadInput

LIMIT = 50 * MB
YAML_LIMIT = 5 * MB  # YAML is some fifty times slower to read.
JSON_LINES = (".jsonl", ".ndjson")
SWITCHES = {name for name, field in SpawnRequest.model_fields.items() if field.annotation is bool}


def read_batch(path: Path, defaults: Mapping[str, Any]) -> list[Request]:
    """Return a request for each item. Its own fields win over the defaults, and its paths start at the file."""
    requests = []
    for line, item in _items(path):
        source = f"{path}, line {line}"
        fields: dict[str, Any] = {"task": item} if isinstance(item, str) else fields_of(item, source)
        for name, value in fields.items():  # Else `timeout: yes` would be one second.
            if isinstance(value, bool) and name in SpawnRequest.model_fields.keys() - SWITCHES:
                raise BadInput(f"{source}: `{name}` cannot be true or false. Put it in quotes if it is text.")
        for name in ("id", "name", "group", "after"):  # YAML reads `after: 1` as a number.
            value = fields.get(name)
            if isinstance(value, int | list):
                fields[name] = [str(part) for part in value] if isinstance(value, list) else str(value)
        if "unconfined" in fields:
            raise BadInput(f"{source}: a file cannot set `unconfined`. Give --unconfined on the command line.")
        if not isinstance(fields.get("kind", ""), str):
            raise BadInput(f"{source}: `kind` must be the name of a kind.")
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
        requests.append(
            as_request(validate(SpawnRequest, {**defaults, **fields}, source)).model_copy(update={"source": source})
        )
    if not requests:
        raise BadInput(f"{path} holds no items. Write one task per line as JSON, or a YAML list.")
    return requests


def _items(path: Path) -> Iterator[tuple[int, Any]]:
    text = read_text(path, LIMIT)
    if path.suffix.lower() in JSON_LINES or text.lstrip().startswith(("{", '"')):
        # Not splitlines(), which would also split at characters that JSON allows inside a string.
        for number, line in enumerate(text.split("\n"), 1):
            if line.strip():
                yield number, _json(line, f"{path}, line {number}")
        return
    if len(text) > YAML_LIMIT:
        raise BadInput(f"{path} is over the limit of {YAML_LIMIT // MB} MB for YAML. Use JSON Lines.")
    items = parse_yaml(text, path) or []
    if not isinstance(items, list):
        raise BadInput(f"{path} must be a YAML list, with `- task: ...` for each job, or JSON Lines.")
    yield from zip(items.lines if isinstance(items, Located) else [], items, strict=True)


def _json(line: str, source: str) -> Any:
    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(fields := dict(pairs)) < len(pairs):
            raise BadInput(f"{source}: a field is given twice. Keep one.")
        return fields

    try:
        return json.loads(line, object_pairs_hook=once_each, parse_float=lambda text: Spelled(float(text), text))
    except ValueError as error:
        raise BadInput(
            f"{source}: not valid JSON: {getattr(error, 'msg', error)}. Write each item on one line."
        ) from error
    except RecursionError as error:
        raise BadInput(f"{source}: it is nested too deeply. Flatten it.") from error
