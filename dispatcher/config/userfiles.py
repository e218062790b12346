"""Reading the files that people write, with errors that name the file, the line and the cause."""

import difflib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel, ValidationError

from runner.contract.spelled import Spelled
from runner.errors import BadInput

if TYPE_CHECKING:
    import yaml

MB = 1_000_000
MAX_DEPTH = 50
MAX_VALUES = 1_000_000
MAX_KEY_SHOWN = 80

M = TypeVar("M", bound=BaseModel)


def decode(data: bytes, source: str | Path) -> str:
    """Decode a file as if it had been saved without a byte order mark and with plain newlines."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise BadInput(f"{source} is not UTF-8 text. Save it as UTF-8.")
    return text.replace("\r\n", "\n")


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except (OSError, ValueError) as error:
        raise BadInput(f"Cannot read {path}: {getattr(error, 'strerror', error)}. Check the path.") from error
    if len(data) > limit:
        raise BadInput(f"{path} is over the limit of {limit // MB} MB. Shorten it or split it.")
    return data


def read_text(path: Path, limit: int = MB) -> str:
    return decode(read_bytes(path, limit), path)


class Located(list[Any]):
    """A YAML list that knows the line on which each item starts."""

    lines: list[int]


def parse_yaml(text: str, source: str | Path, first_line: int = 1) -> Any:
    import yaml

    class Loader(yaml.SafeLoader):
        def construct_located(self, node: yaml.SequenceNode) -> Located:
            items = Located(self.construct_sequence(node, deep=True))
            items.lines = [item.start_mark.line + first_line for item in node.value]
            return items

        def construct_number(self, node: yaml.ScalarNode) -> int | Spelled | str:
            text = node.value
            if re.fullmatch(r"[-+]?(0|[1-9][0-9_]*)", text):
                return int(text.replace("_", ""))
            is_fraction = re.fullmatch(r"[-+]?[0-9_]*\.[0-9_]*([eE][-+]?[0-9]+)?", text)
            return Spelled(float(text.replace("_", "")), text) if is_fraction else str(text)

    Loader.add_constructor("tag:yaml.org,2002:seq", Loader.construct_located)
    Loader.add_constructor("tag:yaml.org,2002:int", Loader.construct_number)
    Loader.add_constructor("tag:yaml.org,2002:float", Loader.construct_number)
    try:
        loader = Loader(text)
        node = loader.get_single_node()
        if node is None:
            return None
        _inspect(node, source, first_line)
        return loader.construct_document(node)
    except yaml.MarkedYAMLError as error:
        line = (error.problem_mark.line if error.problem_mark else 0) + first_line
        raise BadInput(
            f"{source}, line {line}: not valid YAML: {error.problem}. Check quotes and indentation."
        ) from error
    except (yaml.YAMLError, ValueError, KeyError, AttributeError) as error:
        raise BadInput(f"{source} is not valid YAML: {str(error).splitlines()[0]}.") from error
    except RecursionError as error:
        raise BadInput(f"{source} is nested more than {MAX_DEPTH} levels deep. Flatten it.") from error


def _inspect(root: "yaml.Node", source: str | Path, first_line: int) -> None:
    """Refuse a repeated key, of which YAML would silently keep the last, and what aliases would blow up."""
    pending = [(root, 0)]
    for _ in range(MAX_VALUES):
        if not pending:
            return
        node, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise RecursionError
        if node.tag.endswith(":map") and isinstance(node.value, list):
            seen = set()
            for key, value in node.value:
                if str(key.value) in seen:
                    line = key.start_mark.line + first_line
                    raise BadInput(f"{source}, line {line}: `{key.value}` is given twice. Keep one.")
                seen.add(str(key.value))
                if str(key.value).strip().lower() == "env":
                    _keep_as_typed(value)
                pending.append((value, depth + 1))
        elif node.tag.endswith(":seq") and isinstance(node.value, list):
            pending += [(item, depth + 1) for item in node.value]
    raise BadInput(f"{source} holds more than {MAX_VALUES:,} values. Split it.")


def _keep_as_typed(variables: Any) -> None:
    """Make the values of variables text. YAML would read 3.10 as 3.1, and `off` as false."""
    for mapping in variables.value if variables.id == "sequence" else [variables]:
        for key, value in mapping.value if mapping.id == "mapping" else ():
            for node in (key, value):
                if node.id == "scalar" and not (node is value and node.tag.endswith(":null")):
                    node.tag = "tag:yaml.org,2002:str"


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
        problems = []
        for item in error.errors():
            # A union's alternatives show up in the location under their type's name.
            parts = [str(part) for part in item["loc"]]
            key = [parts.pop()[:MAX_KEY_SHOWN]] if item["type"] == "extra_forbidden" else []
            field = ".".join([part for part in parts if part.replace("_", "a").isalnum()] + key)
            if key:
                problems.append(f"unknown field `{field}`{suggestion(field, model.model_fields)}")
            else:
                cause = item["msg"].removeprefix("Value error, ")
                start = cause[:2].lower() if cause[:2].istitle() else cause[:2]
                problems.append(f"`{field}`: {start}{cause[2:]}" if field else cause)
        text = "; ".join(list(dict.fromkeys(problems))[:8])
        raise BadInput(f"{source}: {text}." if source else f"{text}.") from error


def suggestion(word: str, known: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(word.lower(), list(known))
    return f" (did you mean {' or '.join(f'`{name}`' for name in nearest)}?)" if nearest else ""
