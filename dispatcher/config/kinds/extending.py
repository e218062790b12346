"""What a kind takes from the one that it extends."""

from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from runner.contract.kind import Kind
from runner.contract.pins import PINS

# These are written for one agent, and would be wrong for another.
PROGRAM = {"agent", "fallback_agents", "binary", "args", "invocation", "install"}
MERGED = ("env", "mcp_servers")


def inherited(parent: Kind, own: Mapping[str, Any]) -> dict[str, Any]:
    """Return a kind's own fields over those of its parent."""
    left_out = set() if _keeps_agent(parent, own) else set(PROGRAM)
    if str(own.get("kind")).casefold() != parent.kind.casefold():
        left_out.add("keywords")  # Two kinds would compete for every task.
    fields = {name: getattr(parent, name) for name in parent.model_fields_set - left_out}
    if isinstance(own.get("env"), Mapping):
        fields["secrets"] = tuple(name for name in parent.secrets if name not in own["env"])
    merged = {name: getattr(parent, name) | own[name] for name in MERGED if isinstance(own.get(name), dict)}
    return {**fields, **own, **merged}


def _keeps_agent(parent: Kind, own: Mapping[str, Any]) -> bool:
    if own.get("invocation") == "openclaw-agent":
        return parent.invocation == "openclaw-agent"
    if not (program := own.get("agent") or own.get("binary")):
        return True
    name = PurePosixPath(str(program)).name
    if name in PINS:
        return name == parent.adapter
    return parent.adapter is None and parent.invocation != "openclaw-agent"
