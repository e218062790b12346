"""A kind's `tools` and `disallowed_tools`, in words that every adapter understands."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from runner.contract.kind import Kind
from runner.errors import BadInput

TOOLS = ("read", "grep", "find", "ls", "edit", "write", "bash", "webfetch", "websearch", "todowrite")
CHANGING = frozenset({"edit", "write", "bash"})
SPELLINGS = {"glob": "find", "multiedit": "edit", "notebookedit": "edit", "notebookread": "read"}
SHOWN_AS = {"find": "Glob", "ls": "LS", "webfetch": "WebFetch", "websearch": "WebSearch", "todowrite": "TodoWrite"}
# Common in Claude's agent files. Sub-agents and questions are always off; the rest come with `skills` or Bash.
WITHOUT_EFFECT = ("task", "agent", "askuserquestion", "skill", "bashoutput", "killshell", "killbash")


@dataclass(frozen=True)
class Rule:
    """A part of one tool, such as Bash(git diff:*)."""

    tool: str
    pattern: str


@dataclass(frozen=True)
class Tools:
    whole: frozenset[str]  # On offer with no limit but `never`.
    only: tuple[Rule, ...]  # On offer for these uses alone.
    never: tuple[Rule, ...]
    never_mcp: tuple[str, ...]  # mcp__SERVER or mcp__SERVER__TOOL
    restricted: bool

    @property
    def offered(self) -> frozenset[str]:
        return self.whole | {rule.tool for rule in self.only}

    def spelled(self, names: Mapping[str, tuple[str, ...]]) -> list[str]:
        """Return what is on offer, by one agent's names."""
        return list(dict.fromkeys(name for tool in TOOLS if tool in self.offered for name in names.get(tool, ())))


def usual_name(own_name: str, spellings: Iterable[Mapping[str, tuple[str, ...]]]) -> str:
    """Return what a kind would call a tool that some agent has under this name."""
    known = (tool for names in spellings for tool, own in names.items() if own_name in own)
    tool = own_name if own_name in TOOLS else next(known, None)
    return SHOWN_AS.get(tool, tool.capitalize()) if tool else own_name


def tools_of(kind: Kind, open_web: bool = True) -> Tools:
    """Return the tools that a kind offers.

    A search runs at the provider, past the box's policy, so it must be named unless the whole web is open.
    """
    everything = [tool for tool in TOOLS if open_web or tool != "websearch"]
    allowed = _parse(kind, everything if kind.tools is None else list(kind.tools))
    denied = _parse(kind, list(kind.disallowed_tools))
    gone = {rule.tool for rule in denied if not rule.pattern}
    whole = frozenset(rule.tool for rule in allowed if not rule.pattern) - gone
    return Tools(
        whole=whole,
        only=tuple(rule for rule in allowed if rule.tool not in whole | gone),
        never=tuple(rule for rule in denied if rule.pattern),
        never_mcp=tuple(name for name in kind.disallowed_tools if _is_mcp(name)),
        restricted=kind.tools is not None or bool(kind.disallowed_tools),
    )


def _is_mcp(name: str) -> bool:
    return name.lower().startswith("mcp__")


def _parse(kind: Kind, entries: list[str]) -> list[Rule]:
    rules = []
    for entry in entries:
        match = re.fullmatch(r"(\w+)(?:\((.+)\))?", entry.strip())
        name = match[1].lower() if match else ""
        if _is_mcp(entry) or name in WITHOUT_EFFECT:
            continue
        tool = SPELLINGS.get(name, name)
        if not match or tool not in TOOLS:
            raise BadInput(
                f"Kind {kind.kind} names the tool {entry!r}, which branchrun does not know. "
                "Use Read, Grep, Glob, LS, Edit, Write, Bash, Bash(PREFIX:*), WebFetch, WebSearch or TodoWrite."
            )
        rules.append(Rule(tool, "" if match[2] in (None, "*") else match[2]))
    return rules
