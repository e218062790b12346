"""The box's way to the hosts of its policy: an HTTP proxy, and plain ports for servers such as databases."""

import selectors
import socket
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from urllib.parse import unquote, urlsplit

from runner.box.init import relay
from runner.contract.hosts import WEB_PORTS, Rule, is_loopback, is_named, is_public, parse_rule

_MAX_HEAD = 1 << 16
_MAX_REFUSED = 50
_MAX_CONNECTIONS = 256
_CONNECT_SECONDS = 20
_OWN_HEADERS = ("host", "connection", "keep-alive", "proxy-connection", "proxy-authorization")


class _Refused(Exception):
    pass


class Egress:
    def __init__(self, hosts: Iterable[str], environ: Mapping[str, str], refused: list[str]) -> None:
        self.rules = [parse_rule(host) for host in dict.fromkeys(hosts)]
        self._refused = refused
        self._environ = environ
        self._handlers: dict[socket.socket, Callable[[socket.socket], None]] = {}
        self._connections: set[socket.socket] = set()
        self._slots = threading.Semaphore(_MAX_CONNECTIONS)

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
                    with suppress(OSError):
                        arguments = (self._handlers[listener], listener.accept()[0])
                        if self._slots.acquire(blocking=False):
                            threading.Thread(target=self._handle, args=arguments, daemon=True).start()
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
            if connection.family != socket.AF_UNIX:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            yield connection
        finally:
            self._connections.discard(connection)
            connection.close()

    def _pass_on(self, host: str, port: int, client: socket.socket) -> None:
        with self._tracked(socket.create_connection((host, port), _CONNECT_SECONDS)) as server:
            relay(client.fileno(), server.fileno())

    def _proxy(self, client: socket.socket) -> None:
        received = b""
        while b"\r\n\r\n" not in received and len(received) < _MAX_HEAD and (data := client.recv(_MAX_HEAD)):
            received += data
        try:
            head, body = received.split(b"\r\n\r\n", 1)
            host, port, request = _parse(head.decode("latin-1"))
            server = self._connect(host, port, tunnel=not request)
        except ValueError:
            _answer(client, "400 Bad Request", "this proxy takes CONNECT and absolute http:// URLs.")
        except _Refused as refused:
            _answer(client, "403 Forbidden", f"this job may not reach {refused}. Spawn it with --allow {refused}.")
        except OSError as error:
            _answer(client, "502 Bad Gateway", f"the server cannot be reached: {error}")
        else:
            with self._tracked(server):
                if not request:
                    client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
                server.sendall(request + body)
                relay(client.fileno(), server.fileno())

    def _connect(self, host: str, port: int, tunnel: bool) -> socket.socket:
        targets = [host] if is_named(self.rules, host, port) else self._public_addresses(host, port)
        if not targets:
            name = f"[{host}]" if ":" in host else host[:255]
            name = name if port in WEB_PORTS else f"{name}:{port}"
            if name not in self._refused and len(self._refused) < _MAX_REFUSED:
                self._refused.append(name)
            raise _Refused(name)
        proxy = self._outer_proxy(host) if tunnel else None
        dial = partial(_through, proxy) if proxy else partial(socket.create_connection, timeout=_CONNECT_SECONDS)
        for target in targets[:-1]:
            with suppress(OSError):
                return dial((target, port))
        return dial((targets[-1], port))

    def _public_addresses(self, host: str, port: int) -> list[str]:
        """Resolve a host to its public addresses.

        The connection goes to these very addresses, so a second DNS answer cannot point it elsewhere.
        """
        if Rule("*", None) not in self.rules and Rule("*", port) not in self.rules:
            return []
        found = [(entry[0], str(entry[4][0])) for entry in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
        return [address for family, address in found if is_public(address) and not _is_own(family, address)]

    def _outer_proxy(self, host: str) -> str | None:
        proxy = self._environ.get("HTTPS_PROXY") or self._environ.get("https_proxy")
        exceptions = self._environ.get("NO_PROXY") or self._environ.get("no_proxy") or ""
        names = [name.strip().lstrip("*.") for name in exceptions.split(",")]
        direct = exceptions == "*" or is_loopback(host) or any(f".{host}".endswith(f".{name}") for name in names)
        return None if direct else proxy


def _parse(head: str) -> tuple[str, int, bytes]:
    """Return the host, the port and the request to send on, which is empty for a tunnel."""
    line, *headers = head.split("\r\n")
    method, target, version = line.split(" ")
    url = urlsplit(f"//{target}" if method == "CONNECT" else target)
    if not url.hostname or not url.hostname.isprintable() or (method != "CONNECT" and url.scheme != "http"):
        raise ValueError(target)
    if method == "CONNECT":
        return url.hostname, url.port or 443, b""
    lines = [
        f"{method} {url.path or '/'}{'?' if url.query else ''}{url.query} {version}",
        f"Host: {url.netloc.rpartition('@')[2]}",
        "Connection: close",  # The client's next request may be for another host, and must be judged again.
        *(header for header in headers if header.partition(":")[0].strip().lower() not in _OWN_HEADERS),
    ]
    return url.hostname, url.port or 80, "\r\n".join([*lines, "", ""]).encode("latin-1")


def _is_own(family: int, address: str) -> bool:
    """Return whether an address is this machine's. A machine can have a public address. Only its own can be bound."""
    with suppress(OSError), socket.socket(family) as probe:
        probe.bind((address, 0))
        return True
    return False


def _through(proxy: str, target: tuple[str, int]) -> socket.socket:
    import base64
    import http.client

    url = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
    login = base64.b64encode(unquote(f"{url.username}:{url.password or ''}").encode()).decode()
    connection = http.client.HTTPConnection(url.hostname or "", url.port, timeout=_CONNECT_SECONDS)
    connection.set_tunnel(*target, headers={"Proxy-Authorization": f"Basic {login}"} if url.username else {})
    connection.connect()
    tunnel: socket.socket = connection.sock
    return tunnel


def _answer(client: socket.socket, status: str, message: str) -> None:
    body = f"branchrun: {message}\n".encode()
    client.sendall(f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n".encode() + body)
