"""The part of GitHub's `${{ }}` language that the shipped workflows could need. Anything else raises."""

import json
import re
from collections import deque

EMBEDDED = re.compile(r"\$\{\{(.*?)\}\}", re.DOTALL)
TOKEN = re.compile(r"'(?:[^']|'')*'|[\w.-]+|&&|\|\||[=!]=|\S")
STATUS_CHECK = re.compile(r"\b(always|success|failure|cancelled)\(")
LITERAL = re.compile(r"true|false|null|-?\d+(\.\d+)?")
# From the loosest to the tightest.
OPERATORS = (
    {"||": lambda a, b: a or b},
    {"&&": lambda a, b: a and b},
    {"==": lambda a, b: _folded(a) == _folded(b), "!=": lambda a, b: _folded(a) != _folded(b)},
)
FUNCTIONS = {
    "contains": lambda a, b: _folded(b) in (list(map(_folded, a)) if isinstance(a, list) else _folded(a)),
    "startsWith": lambda a, b: _folded(a).startswith(_folded(b)),
    "endsWith": lambda a, b: _folded(a).endswith(_folded(b)),
    "format": lambda template, *values: template.format(*map(text_of, values)),
    "fromJSON": json.loads,
    "toJSON": json.dumps,
}


def text_of(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


def render(template: object, contexts: dict) -> str:
    """Fill in every `${{ }}`, in one pass."""
    return EMBEDDED.sub(lambda match: text_of(evaluate(match[1], contexts)), text_of(template))


def holds(condition: object, contexts: dict, *, failed: bool = False, cancelled: bool = False) -> bool:
    """Decide an `if:`. One that names no status needs success so far."""
    source = EMBEDDED.sub(r"\1", text_of(condition)) or "true"
    status = {"always": True, "success": not (failed or cancelled), "failure": failed, "cancelled": cancelled}
    if not STATUS_CHECK.search(source):
        source = f"success() && ({source})"
    return bool(evaluate(source, {**contexts, **{name: lambda value=value: value for name, value in status.items()}}))


def evaluate(source: str, contexts: dict) -> object:
    tokens = deque([*TOKEN.findall(source), ""])
    value = _operation(tokens, {**FUNCTIONS, **contexts})
    if tokens[0]:
        raise NotImplementedError(f"cannot read {tokens[0]!r} in the expression {source!r}")
    return value


def _operation(tokens: deque[str], names: dict, level: int = 0) -> object:
    if level == len(OPERATORS):
        return _operand(tokens, names)
    value = _operation(tokens, names, level + 1)
    while tokens[0] in OPERATORS[level]:
        value = OPERATORS[level][tokens.popleft()](value, _operation(tokens, names, level + 1))
    return value


def _operand(tokens: deque[str], names: dict) -> object:
    token = tokens.popleft()
    if token == "!":
        return not _operand(tokens, names)
    if token == "(":
        return _up_to_bracket(tokens, names)[0]
    if token.startswith("'"):
        return token[1:-1].replace("''", "'")
    if LITERAL.fullmatch(token):
        return json.loads(token)
    name, *path = token.split(".")
    if name not in names:
        raise NotImplementedError(f"{name!r} is not known in expressions here")
    value = names[name]
    if tokens[0] == "(":
        tokens.popleft()
        return value(*_up_to_bracket(tokens, names))
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    if tokens[0] == "[":
        _, index, _ = (tokens.popleft() for _ in range(3))
        return dict(enumerate(value)).get(int(index)) if isinstance(value, list) else None
    return value


def _up_to_bracket(tokens: deque[str], names: dict) -> list[object]:
    values = []
    while tokens[0] != ")":
        values.append(_operation(tokens, names))
        if tokens[0] == ",":
            tokens.popleft()
    tokens.popleft()
    return values


def _folded(value: object) -> str:
    return text_of(value).lower()
