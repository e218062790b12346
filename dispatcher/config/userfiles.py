"""Reading the files that people write, with errors that name the file, the line and the cause."""

import difflib
import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from dispatcher.config.parsed import Allowance
from dispatcher.config.parsed import Located as Located
from runner.errors import BadInput

MB = 1_000_000
MAX_KEY_SHOWN = 80
MAX_HALF_SHOWN = 200
MAX_PROBLEMS = 50
STREAMS = ("/dev/", "/proc/")

M = TypeVar("M", bound=BaseModel)


def decode(data: bytes, source: str | Path) -> str:
    """Decode a file as if it had been saved without a byte order mark and with plain newlines."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        form = "CSV UTF-8" if str(source).lower().endswith(".csv") else "UTF-8"
        raise BadInput(f"{source} is not UTF-8 text. Save it as {form}.")
    return text.replace("\r\n", "\n")


def read_bytes(path: Path, limit: int) -> bytes:
    """Read a file of up to `limit` bytes.

    A pipe or a device is read only under a name such as /dev/stdin. A cloned project can link any of its files to one.
    """
    try:
        is_special = path.exists() and not (path.is_file() or path.is_dir() or path.samefile(os.devnull))
        if is_special and not os.path.abspath(path).startswith(STREAMS):
            raise BadInput(f"{path} is a pipe or a device. Make it a plain file, or give a pipe as /dev/stdin.")
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except (OSError, ValueError) as error:
        raise BadInput(f"Cannot read {path}: {getattr(error, 'strerror', error)}. Check the path.") from error
    if len(data) > limit:
        raise BadInput(f"{path} is over the limit of {limit // MB} MB. Shorten it or split it.")
    return data


def read_text(path: Path, limit: int = MB) -> str:
    return decode(read_bytes(path, limit), path)


def parse_yaml(text: str, source: str | Path, first_line: int = 1) -> Any:
    from dispatcher.config.yaml_reader import read_document

    return read_document(text, Allowance(source), first_line)


def read_yaml(path: Path, limit: int = MB) -> Any:
    return parse_yaml(read_text(path, limit), path)


def fields_of(data: Any, source: str | Path) -> dict[str, Any]:
    """Return a mapping's entries, with `Max-Turns` read as `max_turns` and an empty value as not given."""
    if not isinstance(data, Mapping):
        raise BadInput(f"{source} must hold `name: value` pairs.")
    fields = {str(key).strip().lower().replace("-", "_"): value for key, value in data.items()}
    if len(fields) < len(data):
        raise BadInput(f"{source} gives a field twice, in different spellings. Keep one.")
    return {name: value for name, value in fields.items() if value is not None}


def validate(model: type[M], fields: Mapping[str, Any], source: str | Path | None) -> M:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        text = problems_in(error, model.model_fields)
        raise BadInput(f"{source}: {text}." if source else f"{text}.") from error
    except (OverflowError, RecursionError) as error:  # Pydantic lets these through, as from a regular expression.
        raise BadInput(f"{source or 'The input'} has a value that is too large or too deep. Simplify it.") from error


def problems_in(error: ValidationError, known: Collection[str]) -> str:
    """Return what is wrong, field by field. An unknown field is compared with the `known` ones."""
    problems = []
    for item in error.errors(include_url=False, include_context=False)[:MAX_PROBLEMS]:
        # A union's alternatives show up in the location under their type's name.
        parts = [str(part)[:MAX_KEY_SHOWN] for part in item["loc"]]
        key = [parts.pop()] if item["type"] == "extra_forbidden" else []
        field = ".".join([part for part in parts if part.replace("_", "a").isalnum()] + key)
        if key:
            problems.append(f"unknown field `{field}`{suggestion(field, known)}")
        else:
            cause = _shortened(item["msg"].removeprefix("Value error, "))
            start = cause[:2].lower() if cause[:2].istitle() else cause[:2]
            problems.append(f"`{field}`: {start}{cause[2:]}" if field else cause)
    return "; ".join(list(dict.fromkeys(problems))[:8])


def _shortened(cause: str) -> str:
    """Leave out the middle of a long value. The next step is at the end."""
    return cause if len(cause) <= 2 * MAX_HALF_SHOWN else f"{cause[:MAX_HALF_SHOWN]} ... {cause[-MAX_HALF_SHOWN:]}"


def suggestion(word: str, known: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(word[:MAX_KEY_SHOWN].lower(), list(known))
    return f" (did you mean {' or '.join(f'`{name}`' for name in nearest)}?)" if nearest else ""
