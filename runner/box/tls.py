"""Both ends of a connection whose TLS the proxy ends."""

import secrets
import socket
import ssl
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, lru_cache

from runner.box.authority import Authority
from runner.box.settings.tools import read_settings
from runner.box.trust import SYSTEM_INDEX, indexed_roots, roots

REQUEST_CHUNK = 1 << 16
RESPONSE_CHUNK = 1 << 19
_MAX_HOSTS = 256


class Contexts:
    def __init__(self, authority: Authority, environ: Mapping[str, str]) -> None:
        self._authority = authority
        self._environ = environ
        self.as_server = lru_cache(_MAX_HOSTS)(self._as_server)

    @cached_property
    def as_client(self) -> ssl.SSLContext:
        # Not the default context: its strict checks refuse many a company's CA that git and curl accept.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.set_alpn_protocols(["http/1.1"])
        if indexed := indexed_roots():  # These are parsed only when needed, which saves the first request 30 ms.
            context.load_verify_locations(capath=SYSTEM_INDEX)
        for root in set(roots(self._environ, read_settings(self._environ))).difference(indexed):
            with suppress(ssl.SSLError, ValueError):  # One damaged certificate does not void the others.
                context.load_verify_locations(cadata=root.decode())
        return context

    @cached_property
    def as_trusting_client(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        context.set_alpn_protocols(["http/1.1"])
        return context

    def _as_server(self, host: str) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        password = secrets.token_hex().encode()
        with tempfile.NamedTemporaryFile() as file:  # `ssl` takes a key only from a file.
            file.write(self._authority.issue(host, password))
            file.flush()
            context.load_cert_chain(file.name, password=password)
        return context


class Tls:
    """TLS over a blocking socket. An `SSLSocket` would make three system calls for every 16 KB of a download."""

    def __init__(
        self, connection: socket.socket, context: ssl.SSLContext, server_name: str | None = None, received: bytes = b""
    ) -> None:
        """Shake hands: as the client of this server, or else as a server."""
        self._connection = connection
        self._buffer = memoryview(bytearray(RESPONSE_CHUNK if server_name else REQUEST_CHUNK))
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._incoming.write(received)
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_name is None, server_name)
        while True:
            try:
                self._tls.do_handshake()
                break
            except ssl.SSLWantReadError:
                self._exchange()
        self._flush()

    def recv_into(self, buffer: memoryview) -> int:
        """Wait for data, and take as much as has arrived and fits. Return how much that is: 0 at the end."""
        filled = 0
        while filled < len(buffer):
            try:
                count: int = self._tls.read(len(buffer) - filled, buffer[filled:])  # type: ignore[assignment]
            except ssl.SSLWantReadError:
                if filled:
                    break
                self._exchange()
                continue
            except (ssl.SSLEOFError, ssl.SSLZeroReturnError):  # Many servers hang up without a goodbye.
                break
            if not count:
                break
            filled += count
        return filled

    def sendall(self, data: bytes | memoryview) -> None:
        self._tls.write(data)
        self._flush()

    def say_goodbye(self) -> None:
        with suppress(ssl.SSLError):  # It would wait for the other side's.
            self._tls.unwrap()
        self._flush()

    def _exchange(self) -> None:
        self._flush()
        if count := self._connection.recv_into(self._buffer):
            self._incoming.write(self._buffer[:count])
        else:
            self._incoming.write_eof()

    def _flush(self) -> None:
        if self._outgoing.pending:
            self._connection.sendall(self._outgoing.read())
