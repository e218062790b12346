"""Judging one request by the rules of its route."""

import json
from urllib.parse import parse_qs

import h11

from runner.box.routes import Route
from runner.contract.access import READING_METHODS, permits
from runner.contract.hosts import WEB_PORTS, parse_rule

_METHOD_OVERRIDES = {b"x-http-method-override", b"x-http-method", b"x-method-override"}
_GIT_REFS = "/info/refs"
_LFS_BATCH = "/info/lfs/objects/batch"
_PUSH = "git-receive-pack"
_SHOWN = 200


def objection(route: Route, request: h11.Request) -> str | None:
    """Return what the job may not do, in words that follow "may not", or None if the request's head is allowed."""
    method, target = request.method.decode(), request.target.decode()
    path, _, query = target.partition("?")
    headers = dict(request.headers)
    sending = f"send {method[:_SHOWN]} {path[:_SHOWN]} to {route.name}"
    if not path.startswith("/") or "#" in target or not permits(route.allow, method, path):
        return sending
    if not _names(route, headers.get(b"host", b"").decode("latin-1")):
        return f"{sending} in another host's name"
    if b"upgrade" in headers and headers[b"upgrade"] != b"h2c":  # That one is a mere offer, and is dropped.
        return f"{sending} with an upgrade, such as to a websocket"
    if headers.keys() & _METHOD_OVERRIDES:
        return f"{sending} in place of another method"
    is_chunked = b"transfer-encoding" in headers
    if is_chunked and b"content-length" in headers:
        return f"{sending} with two lengths"
    if method in READING_METHODS and (is_chunked or int(headers.get(b"content-length", 0))):
        return f"{sending} with a body"
    # Git shows the refusal of this question, but not that of the push which would follow.
    if path.endswith(_GIT_REFS) and _PUSH in parse_qs(query).get("service", ()):
        return _objection_to_push(route, path.removesuffix(_GIT_REFS))
    return None


def is_lfs_batch(request: h11.Request) -> bool:
    """Return whether only the body tells a download from an upload."""
    return request.method == b"POST" and request.target.decode().partition("?")[0].endswith(_LFS_BATCH)


def objection_to_lfs(route: Route, request: h11.Request, body: bytes) -> str | None:
    try:
        is_download = json.loads(body)["operation"] == "download"
    except (ValueError, LookupError, TypeError, RecursionError):
        is_download = False
    return None if is_download else _objection_to_push(route, request.target.decode().partition(_LFS_BATCH)[0])


def _objection_to_push(route: Route, repo: str) -> str | None:
    if permits(route.allow, "POST", f"{repo}/{_PUSH}"):
        return None
    return f"push (POST {repo[:_SHOWN]}/{_PUSH}) to {route.name}"


def _names(route: Route, host_header: str) -> bool:
    host, port = parse_rule(host_header)
    return host == parse_rule(route.name).host and route.port in ([port] if port else WEB_PORTS)
