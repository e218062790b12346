"""Reading an agent's final answer."""

import re
from typing import Any

from runner.contract.kind import Kind
from runner.stop import JobFailure
from runner.work.closing import closing_object, final_object

_MAX_SUMMARY = 500
_MAX_QUESTION = 2000
# Statuses, in lower case and with their words apart.
_FAILED = re.compile(
    r"error|(fail(ed|ure)?|blocked|aborted|stuck|unsuccessful|unable|gave up|(in|un)(complete|finished)|in progress"
    r"|partial(ly)?|(could )?not (done|completed?|finish(ed)?))( .*)?"
)
_UNFINISHED = re.compile(r"partial|(in|un)(complete|finished)|in progress")
_PROGRAM_FAILED = re.compile(r"fail(ed|ure)?|error|blocked")  # It may well print other states, as data.
_INPUT = r"(user |human |more )?(input|info|information|clarification|answer|decision|confirmation)"
_ASKS = re.compile(
    rf"questions?|ask|clarify|(needs?|requires?|awaiting|waiting (for|on)|blocked on) ?({_INPUT}|user)"
    rf"|{_INPUT}( ?(required|needed))|clarification"
)


def data_of(answer: str, kind: Kind) -> dict[str, Any] | None:
    """Return the JSON object that closes the answer. A program must print it exactly, and last."""
    if not _is_a_models(kind):
        return final_object(answer)
    return closing_object(answer, of_any_shape=kind.output_schema is not None)


def summarise(answer: str, data: dict[str, Any] | None) -> str:
    stated = _field(data, "summary")
    paragraph = stated if isinstance(stated, str) and stated.strip() else answer.strip().partition("\n\n")[0]
    return _cut(" ".join(paragraph.split()), _MAX_SUMMARY)


def question_in(answer: str, kind: Kind) -> JobFailure | None:
    """Return the failure of a job whose answer asks for input. Its summary is the question."""
    data = data_of(answer, kind)
    asked = _field(data, "question") or _field(data, "questions")
    if not (_ASKS.fullmatch(_status(data)) or (asked and _status(data).startswith("blocked"))):
        return None
    stated = " ".join(map(str, asked)) if isinstance(asked, list) else str(asked or _field(data, "summary") or "")
    in_prose = [paragraph for paragraph in answer.rpartition("{")[0].split("\n\n") if "?" in paragraph]
    question = stated if asked or "?" in stated or not in_prose else in_prose[-1]
    return JobFailure("question", _cut(" ".join((question or answer).split()), _MAX_QUESTION))


def unfinished(answer: str, kind: Kind) -> JobFailure | None:
    """Return the failure of an agent that has stopped half way, as one is asked to near its cap."""
    data = data_of(answer, kind)
    if not (_is_a_models(kind) and _UNFINISHED.match(_status(data))):
        return None
    said = summarise(answer, data).rstrip(".")
    return JobFailure("agent", f"The agent reports that it did only part of the task: {said}.", resumable=True)


def judge(answer: str, kind: Kind) -> None:
    """Raise JobFailure when the answer says that the task is not done, or is not what the kind asks for."""
    data, schema = data_of(answer, kind), kind.output_schema
    if (_FAILED if _is_a_models(kind) else _PROGRAM_FAILED).fullmatch(_status(data)):
        raise unfinished(answer, kind) or JobFailure(
            "agent", f"The agent reports that it did not succeed: {summarise(answer, data)}"
        )
    if schema is None:
        return
    advice = "The answer is kept in `output`. Make the prompt ask for that shape, or loosen the schema."
    if data is None:
        raise JobFailure("output", f"The kind has an output_schema, but the answer ends in no JSON object. {advice}")
    if mismatch := _mismatch(data, schema):
        raise JobFailure("output", f"The answer does not fit the kind's output_schema: {mismatch}. {advice}")


def _is_a_models(kind: Kind) -> bool:
    return kind.uses_model and not kind.is_script


def _field(data: dict[str, Any] | None, name: str) -> Any:
    return next((value for key, value in (data or {}).items() if key.lower() == name), None)


def _status(data: dict[str, Any] | None) -> str:
    """Return the status as plain words, without a remark such as that in "failed: no network"."""
    status = _field(data, "status")
    first = re.split(r"[:;,(]| - ", status)[0] if isinstance(status, str) else ""
    return " ".join(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", first).lower()))


def _cut(line: str, length: int) -> str:
    return line if len(line) <= length else line[: length - 1] + "…"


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
