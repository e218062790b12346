"""Finding the JSON object that closes an answer."""

import json
import re
from collections import deque
from collections.abc import Iterator
from typing import Any, NoReturn

_MAX_DEPTH = 64  # A record that nests much deeper cannot be read again.
# Read from the end, a string's escaped quote is a quote followed by an odd number of backslashes.
_BACKWARD_TOKEN = re.compile(r'"(?:[^"]++|"\\(?:\\\\)*+(?!\\))*+"|[][{}]')
# How far back a closing object is looked for.
_MAX_LENGTH = 500_000
_MAX_STARTS = 200
_LONGEST_SLOPPY = 5000
_LONGEST_REMARK = 1000  # After an object that only its place shows to be the closing one.

_QUOTE = "[\"'\u201c\u201d\u2018\u2019]"
_REPORT_KEYS = ("status", "summary", "question", "questions", "reason")
_KEY = rf"\\?{_QUOTE}?\b({'|'.join(_REPORT_KEYS)})\\?{_QUOTE}?\s*:"
_LEAD_IN = r"[ \t>*`-]*+(?:json\s?|<\w+>|[\w ]{1,30}:[ *`]*+)?"  # Markup or a label, from the start of the line.
_START = re.compile(rf"^{_LEAD_IN}(?P<own_line>\{{)|\{{(?=\s{{0,40}}{_KEY})", re.IGNORECASE | re.MULTILINE)
_FIELD = re.compile(rf"[{{,\n]\s{{0,40}}{_KEY}", re.IGNORECASE)
_NEXT_FIELD = re.compile(rf",\s*{_QUOTE}\w+{_QUOTE}\s*:")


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
                data: dict[str, Any] = json.loads(text[-token.end() :], parse_constant=_refuse, strict=False)
            except ValueError:
                return None
            return data
    return None


def closing_object(answer: str, *, of_any_shape: bool = False) -> dict[str, Any] | None:
    """Return the object with which a model has closed its answer, though words may follow it and its JSON be faulty.

    An object that the answer only quotes, such as an API's reply, does not count. With `of_any_shape`, the object
    need not be a report of status and summary.
    """
    last = final_object(answer)
    if last is not None and (of_any_shape or _keys(last) >= {"status", "summary"}):
        return last
    text = answer[-_MAX_LENGTH:]
    for data, start, end, has_own_line in list(_objects(text))[::-1]:
        keys, is_near_end = _keys(data), len(text[end:].strip()) <= _LONGEST_REMARK
        if "status" in keys and keys & {"summary", "question", "questions"} and (has_own_line or is_near_end):
            return data
        is_placed_last = (has_own_line and is_near_end) or not text[end:].strip("`* \r\n")
        is_report = "status" in keys and (keys <= {*_REPORT_KEYS} or not _is_introduced(text[:start]))
        if is_placed_last and (of_any_shape or is_report):
            return data
    return last


def _keys(data: dict[str, Any]) -> set[str]:
    return set(map(str.lower, data))


def _is_introduced(before: str) -> bool:
    """Return whether a sentence such as "It now returns:" leads to what follows, which is then a quotation."""
    lead_in = re.sub(r"\s*(`{3,}\w*|`)?\s*$", "", before[-300:]).rpartition("\n")[2]
    return lead_in.endswith(":") and not re.search(r"(?i)\b(status|result|summary|report|json|outcome)\W*$", lead_in)


def _objects(text: str) -> Iterator[tuple[dict[str, Any], int, int, bool]]:
    """Yield each of the last outermost objects, with its start, its end and whether it starts a line."""
    end = 0
    for match in deque(_START.finditer(text), _MAX_STARTS):
        if (start := match.end() - 1) < end:
            continue
        try:
            after = json.JSONDecoder(strict=False).raw_decode(text, start)[1]
            data = final_object(text[start:after])
        except (ValueError, RecursionError):
            data, length = _sloppy(text[start : start + _LONGEST_SLOPPY])
            after = start + length
        if data is not None:
            end = after
            yield data, start, end, bool(match["own_line"])


def _sloppy(text: str) -> tuple[dict[str, Any] | None, int]:
    """Read a report with other quotes or none, a comma too many, quotes in its text or no last brace."""
    paragraph = re.split(r"\n\s*\n|\n```", text)[0]
    body = paragraph.rpartition("}")[0] or paragraph
    _, *parts = _FIELD.split(body)
    values = (_NEXT_FIELD.split(value)[0].strip(" \t\r\n,\\\"'\u201c\u201d\u2018\u2019") for value in parts[1::2])
    data = dict(zip(map(str.lower, parts[::2]), values, strict=True))
    # Code has such objects too, but seldom with a summary, or with only a word for the status and nothing else.
    is_bare = re.fullmatch(rf"\{{\s*{_KEY}[^,:]*,?\s*", body, re.IGNORECASE)
    return (data, len(body) + 1) if "status" in data and (len(data) > 1 or is_bare) else (None, 0)


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")
