"""What a job of a kind is able to do."""

import re

from runner.agents.fence import fencing_for
from runner.agents.tools import CHANGING, tools_of
from runner.contract.kind import Kind


def can_change_things(kind: Kind) -> bool:
    """Return whether it may run commands or edit files. What an MCP server does is unknown, so one counts."""
    if kind.adapter is None or kind.mcp_servers or is_lent_a_shell(kind):
        return True
    return bool(tools_of(kind).offered & CHANGING)


def can_run_commands(kind: Kind) -> bool:
    """Return whether it may run a project's programs. Some of git's commands, as a reviewer has, do not count."""
    if kind.adapter is None:
        return True
    tools = tools_of(kind)
    return "bash" in tools.whole or any(r.tool == "bash" and not re.match(r"git\b", r.pattern) for r in tools.only)


def can_edit(kind: Kind) -> bool:
    return can_run_commands(kind) or bool(tools_of(kind).offered & CHANGING - {"bash"})


def is_lent_a_shell(kind: Kind) -> bool:
    """Return whether its agent gets a shell that the kind does not offer, behind the sandbox's fence."""
    fencing = fencing_for(kind, kind.adapter)
    return bool(fencing and fencing.lends_shell)


def reads_prose(kind: Kind) -> bool:
    """Return False for a shell, which would run what is added, and for a program that may take it for data."""
    return kind.invocation == "openclaw-agent" or (kind.uses_model and not kind.is_script)
