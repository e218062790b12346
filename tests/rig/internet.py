"""A loopback HTTPS proxy that is itself every site behind it: an index for pip, npm's registry and a git server."""

import gzip
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from runner.box.authority import Authority
from runner.box.tls import Contexts
from tests.rig.github.repo import GIT, GIT_ENV
from tests.rig.server import Handler, LoopbackServer

MEGABYTE = b"0123456789" * 100_000
GIT_PATH = re.compile(r"/[^/]+/[^/]+/(info/refs|git-upload-pack|git-receive-pack)")


@dataclass
class Request:
    method: str
    host: str
    target: str
    headers: dict[str, str]
    body: bytes


class Internet:
    """It takes whatever it is sent, so only the box's proxy can be what refuses.

    `pages` maps a URL with no scheme to its body. Repos are served from `folder`/OWNER/NAME, and `/mb/N` is N MB.
    Any other page is `{}`, or a 404 once `has_gaps` is set. It also answers plain HTTP at `url`.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.pages: dict[str, bytes] = {}
        self.has_gaps = False
        self.requests: list[Request] = []
        self.tunnels: list[str] = []
        authority = Authority()
        self.contexts = Contexts(authority, {})
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "ca.pem").write_bytes(authority.certificate)

    def __enter__(self):
        self._server = LoopbackServer(type("Site", (_Site,), {"internet": self}))
        self.url = self._server.url
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.stop()

    def env(self) -> dict[str, str]:
        """The variables of a runner that reaches it and trusts it."""
        return {"HTTPS_PROXY": self._server.url, "SSL_CERT_FILE": str(self.folder / "ca.pem")}

    def writes(self) -> list[str]:
        return [
            f"{each.method} {each.host}{each.target}" for each in self.requests if each.method not in ("GET", "HEAD")
        ]


class _Site(Handler):
    internet: Internet

    def do_CONNECT(self) -> None:
        self.internet.tunnels.append(self.path)
        self.send_response(200)
        self.end_headers()
        as_server = self.internet.contexts.as_server
        context = as_server(self.path.rpartition(":")[0])
        context.sni_callback = lambda tls, name, _: name and setattr(tls, "context", as_server(name))
        self.close_connection = True
        try:
            with context.wrap_socket(self.connection.dup(), server_side=True) as inner:
                type(self)(inner, self.client_address, self.server)
        except OSError:  # The client does not trust it, or has gone.
            return

    def answer(self) -> None:
        request = Request(self.command, self.headers["Host"], self.path, dict(self.headers), self._body())
        self.internet.requests.append(request)
        path = unquote(urlsplit(self.path).path)
        if GIT_PATH.fullmatch(path):
            self._git(request)
        elif path.startswith("/mb/"):
            self._send([MEGABYTE] * int(path.removeprefix("/mb/")))
        elif path == "/unmeasured":
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nto the end")
            self.close_connection = True
        elif path == "/cut":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n")
            self.close_connection = True
        elif self.internet.has_gaps and request.host + path not in self.internet.pages:
            self._send([], status=404)
        else:
            page = self.internet.pages.get(request.host + path, b"{}")
            self._send([page], "text/html" if page.startswith(b"<") else "application/json")

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer

    def _body(self) -> bytes:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while "Transfer-Encoding" in self.headers:
            size = int(self.rfile.readline(), 16)
            body += self.rfile.read(size + 2)[:size]
            if not size:
                break
        return gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body

    def _git(self, request: Request) -> None:
        url = urlsplit(request.target)
        env = GIT_ENV | {"GIT_PROJECT_ROOT": str(self.internet.folder), "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "me"}
        env |= {"REQUEST_METHOD": request.method, "PATH_INFO": url.path, "QUERY_STRING": url.query}
        env |= {
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "GIT_PROTOCOL": self.headers["Git-Protocol"] or "",
        }
        done = subprocess.run([GIT, "http-backend"], input=request.body, env=env, capture_output=True)
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        self._send([body], re.search(r"Content-Type: (\S+)", head.decode())[1])

    def _send(self, pieces: list[bytes], content_type: str = "application/octet-stream", status: int = 200) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(sum(map(len, pieces))))
        self.end_headers()
        for piece in pieces if self.command != "HEAD" else ():
            self.wfile.write(piece)
