"""The agent files of pi and Claude Code, read as kinds.

Only their prompt, model and tools are taken. Hooks, MCP servers and the like are not, so a cloned project's agent
file needs trust only where it shadows a narrower kind, or for what it has from the kind that it extends.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from dispatcher.config.frontmatter import parse_frontmatter
from dispatcher.config.kinds.manifests import BUILT_IN, kind_from, read_kind, yaml_files
from dispatcher.config.userfiles import read_text, suggestion
from runner.agents.tools import CHANGING, SPELLINGS, TOOLS, WITHOUT_EFFECT, tools_of
from runner.contract.kind import AgentName, Kind
from runner.errors import BadInput

FOLDERS: dict[str, AgentName] = {".pi/agents": "pi", ".pi/agent/agents": "pi", ".claude/agents": "claude"}
# Their names for a kind's fields, in the spelling of `fields_of`.
FIELDS = {
    "description": "description",
    "model": "model",
    "tools": "tools",
    "disallowedtools": "disallowed_tools",
    "disallowed_tools": "disallowed_tools",
    "thinking": "thinking",
    "thinking_level": "thinking",
    "maxturns": "max_turns",
    "max_turns": "max_turns",
    "keywords": "keywords",
    "extends": "extends",
}
# Both tools take the rest of such a line as it stands, where YAML would stop at `Example: ...` or at `*`.
UNQUOTED = re.compile(r"^(description:[ \t]+)([^\s\"'|>].*)$(?!\n+[ \t]+\S)|^(tools:[ \t]*)(\*)", re.I | re.M)
KNOWN_TOOLS = (*TOOLS, *SPELLINGS, *WITHOUT_EFFECT)


def agent_files(root: Path) -> Iterator[tuple[Path, AgentName]]:
    """Yield the agent files under a project or a user's home, each with the agent that its folder names."""
    for folder, agent in FOLDERS.items():
        for path in sorted((root / folder).rglob("*.[mM][dD]")):
            if not path.name.lower().startswith((".", "readme.")):
                yield path, agent


def files_named(stem: str, roots: Iterable[Path]) -> list[Path]:
    """Return the YAML files of this name, such as `teams`, that lie beside agent files under these roots."""
    folders = (root / folder for root in roots for folder in FOLDERS)
    return [path for folder in folders for path in yaml_files(folder) if path.stem.lower() == stem]


def agent_of(path: Path) -> AgentName | None:
    """Return the agent that would run a file that was named by its path, or None for a manifest."""
    if path.suffix.lower() != ".md":
        return None
    return "pi" if ".pi" in path.absolute().parts else "claude"


def agent_fields(path: Path, agent: AgentName) -> dict[str, Any]:
    """Return what an agent file says, in a kind's words."""
    fields, body = parse_frontmatter(_with_quotes(read_text(path)), path)
    if "name" not in fields:
        raise BadInput(f"{path}: `name` is missing. Start the file with the lines `---`, `name: {path.stem}`, `---`.")
    own: dict[str, Any] = {FIELDS[name]: value for name, value in fields.items() if name in FIELDS}
    if str(own.get("model")).strip().lower() == "inherit":
        del own["model"]
    if str(own.get("tools")).strip() == "*":
        own["tools"] = None
    if body:
        own["system_prompt"] = body
    return own | {"kind": "-".join(str(fields["name"]).split()), "agent": agent}


def agent_kind(fields: Mapping[str, Any], path: Path, parent: Kind | None) -> Kind:
    """Build an agent file's kind. One that extends none has the rest from the built-in kind of its agent."""
    usual = parent or read_kind(BUILT_IN / f"{fields['agent']}.yaml").model_copy(update={"description": ""})
    kind = kind_from(fields, path, usual)
    kind = kind.model_copy(
        update={
            "tools": kind.tools and _on_offer(kind.tools, path),
            "disallowed_tools": _on_offer(kind.disallowed_tools, path),
        }
    )
    # No agent has both the code and the open network. One that only reads is taken for a researcher.
    only_reads_web = kind.tools and "webfetch" in tools_of(kind).whole and not tools_of(kind).offered & CHANGING
    if only_reads_web and not parent:
        return kind.model_copy(update={"network_policy_preset": "research", "uses_repo": False})
    return kind


def _with_quotes(text: str) -> str:
    head, rule, body = text.lstrip().partition("\n---")
    head = text[: len(text) - len(text.lstrip())] + head
    head = UNQUOTED.sub(lambda m: (m[1] or m[3]) + json.dumps((m[2] or m[4]).strip(), ensure_ascii=False), head)
    return head + rule + body


def _on_offer(entries: tuple[str, ...], path: Path) -> tuple[str, ...]:
    """Drop the tools that only an extension or an interactive session has. A slip of the pen is an error."""
    kept = []
    for entry in entries:
        name = entry.partition("(")[0].strip().lower()
        if name in KNOWN_TOOLS or name.startswith("mcp__"):
            kept.append(entry)
        elif hint := suggestion(name, [tool for tool in KNOWN_TOOLS if _is_a_slip(name, tool)]):
            raise BadInput(f"{path}: there is no tool `{entry}`{hint}. Mend its name.")
    return tuple(kept)


def _is_a_slip(typed: str, tool: str) -> bool:
    return abs(len(typed) - len(tool)) <= 1 and len(set(typed) ^ set(tool)) <= 1
