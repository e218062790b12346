"""GitHub's own description of the routes: where they are, what they take and what they answer."""

import json
import re
from collections.abc import Iterator
from functools import cache, lru_cache

from jsonschema import Draft7Validator, ValidationError, validators

from tests.rig.layout import OPENAPI

BLANKS = {"integer": 0, "number": 0, "boolean": False, "array": [], "object": {}}
BLANK_STRINGS = {"date-time": "2026-01-01T00:00:00Z", "uri": "https://example.invalid/"}


class Operation:
    def __init__(self, description: dict) -> None:
        self.id: str = description["operationId"]
        self.method: str = description["method"]
        self.pattern = re.compile(re.sub(r"\{(\w+)\}", _parameter, description["path"].replace(".", r"\.")))
        self._takes = _json_schema(description.get("requestBody", {}))
        self._answers = {int(status): _json_schema(reply) for status, reply in description["responses"].items()}

    def request_error(self, body: object) -> str | None:
        return _first_error(self._takes, body)

    def reply_error(self, status: int, body: object) -> str | None:
        if status not in self._answers:
            return f"status {status} is not in the description"
        return _first_error(self._answers[status], body)

    def complete(self, status: int, body: object) -> object:
        """Add a blank for each required field that the rig has no opinion on."""
        return _complete(self._answers.get(status, {}), body)


def _parameter(name: re.Match) -> str:
    """The name of a branch may have slashes."""
    return f"(?P<{name[1]}>{'.+' if name[1] in ('base', 'head', 'ref') else '[^/]+'})"


def find_operation(method: str, path: str) -> tuple[Operation, dict[str, str]] | None:
    for operation in _operations():
        if operation.method == method and (match := operation.pattern.fullmatch(path)):
            return operation, match.groupdict()
    return None


@cache
def _description() -> dict:
    return json.loads(OPENAPI.read_text(), object_hook=_spell_out_nullable)


def _spell_out_nullable(node: dict) -> dict:
    """OpenAPI 3.0 has `nullable`, which JSON Schema lacks."""
    return {"if": {"type": "null"}, "else": node} if node.get("nullable") is True else node


@cache
def _operations() -> list[Operation]:
    return [Operation(description) for description in _description()["operations"].values()]


def _resolve(node: dict) -> dict:
    while "$ref" in node:
        section, name = node["$ref"].split("/")[2:]
        node = _description()["components"][section][name]
    return node


def _json_schema(message: dict) -> dict:
    return _resolve(message).get("content", {}).get("application/json", {}).get("schema", {})


def _complete(schema: dict, value: object) -> object:
    if not isinstance(value, dict | list):
        return value
    schema = _resolve(schema)
    schema = schema.get("else", schema)
    if isinstance(value, list):
        return [_complete(schema.get("items", {}), item) for item in value]
    for part in [*schema.get("allOf", []), *schema.get("oneOf", [])[:1], *schema.get("anyOf", [])[:1]]:
        value = _complete(part, value)
    fields = schema.get("properties", {})
    blanks = {name: _blank(fields.get(name, {})) for name in schema.get("required", []) if name not in value}
    return {name: _complete(fields.get(name, {}), item) for name, item in {**value, **blanks}.items()}


def _blank(schema: dict) -> object:
    schema = _resolve(schema)
    if "else" in schema:
        return None
    if "enum" in schema:
        return schema["enum"][0]
    if schema.get("type") == "string":
        return BLANK_STRINGS.get(schema.get("format"), "")
    return BLANKS[schema.get("type", "object")]


def _check_reference(_validator: object, reference: str, value: object, _schema: dict) -> Iterator[ValidationError]:
    if error := _component_error(reference, json.dumps(value)):
        yield ValidationError(error)


@lru_cache(maxsize=4096)
def _component_error(reference: str, text: str) -> str | None:
    """Most of a reply is the same repo, user or run as in the last one, so verdicts are kept."""
    return _first_error(_resolve({"$ref": reference}), json.loads(text))


Validator = validators.extend(Draft7Validator, {"$ref": _check_reference})


def _first_error(schema: dict, value: object) -> str | None:
    error = next(Validator(schema).iter_errors(value), None)
    return error and f"{error.json_path}: {error.message}"
