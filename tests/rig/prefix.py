"""How much of a request a provider's prompt cache could serve from the one before it."""

import json
import os

from tests.rig.model import Request

OPENING = ("tools", "system", "instructions", "systemInstruction")


def shared_prefix(earlier: Request, later: Request) -> float:
    """The part of the later request, in the order in which a cache reads it, that is the start of the earlier one."""
    texts = [_as_read(earlier), _as_read(later)]
    return len(os.path.commonprefix(texts)) / len(texts[1])  # noqa: RUF071


def _as_read(request: Request) -> str:
    return json.dumps(_unmarked([*map(request.body.get, OPENING), *request.messages]))


def _unmarked(value):
    """Cache marks move from request to request. Only a marked text must be spelled as a block."""
    match value:
        case [{"type": "text", "text": str(text), **rest}] if rest.keys() <= {"cache_control"}:
            return text
        case list(items):
            return [_unmarked(item) for item in items]
        case dict(fields):
            return {name: _unmarked(item) for name, item in fields.items() if name != "cache_control"}
    return value
