"""A policy says what a job's box may reach."""

from collections.abc import Collection
from typing import Annotated

from pydantic import AfterValidator, Field

from runner.contract.access import EVERYTHING, READING, common, spelled
from runner.contract.base import Manifest
from runner.contract.hosts import WEB_PORTS, checked, is_address, is_loopback, is_named, parse_rule
from runner.contract.kind import Name


class Endpoint(Manifest):
    """Hosts, and the requests that they may be sent."""

    hosts: tuple[Annotated[str, AfterValidator(checked)], ...] = Field(description="Written like a policy's `hosts`.")
    allow: tuple[Annotated[str, AfterValidator(spelled)], ...] = Field(
        READING, description="METHOD or METHOD PATH. In a path, * is part of one segment and ** is any text."
    )


class Policy(Manifest):
    """One file in `kinds/policies/`. The model is always within reach, through the gateway."""

    name: Name
    description: str = ""
    aliases: tuple[Name, ...] = ()
    hosts: tuple[str, ...] = Field(
        (), description="Plain tunnels: HOST (ports 80 and 443), HOST:PORT, *.DOMAIN, or * for every public address."
    )
    endpoints: tuple[Endpoint, ...] = Field((), description="Hosts with rules. One that is in `hosts` too has none.")
    binaries: tuple[str, ...] = Field((), description="What --binary-override may name.")

    @property
    def ruled_hosts(self) -> list[str]:
        return list(dict.fromkeys(host for endpoint in self.endpoints for host in endpoint.hosts))

    @property
    def is_open(self) -> bool:
        """Whether it reaches every public address, if only to read."""
        return any(parse_rule(host).host == "*" for host in (*self.hosts, *self.ruled_hosts))

    def added_to(self, preset: "Policy") -> list[str]:
        """Return the hosts that --allow has added to the preset."""
        added = [host for host in self.hosts if host not in preset.hosts]
        if self.endpoints:
            return added
        # This one is from before its preset had rules, when the preset's own hosts were tunnels.
        return [host for host in added if not _allows(preset.ruled_hosts, host)]


def narrowed(policy: Policy, lead: Policy) -> Policy:
    """Return the policy with only the hosts and the requests that both allow."""
    our_tunnels, their_tunnels = (
        Endpoint.model_construct(hosts=each.hosts, allow=(EVERYTHING,)) for each in (policy, lead)
    )
    pairs = [(ours, theirs) for ours in policy.endpoints for theirs in (*lead.endpoints, their_tunnels)]
    pairs += [(our_tunnels, theirs) for theirs in lead.endpoints]
    shared = [
        Endpoint.model_construct(hosts=_common_hosts(ours.hosts, theirs.hosts), allow=common(ours.allow, theirs.allow))
        for ours, theirs in pairs
    ]
    endpoints = tuple(dict.fromkeys(endpoint for endpoint in shared if endpoint.hosts and endpoint.allow))
    return policy.model_copy(update={"hosts": _common_hosts(policy.hosts, lead.hosts), "endpoints": endpoints})


def _common_hosts(ours: Collection[str], theirs: Collection[str]) -> tuple[str, ...]:
    hosts = [host for host in ours if _allows(theirs, host)] + [host for host in theirs if _allows(ours, host)]
    return tuple(dict.fromkeys(hosts))


def _allows(hosts: Collection[str], text: str) -> bool:
    if text in hosts:
        return True
    host, port = parse_rule(text)
    if "*" in hosts and port in (None, *WEB_PORTS) and "." in host and not (is_address(host) or is_loopback(host)):
        return True
    rules = [parse_rule(rule) for rule in hosts]
    return all(is_named(rules, host, wanted) for wanted in ([port] if port else WEB_PORTS))
