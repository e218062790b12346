"""Reading an agent's final answer."""

import json
import re
from typing import Any, NoReturn

from runner.stop import JobFailure

_MAX_SUMMARY = 500
_MAX_DEPTH = 64  # A record that nests much deeper cannot be read again.
_FAILED = ("failed", "failure", "fail", "error", "blocked")
# Read from the end, a string's escaped quote is a quote followed by an odd number of backslashes.
_BACKWARD_TOKEN = re.compile(r'"(?:[^"]++|"\\(?:\\\\)*+(?!\\))*+"|[][{}]')


def final_object(answer: str) -> dict[str, Any] | None:
    """Return the JSON object that the answer ends in, bare or in a fence."""
    text = answer.rstrip().rstrip("`").rstrip()
    if not text.endswith("}"):
        return None
    depth = 0
    for token in _BACKWARD_TOKEN.finditer(text[::-1]):
        depth += (token[0] in "]}") - (token[0] in "[{")
        if depth > _MAX_DEPTH:
            return None
        if depth == 0:
            try:
                data: dict[str, Any] = json.loads(text[-token.end() :], parse_constant=_refuse)
            except ValueError:
                return None
            return data
    return None


def summarise(answer: str, data: dict[str, Any] | None) -> str:
    stated = data.get("summary") if data else None
    paragraph = stated if isinstance(stated, str) and stated.strip() else answer.strip().partition("\n\n")[0]
    line = " ".join(paragraph.split())
    return line if len(line) <= _MAX_SUMMARY else line[: _MAX_SUMMARY - 1] + "…"


def judge(answer: str, schema: dict[str, Any] | None) -> None:
    """Raise JobFailure when the answer says that the task failed, or is not what the kind asks for."""
    data = final_object(answer)
    if data and str(data.get("status")).lower() in _FAILED:
        raise JobFailure("agent", f"The agent reports that it did not succeed: {summarise(answer, data)}")
    if schema is None:
        return
    advice = "The answer is kept in `output`. Make the prompt ask for that shape, or loosen the schema."
    if data is None:
        raise JobFailure("output", f"The kind has an output_schema, but the answer ends in no JSON object. {advice}")
    if mismatch := _mismatch(data, schema):
        raise JobFailure("output", f"The answer does not fit the kind's output_schema: {mismatch}. {advice}")


def _mismatch(data: dict[str, Any], schema: dict[str, Any]) -> str | None:
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.exceptions import best_match
    from jsonschema.validators import validator_for
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    validator = validator_for(schema, Draft202012Validator)
    try:
        validator.check_schema(schema)
        # With a registry of its own, a `$ref` to a URL is an error and not a download.
        error = best_match(validator(schema, registry=Registry()).iter_errors(data))
    except (SchemaError, Unresolvable) as problem:
        return f"the schema itself is unusable ({str(problem).splitlines()[0]})"
    return f"at {error.json_path}, {summarise(error.message, None)}" if error else None


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")
