"""Requests and replies, as the git side and the REST side both see them."""

import gzip
import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from email.message import Message
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.rig.server import Handler, LoopbackServer

API_PREFIX = "/api/v3"
GRAPHQL_PATH = "/api/graphql"
LOGS_PREFIX = "/job-logs/"
SLOW_READS_A_SECOND = 20


@dataclass
class Request:
    method: str
    path: str
    query: dict[str, str]
    headers: Message = field(repr=False)
    body: bytes = field(repr=False)
    status: int | None = None  # None while it is served, and for good when the connection is dropped.
    caller: str | None = None  # The kind of token that called the API.
    reply_size: int = 0

    @classmethod
    def read(cls, handler: Handler, upload_rate: Callable[[], float | None]) -> "Request":
        """Read a request. A push's rate is asked for again and again, so that a test can change it midway."""
        rate = upload_rate if handler.path.endswith("/git-receive-pack") else lambda: None
        if handler.headers.get("Transfer-Encoding", "").lower() == "chunked":
            body = _read_chunks(handler, rate)
        else:
            body = _read_exactly(handler, int(handler.headers.get("Content-Length", 0)), rate)
        if handler.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        target = urlsplit(handler.path)
        return cls(handler.command, unquote(target.path), dict(parse_qsl(target.query)), handler.headers, body)

    @property
    def credential(self) -> str:
        """The token or JWT of a call to the API."""
        scheme, _, value = self.headers.get("Authorization", "").partition(" ")
        return value if scheme.lower() in ("token", "bearer") else scheme

    @property
    def is_api(self) -> bool:
        return self.kind in ("rest", "graphql")

    @property
    def is_probe(self) -> bool:
        """Before a large push, git posts an empty one to try its credentials."""
        return self.body == b"0000"

    @property
    def kind(self) -> str:
        """`rest`, `graphql`, `log`, `push` (once per push), or `fetch` for all other git traffic."""
        for kind, prefix in {"rest": API_PREFIX, "graphql": GRAPHQL_PATH, "log": LOGS_PREFIX}.items():
            if self.path.startswith(prefix):
                return kind
        return "push" if self.path.endswith("/git-receive-pack") and not self.is_probe else "fetch"


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of_json(cls, status: int, data: object, headers: dict[str, str]) -> "Reply":
        return cls(status, json.dumps(data).encode(), {"Content-Type": "application/json; charset=utf-8", **headers})

    def send(self, handler: Handler) -> None:
        handler.send_response_only(self.status)  # The `Date` is among the headers.
        for name, value in {**self.headers, "Content-Length": len(self.body)}.items():
            handler.send_header(name, str(value))
        handler.end_headers()
        handler.wfile.write(self.body)


class Refusal(Exception):
    """An error reply."""

    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None, **details: object) -> None:
        super().__init__(message)
        self.status, self.message, self.headers, self.details = status, message, headers or {}, details

    def reply_to(self, request: Request) -> Reply:
        if not request.is_api:  # git shows a plain-text body as `remote: ...`.
            return Reply(self.status, f"{self.message}\n".encode(), {"Content-Type": "text/plain", **self.headers})
        data = {"message": self.message, "documentation_url": "https://docs.github.com/rest", **self.details}
        return Reply.of_json(self.status, {**data, "status": str(self.status)}, self.headers)


def not_found() -> Refusal:
    return Refusal(404, "Not Found")


def listen(answer: Callable[[Request], Reply | None], upload_rate: Callable[[], float | None]) -> LoopbackServer:
    """Serve on a new port. An answer of None drops the connection."""

    class GitHubHandler(Handler):
        def do_GET(self) -> None:
            if reply := answer(Request.read(self, upload_rate)):
                reply.send(self)
            else:
                self.close_connection = True

        do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    return LoopbackServer(GitHubHandler)


def _read_chunks(handler: Handler, rate: Callable[[], float | None]) -> bytes:
    chunks = []
    while True:
        line = handler.rfile.readline()
        if not line:
            raise ConnectionResetError
        size = int(line.partition(b";")[0], 16)
        chunks.append(_read_exactly(handler, size + 2, rate)[:-2])
        if not size:
            return b"".join(chunks)


def _read_exactly(handler: Handler, size: int, rate: Callable[[], float | None]) -> bytes:
    data = bytearray()
    while missing := size - len(data):
        if speed := rate():
            missing = min(missing, max(1, int(speed / SLOW_READS_A_SECOND)))
            time.sleep(missing / speed)
        piece = handler.rfile.read(missing)
        if len(piece) < missing:
            raise ConnectionResetError
        data += piece
    return bytes(data)
