"""A policy says what a job's box may reach."""

from pydantic import Field

from runner.contract.base import Manifest
from runner.contract.hosts import is_address, is_loopback, is_named, parse_rule
from runner.contract.kind import Name


class Policy(Manifest):
    """One file in `kinds/policies/`. The model is always within reach, through the gateway."""

    name: Name
    description: str = ""
    aliases: tuple[Name, ...] = ()
    hosts: tuple[str, ...] = Field(
        (), description="HOST (ports 80 and 443), HOST:PORT, *.DOMAIN, or * for every public address."
    )
    binaries: tuple[str, ...] = Field((), description="What --binary-override may name.")

    @property
    def is_open(self) -> bool:
        """Whether it reaches every public address."""
        return any(parse_rule(host).host == "*" for host in self.hosts)

    def added_to(self, preset: "Policy") -> list[str]:
        """Return the hosts that --allow has added to the preset."""
        return [host for host in self.hosts if host not in preset.hosts]


def narrowed(policy: Policy, lead: Policy) -> Policy:
    """Return the policy with only the hosts that both allow."""
    hosts = [host for host in policy.hosts if _allows(lead, host)] + [h for h in lead.hosts if _allows(policy, h)]
    return policy.model_copy(update={"hosts": tuple(dict.fromkeys(hosts))})


def _allows(policy: Policy, text: str) -> bool:
    if text in policy.hosts:
        return True
    host, port = parse_rule(text)
    if "*" in policy.hosts and port is None and "." in host and not (is_address(host) or is_loopback(host)):
        return True
    rules = [parse_rule(rule) for rule in policy.hosts]
    return all(is_named(rules, host, wanted) for wanted in ([port] if port else [80, 443]))
