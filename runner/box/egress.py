"""The box's way to the hosts of its policy: an HTTP proxy, and plain ports for servers such as databases."""

import selectors
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from runner.box.init import relay, start_thread
from runner.box.replies import bad_request, refusal, unreachable
from runner.box.routes import Route, Routes

if TYPE_CHECKING:
    from runner.box.authority import Authority
    from runner.box.tls import Contexts

_MAX_HEAD = 1 << 16
_MAX_REFUSED = 50
_MAX_CONNECTIONS = 256
_SEND_BUFFER = 1 << 20  # So that the proxy can decrypt the next piece while the box reads the last.
_OWN_HEADERS = ("host", "connection", "keep-alive", "proxy-connection", "proxy-authorization")
_DOWNLOADS = (b"\x16", b"GET ", b"HEAD ", b"POST /-/npm/")  # The first is TLS, and the last an audit.
_ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"


class Egress:
    def __init__(self, routes: Routes, environ: Mapping[str, str], refused: list[str]) -> None:
        self.routes = routes
        self.conversations = 0  # How many tunnels have carried something other than a download.
        self._refused = refused
        self._environ = environ
        self._handlers: dict[socket.socket, Callable[[socket.socket], None]] = {}
        self._connections: set[socket.socket] = set()
        self._slots = threading.Semaphore(_MAX_CONNECTIONS)

    @cached_property
    def authority(self) -> "Authority":
        from runner.box.authority import Authority

        return Authority()

    @cached_property
    def _contexts(self) -> "Contexts":
        from runner.box.tls import Contexts

        return Contexts(self.authority, self._environ)

    def add_proxy(self, listener: socket.socket) -> None:
        self._handlers[listener] = self._proxy

    def add_port(self, listener: socket.socket, host: str, port: int) -> None:
        self._handlers[listener] = partial(self._pass_on, host, port)

    @contextmanager
    def serving(self) -> Iterator[None]:
        alarm, trigger = socket.socketpair()
        thread = threading.Thread(target=self._accept, args=(alarm,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            trigger.close()
            thread.join()
            for connection in list(self._connections):
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)

    def _accept(self, alarm: socket.socket) -> None:
        with alarm, selectors.DefaultSelector() as selector:
            for listener in (alarm, *self._handlers):
                selector.register(listener, selectors.EVENT_READ, listener)
            while alarm not in (ready := [key.data for key, _ in selector.select()]):
                for listener in ready:
                    with suppress(OSError, RuntimeError):
                        arguments = (self._handlers[listener], listener.accept()[0])
                        if self._slots.acquire(blocking=False):
                            start_thread(self._handle, *arguments)
                        else:
                            arguments[1].close()

    def _handle(self, handler: Callable[[socket.socket], None], client: socket.socket) -> None:
        try:
            with suppress(OSError), self._tracked(client):
                handler(client)
        finally:
            self._slots.release()

    @contextmanager
    def _tracked(self, connection: socket.socket) -> Iterator[socket.socket]:
        self._connections.add(connection)
        try:
            connection.settimeout(None)
            if connection.family == socket.AF_UNIX:
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER)
            else:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            yield connection
        finally:
            self._connections.discard(connection)
            connection.close()

    def _pass_on(self, host: str, port: int, client: socket.socket) -> None:
        route = self.routes.find(host, port)
        if route.is_tunnel:
            with self._tracked(self.routes.connect(route, directly=True)) as server:
                self._tunnel(client, server, b"")
        else:
            self._filter(route, client, b"", directly=True)

    def _proxy(self, client: socket.socket) -> None:
        received = b""
        while b"\r\n\r\n" not in received and len(received) < _MAX_HEAD and (data := client.recv(_MAX_HEAD)):
            received += data
        try:
            head, body = received.split(b"\r\n\r\n", 1)
            host, port, request = _parse(head.decode("latin-1"))
            route = self.routes.find(host, port)
            server = self.routes.connect(route, directly=bool(request)) if route.is_tunnel else None
        except ValueError:
            client.sendall(bad_request("this proxy takes CONNECT and absolute http:// URLs."))
            return
        except OSError as error:
            client.sendall(unreachable(error))
            return
        established = b"" if request else _ESTABLISHED
        if server:
            with self._tracked(server):
                client.sendall(established)
                self._tunnel(client, server, request + body)
        elif route.allow:
            client.sendall(established)
            self._filter(route, client, request + body, directly=bool(request))
        else:
            self._note_refusal(route)
            client.sendall(refusal(f"reach {route.name}", route))

    def _tunnel(self, client: socket.socket, server: socket.socket, received: bytes) -> None:
        if not received:
            with selectors.DefaultSelector() as selector:  # Some servers speak first.
                for side in (client, server):
                    selector.register(side, selectors.EVENT_READ)
                if any(key.fileobj is client for key, _ in selector.select()):
                    received = client.recv(_MAX_HEAD)
        if not received.startswith(_DOWNLOADS):
            self.conversations += 1
        server.sendall(received)
        relay(client.fileno(), server.fileno())

    def _filter(self, route: Route, client: socket.socket, received: bytes, directly: bool) -> None:
        from runner.box.filter import Filter

        def connect() -> AbstractContextManager[socket.socket]:
            return self._tracked(self.routes.connect(route, directly=directly))

        Filter(route, self._contexts, connect, self._note_refusal).serve(client, received)

    def _note_refusal(self, route: Route) -> None:
        if route.name not in self._refused and len(self._refused) < _MAX_REFUSED:
            self._refused.append(route.name)


def _parse(head: str) -> tuple[str, int, bytes]:
    """Return the host, the port and the request to send on, which is empty for a tunnel."""
    line, *headers = head.split("\r\n")
    method, target, version = line.split(" ")
    url = urlsplit(f"//{target}" if method == "CONNECT" else target)
    if not url.hostname or not url.hostname.isprintable() or (method != "CONNECT" and url.scheme != "http"):
        raise ValueError(target)
    host = url.hostname.encode("idna").decode()
    if method == "CONNECT":
        return host, url.port or 443, b""
    lines = [
        f"{method} {url.path or '/'}{'?' if url.query else ''}{url.query} {version}",
        f"Host: {url.netloc.rpartition('@')[2]}",
        "Connection: close",  # The client's next request may be for another host, and must be judged again.
        *(header for header in headers if header.partition(":")[0].strip().lower() not in _OWN_HEADERS),
    ]
    return host, url.port or 80, "\r\n".join([*lines, "", ""]).encode("latin-1")
