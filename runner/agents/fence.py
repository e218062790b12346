"""Letting the sandbox keep those limits on tools that an agent cannot keep by itself.

Withholding a tool has a purpose: without Edit and Write no file changes, and without Bash nothing reaches the network
or a secret. The sandbox can keep both for an agent that has a shell. It cannot tell one command, file or MCP tool from
another, nor keep an agent from reading.
"""

import re
from dataclasses import dataclass, replace

from runner.agents.adapters import ADAPTERS
from runner.agents.tools import Rule, Tools, tools_of
from runner.contract.kind import Kind
from runner.contract.policy import Policy

_ONLY_READS = re.compile(
    r"(git (diff|log|show|status|blame|grep|ls-files|rev-parse|shortlog)|ls|cat|head|tail|wc|grep|rg)(:\*| .*)?"
)
_FETCHES = re.compile(r"(GET|HEAD|OPTIONS) .*|POST .*/(git-upload-pack|info/lfs/objects/batch)")


@dataclass(frozen=True)
class Fencing:
    """What an agent is given in place of its kind's tools, and what the sandbox takes away for that."""

    added: frozenset[str]
    read_only: bool
    offline: bool

    @property
    def lends_shell(self) -> bool:
        return "bash" in self.added

    def widened(self, tools: Tools) -> Tools:
        return replace(tools, whole=tools.whole | self.added, only=())

    @property
    def limits(self) -> str:
        """What the sandbox does, as the end of a sentence."""
        kept = {"the files read-only": self.read_only, "the network closed": self.offline}
        return " and ".join(limit for limit, is_kept in kept.items() if is_kept)


def fencing_for(kind: Kind, agent: str | None) -> Fencing | None:
    """Return how the sandbox keeps the kind's tools. Return None if the agent does that itself, or nobody can."""
    if not agent or not ADAPTERS[agent].cannot(tools := tools_of(kind)):
        return None
    may_write = "write" in tools.whole
    may_only_edit = "edit" in tools.whole and not may_write
    if "read" not in tools.whole or may_only_edit or not all(map(_only_reads, tools.only)):
        return None
    reads_web = "webfetch" in tools.whole and not may_write
    # Whoever may write a file anew gains nothing by Edit.
    least = {"edit"} if may_write and not tools.only else {"bash"}
    for wanted in (least, {"bash", "edit"}):
        added = frozenset(wanted - tools.whole)
        fencing = Fencing(added, read_only=not may_write, offline="bash" in added and not reads_web)
        if not ADAPTERS[agent].cannot(fencing.widened(tools)):
            return fencing
    return None


def _only_reads(rule: Rule) -> bool:
    return rule.tool == "bash" and bool(_ONLY_READS.fullmatch(rule.pattern))


def is_fenced(kind: Kind) -> bool:
    """Return whether the kind's own agent needs the sandbox to keep it to its tools."""
    fencing = fencing_for(kind, kind.adapter)
    return bool(fencing and fencing.limits)


def beyond_fetching(kind: Kind, policy: Policy) -> str | None:
    """Return why the kind cannot run, if a shell that stands in for WebFetch could write to a host."""
    fencing = fencing_for(kind, kind.adapter)
    if not (fencing and fencing.lends_shell) or fencing.offline:
        return None
    writable = [
        host for each in policy.endpoints if not all(map(_FETCHES.fullmatch, each.allow)) for host in each.hosts
    ]
    if not (hosts := [*policy.hosts, *writable]):
        return None
    return (
        f"Kind {kind.kind} may only fetch pages, but {kind.adapter} needs a shell for that, with which it could also "
        f"write to {hosts[0]}. Use claude, give the kind Bash, or take that host out."
    )


def objection_to(kind: Kind, agent: str) -> str | None:
    """Return what neither the agent nor the sandbox can keep. It ends the sentence "It cannot ..."."""
    objection, fencing = ADAPTERS[agent].cannot(tools_of(kind)), fencing_for(kind, agent)
    if not fencing:
        return objection
    # Servers and services run in the agent's sandbox, and would be held to the same.
    in_the_way = {
        "its `mcp_servers`": kind.mcp_servers,
        "its `services`": kind.services,
        "`sandbox: none`": kind.sandbox == "none",
    }
    if fencing.limits and (found := [name for name, is_set in in_the_way.items() if is_set]):
        return f"{objection}, and with {found[0]} the sandbox cannot do that for it"
    return None
