"""The four model protocols, as far as the gateway must speak them itself: paths, pings and errors."""

import json
import re
from dataclasses import dataclass
from typing import Any

from runner.contract.kind import Api
from runner.contract.providers import Provider

Json = dict[str, Any]

HOP_HEADERS = ("host", "connection", "keep-alive", "upgrade", "content-length", "content-encoding", "transfer-encoding")
# Only these get the real key. Batches, files and the like would spend money that no reply accounts for.
PATHS: dict[Api, re.Pattern[str]] = {
    "anthropic": re.compile(r"/v1/messages(?P<free>/count_tokens)?"),
    "responses": re.compile(r"/v1/responses(?:/compact|(?P<free>/input_tokens))?"),
    "chat": re.compile(r"/v1/chat/completions"),
    "gemini": re.compile(
        r"/v1(?:beta)?/models/(?P<model>[\w.-]+):(?:generateContent|streamGenerateContent|(?P<free>countTokens))"
    ),
}
# Each is what that protocol's clients skip, and still take for a sign of life. codex does not count a comment.
PINGS: dict[Api, bytes] = {
    "anthropic": b'event: ping\ndata: {"type": "ping"}\n\n',
    "responses": b'event: keepalive\ndata: {"type": "keepalive"}\n\n',
    "chat": b": waiting\n\n",
    "gemini": b"\n\n",
}


@dataclass(frozen=True)
class Route:
    api: Api
    url: str
    free: bool
    model: str | None  # When the path names it.


def route(provider: Provider, path: str) -> Route | None:
    # At OpenRouter pi picks the protocol by the model, and its Anthropic client adds the version once more.
    path = path.replace("/v1/v1/", "/v1/", 1)
    for api in provider.apis:
        if match := PATHS[api].fullmatch(path):
            # By custom an OpenAI base URL holds the version, and the others do not.
            if api in ("chat", "responses"):
                url = provider.base_url + path.removeprefix("/v1")
            else:
                url = re.sub(r"/v1(beta)?$", "", provider.base_url) + path
            return Route(api, url, bool(match.groupdict().get("free")), match.groupdict().get("model"))
    return None


def own_error(status: int, message: str) -> Json:
    """Return an error of the gateway's own, in a shape that the clients of all four protocols can read."""
    return {"type": "invalid_request_error", "code": status, "message": f"branchrun: {message}"}


def error_event(api: Api, error: Json) -> bytes:
    """Return the event that ends a stream with this error."""
    if api == "anthropic":
        return f"event: error\ndata: {json.dumps({'type': 'error', 'error': error})}\n\n".encode()
    if api != "responses":
        return f"data: {json.dumps({'error': error})}\n\n".encode()
    code = error.get("code")
    typed = error | {"code": code if isinstance(code, str) else "invalid_prompt"}
    event = {"type": "response.failed", "sequence_number": 0, "response": {"status": "failed", "error": typed}}
    return f"event: response.failed\ndata: {json.dumps(event)}\n\n".encode()


def at(value: Any, *path: str) -> Any:
    """Return what lies at this path in parsed JSON, or None if it has another shape."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def objects(value: Any) -> list[Json]:
    """Return the objects in a list, or the one object that stands in its place."""
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]


def number(value: Any, *path: str) -> float:
    """Return the number at this path, or 0 for anything that cannot be a count or a price."""
    found = at(value, *path)
    return found if isinstance(found, int | float) and 0 <= found < 1e15 else 0
