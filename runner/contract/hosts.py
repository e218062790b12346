"""Which hosts a policy lets through."""

import ipaddress
import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import urlsplit

from runner.contract.providers import PROVIDERS

WEB_PORTS = (80, 443)
# Where models are served: to keys, to codex's login, and inside other tools' sandboxes.
MODEL_HOSTS = (
    *(urlsplit(provider.base_url).netloc for provider in PROVIDERS.values()),
    *("chatgpt.com", "inference-api.nvidia.com", "inference.local"),
)
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
# Azure, where GitHub's runners live, answers a machine's questions about itself at this public address.
_AZURE_PLATFORM = ipaddress.ip_address("168.63.129.16")


class Rule(NamedTuple):
    host: str
    port: int | None


def parse_rule(text: str) -> Rule:
    host, colon, port = text.rpartition(":")
    if colon and port.isdecimal() and (":" not in host or host.endswith("]")):
        return Rule(_plain(host), int(port))
    return Rule(_plain(text), None)


def checked(text: str) -> str:
    """Return the text if it names hosts. Raise ValueError if not."""
    if not re.fullmatch(r"(\*|(\*\.)?[\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?", text, re.ASCII):
        raise ValueError(f"`{text}` is not HOST, HOST:PORT or *.DOMAIN. Leave out any scheme and path")
    return text


def is_named(rules: Iterable[Rule], host: str, port: int) -> bool:
    """Return whether a rule other than `*` allows it."""
    host = _plain(host)
    return any(
        (host.endswith(rule.host[1:]) if rule.host.startswith("*.") else host == rule.host != "*")
        and (port == rule.port or (rule.port is None and port in WEB_PORTS))
        for rule in rules
    )


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        carried = ipaddress.IPv4Address(int(ip) & 0xFFFFFFFF) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour
        if carried:
            return is_public(str(carried))
        if ip.is_site_local or ip.is_reserved:
            return False
    return ip.is_global and not ip.is_multicast and ip != _AZURE_PLATFORM


def is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def is_loopback(host: str) -> bool:
    return host == "localhost" or (is_address(host) and ipaddress.ip_address(host).is_loopback)


def _plain(host: str) -> str:
    return host.lower().strip("[]").removesuffix(".")
