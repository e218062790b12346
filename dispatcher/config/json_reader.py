"""Reading JSON that others wrote: one value, JSON Lines or an array, item by item and within limits."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dispatcher.config.parsed import Allowance
from runner.contract.spelled import Spelled
from runner.errors import BadInput

_SIGN_OR_STRING = re.compile(r'[\[\]{},]|"(?:[^"\\]++|\\.)*+"?')
_LINE = re.compile(r"\S[^\n]*")  # Not splitlines(), which also splits at characters that JSON allows in a string.
_CONTENT = re.compile(r"\S")
_STEPS = {"[": 1, "{": 1, "]": -1, "}": -1}


def parse_json(text: str, source: str | Path, advice: str) -> Any:
    measure(text, Allowance(source))
    return _load(text, source, 1, advice)


def json_lines(text: str, allowance: Allowance) -> Iterator[tuple[int, Any]]:
    """Yield the number and the value of each line that is not empty."""
    line, counted = 1, 0
    for match in _LINE.finditer(text):
        line, counted = line + text.count("\n", counted, match.start()), match.start()
        measure(match[0], allowance)
        yield line, _load(match[0], allowance.source, line, "Write each item on one line, or all in one array.")


def json_array(text: str, allowance: Allowance) -> Iterator[tuple[int, Any]]:
    """Yield the line and the value of each item of text that starts with `[`."""
    start = text.index("[") + 1
    line, counted = 1, 0
    for sign, depth in _signs(text, allowance):
        if not (depth == 0 or (depth == 1 and sign[0] == ",")):
            continue
        if first := _CONTENT.search(text, start, sign.start()):
            line, counted = line + text.count("\n", counted, first.start()), first.start()
            yield line, _load(text[counted : sign.start()], allowance.source, line, "Check its quotes and commas.")
        start = sign.end()
        if depth == 0:
            if sign[0] == "]" and not _CONTENT.search(text, start):
                return
            line += text.count("\n", counted, start)
            raise BadInput(f"{allowance.source}, line {line}: not valid JSON: the array ends early. Write one array.")
    line = text.count("\n", 0, first.start() if (first := _CONTENT.search(text, start)) else start) + 1
    raise BadInput(f"{allowance.source}, line {line}: not valid JSON: the array never ends. Check quotes and brackets.")


def _signs(text: str, allowance: Allowance) -> Iterator[tuple[re.Match[str], int]]:
    """Yield each bracket, comma and string with the depth after it, as far as the limits allow."""
    depth = 0
    for sign in _SIGN_OR_STRING.finditer(text):
        depth += _STEPS.get(text[sign.start()], 0)
        allowance.spend(1, 0, depth)
        yield sign, depth


def measure(text: str, allowance: Allowance) -> None:
    """Refuse JSON that is nested too deeply or holds too many values, without building them."""
    for _ in _signs(text, allowance):
        pass


def _load(text: str, source: str | Path, line: int, advice: str) -> Any:
    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(fields := dict(pairs)) < len(pairs):
            raise BadInput(f"{source}, line {line}: a field is given twice. Keep one.")
        return fields

    try:
        value = json.loads(text, object_pairs_hook=once_each, parse_float=lambda typed: Spelled(float(typed), typed))
        json.dumps(value, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        raise BadInput(f"{source}, line {line + error.lineno - 1}: not valid JSON: {error.msg}. {advice}") from error
    except UnicodeError as error:
        raise BadInput(
            f"{source}, line {line}: a `\\u` escape is half of a character, and no UTF-8 text. Mend it."
        ) from error
    except ValueError as error:
        raise BadInput(f"{source}, line {line}: a number has thousands of digits. Put it in quotes.") from error
    return value
