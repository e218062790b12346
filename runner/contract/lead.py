"""`lead.json`: what a lead may spawn. The dispatcher resolves it, since a runner has no kinds and no settings."""

from typing import Literal

from pydantic import Field

from runner.contract.base import Model
from runner.contract.holds import HoldRules
from runner.contract.hosts import is_address, is_loopback, is_named, parse_rule
from runner.contract.kind import Kind, Policy
from runner.contract.mission import Terms

MEMBER_FILES = "members"  # On the lead's branch, `members/NAME/` holds the skills of that member.

# free: a plain lead, whose children stay inside its own box. Otherwise the owner has named each member.
Role = Literal["free", "team", "mission"]


class Member(Model):
    kind: Kind
    policy: Policy
    team: tuple[str, ...] = Field((), description="Its own members, if it leads a team.")


class LeadConfig(Model):
    role: Role
    members: dict[str, Member] = Field(description="Those of the whole tree, by their names in lower case.")
    offered: tuple[str, ...] = Field(description="The ones that this lead may spawn itself.")
    holds: HoldRules
    mission: Terms | None = None

    def roster(self) -> str:
        """A line for each member on offer, for the lead to choose by."""
        return "\n".join(f"- {name}: {self.members[name].kind.description}".removesuffix(": ") for name in self.offered)


def fits_inside(kind: Kind, lead: Kind) -> bool:
    """Whether a job of this kind can do without any secret or freedom that the lead lacks."""
    unboxed = kind.sandbox == "none" and lead.sandbox != "none"
    return set(kind.secrets) <= set(lead.secrets) and not unboxed and kind.invocation != "openclaw-agent"


def narrowed(policy: Policy, lead: Policy) -> Policy:
    """With only the hosts that both allow."""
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
