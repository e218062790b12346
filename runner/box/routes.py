"""Deciding whether a box may reach a server and under which rules, and connecting to it."""

import socket
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from urllib.parse import unquote, urlsplit

from runner.box.aliases import Alias, Aliases
from runner.box.settings.base import Mirror, Settings
from runner.box.settings.tools import read_settings
from runner.contract.access import EVERYTHING, READING, common
from runner.contract.hosts import MODEL_HOSTS, WEB_PORTS, Rule, is_loopback, is_named, is_public, parse_rule
from runner.contract.job import Job
from runner.contract.providers import PROVIDERS, resolve

_CONNECT_SECONDS = 20
_HTTPS = 443
_AUDIT = "POST /-/npm/v1/security/"


@dataclass(frozen=True)
class Route:
    host: str
    port: int
    addresses: tuple[str, ...]  # The host itself, or the addresses that were found to be public.
    allow: tuple[str, ...]
    is_verified: bool = True  # False for a mirror whose certificate the user does not check either.
    aliases: tuple[Alias, ...] = field(default=(), repr=False)  # Of the mirrors on this server.

    @property
    def is_tunnel(self) -> bool:
        return EVERYTHING in self.allow and not self.aliases

    @property
    def name(self) -> str:
        """The server, as --allow takes it."""
        if ":" in self.host:
            return f"[{self.host}]:{self.port}"
        return self.host[:255] if self.port in WEB_PORTS else f"{self.host[:255]}:{self.port}"


class Routes:
    def __init__(
        self, job: Job, more_tunnels: Iterable[str], environ: Mapping[str, str], aliases: Aliases | None = None
    ) -> None:
        """Without `aliases`, the box gets the real paths of the mirrors."""
        self._job = job
        self._environ = environ
        self._tunnels = [parse_rule(host) for host in dict.fromkeys([*job.policy.hosts, *more_tunnels])]
        self._endpoints = [([*map(parse_rule, each.hosts)], each.allow) for each in job.policy.endpoints]
        self.hosts = [*self._tunnels, *map(parse_rule, job.policy.ruled_hosts)]
        self.settings: list[Settings] = []  # Those of the user's that apply to this job.
        self._add_mirrors(aliases)

    @property
    def needs_trust(self) -> bool:
        """Whether the box's programs will meet the job's CA, or one that the user's settings name."""
        return bool(self._endpoints or self.aliased) or any(settings.certificates for settings in self.settings)

    @property
    def aliased(self) -> list[Mirror]:
        return [mirror for settings in self.settings for mirror in settings.mirrors if mirror.aliases]

    def find(self, host: str, port: int) -> Route:
        """Return the way to a server. It allows nothing if the policy does not name it."""
        mirrors = [mirror for mirror in self.aliased if is_named([mirror.server], host, port)]
        aliases = tuple(dict.fromkeys(alias for mirror in mirrors for alias in mirror.aliases))
        is_verified = not any(is_named(settings.unverified, host, port) for settings in self.settings)
        return replace(self._by_policy(host, port), is_verified=is_verified, aliases=aliases)

    def _by_policy(self, host: str, port: int) -> Route:
        if is_named(self._tunnels, host, port):
            return Route(host, port, (host,), (EVERYTHING,))
        public = self._public_addresses(host, port)
        if public and _has_star(self._tunnels, port):
            return Route(host, port, public, (EVERYTHING,))
        allow: tuple[str, ...] = ()
        for hosts, rules in self._endpoints:
            if is_named(hosts, host, port) or (public and _has_star(hosts, port)):
                allow += rules
        if is_named(self._models, host, port):  # Only the gateway may ask a model.
            allow = common(allow, READING)
        return Route(host, port, public or (host,), allow)

    def connect(self, route: Route, *, directly: bool = False) -> socket.socket:
        proxy = None if directly else self._outer_proxy(route.host)
        dial = partial(_through, proxy) if proxy else partial(socket.create_connection, timeout=_CONNECT_SECONDS)
        for address in route.addresses[:-1]:
            with suppress(OSError):
                return dial((address, route.port))
        return dial((route.addresses[-1], route.port))

    def _add_mirrors(self, aliases: Aliases | None) -> None:
        """Let the job read the user's mirrors of each registry that it may read.

        A `*` does not count: it stands for what is public, and a mirror may hold private code.
        """
        mirrors = []
        for settings in read_settings(self._environ, aliases) if self.hosts else ():
            allow = self._named_rules(settings.registry, _HTTPS)
            if READING[0] in common(allow, READING):
                mirrors += [([mirror.server], _mirror_rules(mirror, allow)) for mirror in settings.mirrors]
                self.settings.append(settings)
            elif any(is_named(self.hosts, host, port or _HTTPS) for (host, port), *_ in settings.mirrors):
                self.settings.append(settings)
        self._endpoints += mirrors
        self.hosts += [server for servers, _ in mirrors for server in servers]

    def _named_rules(self, host: str, port: int) -> list[str]:
        named = [(self._tunnels, (EVERYTHING,)), *self._endpoints]
        return [rule for hosts, rules in named if is_named(hosts, host, port) for rule in rules]

    @cached_property
    def _models(self) -> list[Rule]:
        urls = [urlsplit(resolve(each, self._environ).base_url) for each in (*PROVIDERS, *self._job.kind.providers)]
        return [parse_rule(host) for host in (*MODEL_HOSTS, *(url.netloc.rpartition("@")[2] for url in urls))]

    def _public_addresses(self, host: str, port: int) -> tuple[str, ...]:
        """Resolve a host to its public addresses, if the policy has a `*`.

        The connection goes to these very addresses, so a second DNS answer cannot point it elsewhere.
        """
        if not _has_star(self.hosts, port):
            return ()
        try:
            found = [(entry[0], str(entry[4][0])) for entry in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
        except OSError:
            if is_named(self.hosts, host, port):  # The runner's own proxy may know it.
                return ()
            raise
        return tuple(address for family, address in found if is_public(address) and not _is_own(family, address))

    def _outer_proxy(self, host: str) -> str | None:
        proxy = self._environ.get("HTTPS_PROXY") or self._environ.get("https_proxy")
        exceptions = self._environ.get("NO_PROXY") or self._environ.get("no_proxy") or ""
        names = [name.strip().lstrip("*.") for name in exceptions.split(",")]
        direct = exceptions == "*" or is_loopback(host) or any(f".{host}".endswith(f".{name}") for name in names)
        return None if direct else proxy


def _mirror_rules(mirror: Mirror, of_registry: list[str]) -> tuple[str, ...]:
    """Return the rules for reading a mirror, which includes the POSTs of npm's audit and of `git fetch`."""
    posts = [rule.removeprefix("POST ") for rule in of_registry if rule.startswith(_AUDIT)]
    posts += ["/git-upload-pack"] if mirror.is_git else []
    return (*common(of_registry, READING), *(f"POST {mirror.path}{path}" for path in posts))


def _has_star(hosts: list[Rule], port: int) -> bool:
    return Rule("*", None) in hosts or Rule("*", port) in hosts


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
