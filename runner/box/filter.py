"""Passing on those requests of a connection that its route's rules allow. Bodies are streamed, both ways."""

import re
import selectors
import socket
import ssl
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, suppress
from itertools import chain, cycle
from typing import cast

import h11

from runner.box.aliases import hidden, hidden_stream, real_target
from runner.box.judge import is_lfs_batch, objection, objection_to_lfs
from runner.box.replies import refusal, unreachable
from runner.box.routes import Route
from runner.box.tls import REQUEST_CHUNK, RESPONSE_CHUNK, Contexts, Tls

_TLS_HANDSHAKE = b"\x16"
_MAX_HEAD = 1 << 17
_MAX_LFS_BATCH = 1 << 20
_OWN_HEADERS = (b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"expect")
_UPGRADE_HEADERS = (b"upgrade", b"http2-settings")
# A real path could not be found in a reply that is compressed, or that comes in ranges.
_SHAPING_HEADERS = (b"accept-encoding", b"range", b"if-range")
_SHAPE_HEADERS = (b"content-length", b"transfer-encoding", b"accept-ranges")
_WITH_CHECKSUM = rb"[\w./@+!~-]+\.(pom|module|metadata|mod)"
_SNIFFED = 512


class _Peer:
    """One side of the proxy, which speaks HTTP/1.1."""

    def __init__(self, role: type[h11.CLIENT] | type[h11.SERVER], stream: socket.socket | Tls) -> None:
        self.http = h11.Connection(role, _MAX_HEAD)
        self.stream = stream
        self._buffer = memoryview(bytearray(RESPONSE_CHUNK if role is h11.CLIENT else REQUEST_CHUNK))

    def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(bytes(self._buffer[: self.stream.recv_into(self._buffer)]))
        return event

    def body(self) -> Iterator[bytes]:
        while isinstance(event := self.receive(), h11.Data):
            yield event.data

    def measured_body(self, length: int) -> Iterator[bytes]:
        """Yield a response's body past h11, which would copy it three times. A piece is valid for two turns."""
        start = self.http.trailing_data[0][:length]
        yield start
        left = length - len(start)
        buffers = cycle((self._buffer, memoryview(bytearray(min(left, RESPONSE_CHUNK)))))
        while left:
            buffer = next(buffers)
            if not (count := self.stream.recv_into(buffer[:left])):
                raise ConnectionResetError
            left -= count
            yield cast(bytes, buffer[:count])
        if self.http.our_state is h11.DONE:
            self.http = h11.Connection(h11.CLIENT, _MAX_HEAD)

    def send(self, event: h11.Event) -> None:
        if pieces := self.http.send_with_data_passthrough(event):
            self.stream.sendall(pieces[0] if len(pieces) == 1 else b"".join(pieces))

    def send_body(self, body: Iterable[bytes]) -> None:
        for data in filter(len, body):
            self.send(h11.Data(data))
        self.send(h11.EndOfMessage())

    def send_long_body(self, body: Iterable[bytes]) -> None:
        """Send each piece from a second thread, so that it is encrypted while the next is decrypted."""
        with ThreadPoolExecutor(1) as sender:
            sending = None
            for data in filter(len, body):
                if sending:
                    sending.result()
                sending = sender.submit(self.send, h11.Data(data))
            if sending:
                sending.result()
        self.send(h11.EndOfMessage())

    def start_again(self) -> bool:
        """Get ready for another request. Return whether the connection can take one."""
        if self.http.our_state is h11.DONE and self.http.their_state is h11.DONE:
            self.http.start_next_cycle()
        return self.http.our_state is h11.IDLE


class Filter:
    def __init__(
        self,
        route: Route,
        contexts: Contexts,
        connect: Callable[[], AbstractContextManager[socket.socket]],
        on_refusal: Callable[[Route], None],
    ) -> None:
        self._route = route
        self._contexts = contexts
        self._connect = connect
        self._on_refusal = on_refusal
        self._outward: ssl.SSLContext | None = None
        self._open = ExitStack()
        self._kept: tuple[_Peer, socket.socket] | None = None

    def serve(self, connection: socket.socket, received: bytes) -> None:
        """Serve a client, which has sent these bytes already. The server is spoken to with TLS if the client is."""
        received = received or connection.recv(REQUEST_CHUNK)
        if received.startswith(_TLS_HANDSHAKE):
            # Now, while the client is loading its own roots.
            self._outward = self._contexts.as_client if self._route.is_verified else self._contexts.as_trusting_client
            try:
                tls = Tls(connection, self._contexts.as_server(self._route.host), received=received)
            except ssl.SSLError as error:
                if "ALERT" in str(error):  # The client brings its own roots, so only --allow helps it.
                    self._on_refusal(self._route)
                raise
            self._serve(_Peer(h11.SERVER, tls))
            tls.say_goodbye()
        elif received:
            client = _Peer(h11.SERVER, connection)
            client.http.receive_data(received)
            self._serve(client)

    def _serve(self, client: _Peer) -> None:
        with self._open:
            try:
                while isinstance(request := client.receive(), h11.Request):
                    self._answer(client, request)
                    if not client.start_again():
                        return
            except (OSError, h11.ProtocolError) as error:
                if client.http.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
                    raise ConnectionAbortedError from error  # With no goodbye, the client sees that its reply was cut.
                if client.http.their_state is h11.ERROR:
                    self._refuse(client, f"send anything but HTTP/1.1 to {self._route.name}")
                elif not self._kept:  # When a kept connection just closes, a client tries again by itself.
                    _end_with(client, unreachable(error))

    def _answer(self, client: _Peer, request: h11.Request) -> None:
        body: Iterable[bytes] = client.body()
        forbidden = objection(self._route, request)
        if not forbidden and client.http.they_are_waiting_for_100_continue:
            client.send(h11.InformationalResponse(status_code=100, headers=[]))
        if not forbidden and is_lfs_batch(request):
            start = _start_of(body, _MAX_LFS_BATCH)
            forbidden, body = objection_to_lfs(self._route, request, start), chain([start], body)
        if forbidden:
            self._refuse(client, forbidden)
            return

        if self._kept and _is_readable(self._kept[1]):  # An idle server has nothing to say but goodbye.
            self._kept = None
        server, connection = self._kept or self._new_server()
        target, headers = real_target(self._route.aliases, request.target.decode()).encode(), _passed_on(request)
        if is_aliased := target != request.target:
            headers = [*_passed_on(request, *_SHAPING_HEADERS), (b"Accept-Encoding", b"identity")]
        server.send(h11.Request(method=request.method, target=target, headers=headers))
        server.send_body(body)
        while not isinstance(response := server.receive(), h11.Response):
            if not isinstance(response, h11.InformationalResponse):
                raise ConnectionResetError("it hung up")
        if is_aliased:
            self._reply_with_aliases(client, request, response, server.body())
        else:
            client.send(
                h11.Response(status_code=response.status_code, reason=response.reason, headers=_passed_on(response))
            )
            length = _length(request, response)
            send = client.send_long_body if length > 2 * RESPONSE_CHUNK else client.send_body
            send(server.measured_body(length) if length else server.body())
        self._kept = (server, connection) if server.start_again() else None

    def _reply_with_aliases(
        self, client: _Peer, request: h11.Request, response: h11.Response, body: Iterator[bytes]
    ) -> None:
        """Pass on a mirror's reply without its real path. A package's own bytes stay as they are."""
        aliases, given = self._route.aliases, dict(response.headers)
        start = _start_of(body, _SNIFFED)
        is_encoded = given.get(b"content-encoding", b"identity") != b"identity"
        pieces: Iterable[bytes] = chain([start], body)
        dropped: tuple[bytes, ...] = _SHAPE_HEADERS
        if response.status_code >= 300:  # An error may quote the path in any form.
            pieces, dropped = (b"" for _ in body), (*dropped, b"content-encoding")
        elif is_encoded and re.search(rb"json|html|text", given.get(b"content-type", b"")):
            self._kept = None
            raise ConnectionError("the mirror sends only compressed pages, in which its path cannot be hidden")
        elif not start or b"\0" in start[:_SNIFFED] or re.fullmatch(_WITH_CHECKSUM, request.target):
            dropped = (b"accept-ranges",)
        else:
            pieces = hidden_stream(aliases, pieces)
        headers = [(name, hidden(aliases, value)) for name, value in _passed_on(response, *dropped)]
        client.send(h11.Response(status_code=response.status_code, headers=headers))
        client.send_body(pieces)

    def _refuse(self, client: _Peer, action: str) -> None:
        self._on_refusal(self._route)
        _end_with(client, refusal(action, self._route))

    def _new_server(self) -> tuple[_Peer, socket.socket]:
        self._open.close()
        connection = self._open.enter_context(self._connect())
        if self._outward:
            name = self._route.host.removesuffix(".")
            return _Peer(h11.CLIENT, Tls(connection, self._outward, name)), connection
        return _Peer(h11.CLIENT, connection), connection


def _length(request: h11.Request, response: h11.Response) -> int:
    """Return the length of a response's body, or 0 if its head does not tell."""
    headers = dict(response.headers)
    if request.method == b"HEAD" or response.status_code in (204, 304) or b"transfer-encoding" in headers:
        return 0
    return int(headers.get(b"content-length", 0))


def _is_readable(connection: socket.socket) -> bool:
    with selectors.DefaultSelector() as selector:
        selector.register(connection, selectors.EVENT_READ)
        return bool(selector.select(0))


def _passed_on(message: h11.Request | h11.Response, *left_out: bytes) -> list[tuple[bytes, bytes]]:
    dropped = (*_OWN_HEADERS, *_UPGRADE_HEADERS, *left_out)
    return [(name, value) for name, value in message.headers.raw_items() if name.lower() not in dropped]


def _start_of(body: Iterable[bytes], size: int) -> bytes:
    start = bytearray()
    for data in body:
        start += data
        if len(start) >= size:
            break
    return bytes(start)


def _end_with(client: _Peer, reply: bytes) -> None:
    """Send a last reply. A client that is still sending would not read it if the connection closed now."""
    client.stream.sendall(reply)
    with suppress(h11.ProtocolError):
        while client.http.their_state is h11.SEND_BODY:
            client.receive()
