"""The agent files of pi and Claude Code, read as kinds.

Only their prompt, model and tools are taken. Hooks, MCP servers and the like are not, so a cloned project's agent
file needs trust only where it shadows a narrower kind, or for what it has from the kind that it extends.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

from dispatcher.config.kinds import other_vendors
from dispatcher.config.kinds.agent_header import RESTRICTIONS, read_header
from dispatcher.config.kinds.agent_tools import allowed, denied, require_a_tool, tool_list
from dispatcher.config.kinds.manifests import BUILT_IN, kind_from, read_kind, yaml_files
from dispatcher.config.userfiles import read_text
from runner.agents.tools import CHANGING, tools_of
from runner.contract.kind import AgentName, Kind, Thinking
from runner.contract.providers import SIZES
from runner.errors import BadInput

FOLDERS: dict[str, AgentName] = {".pi/agents": "pi", ".pi/agent/agents": "pi", ".claude/agents": "claude"}
FIELDS = ("description", "model", *RESTRICTIONS, "thinking", "max_turns", "keywords", "extends")
LONGEST_NAME = 64


class Unusable(BadInput):
    """An agent file that is refused, though it is known which kind it means to be."""

    def __init__(self, message: str, kind: str) -> None:
        super().__init__(message)
        self.kind = kind


def agent_files(root: Path) -> Iterator[tuple[Path, AgentName]]:
    """Yield the agent files under a project or a user's home, each with the agent that its folder names."""
    for folder, agent in FOLDERS.items():
        for path in [*sorted((root / folder).rglob("*.[mM][dD]")), *foreign_files(root / folder)]:
            if not path.name.lower().startswith((".", "readme.")):
                yield path, agent


def foreign_files(folder: Path) -> list[Path]:
    """Return the files whose suffix is another vendor's, so that they are refused by name and not overlooked."""
    return sorted(path for suffix in other_vendors.SUFFIXES for path in folder.glob(f"*{suffix}"))


def files_named(stem: str, roots: Iterable[Path]) -> list[Path]:
    """Return the YAML files of this name, such as `teams`, that lie beside agent files under these roots."""
    folders = (root / folder for root in roots for folder in FOLDERS)
    return [path for folder in folders for path in yaml_files(folder) if path.stem.lower() == stem]


def agent_of(path: Path) -> AgentName | None:
    """Return the agent that would run a file that was named by its path, or None for a manifest."""
    if path.suffix.lower() != ".md" and not other_vendors.vendor_by_path(path):
        return None
    return "pi" if ".pi" in path.absolute().parts else "claude"


def kind_name(written: str) -> str:
    """Return an agent's name as one word. `C++ expert` and `C# expert` stay apart."""
    spelled = written.replace("+", " plus ").replace("#", " sharp ")
    return "-".join(re.findall(r"[\w.-]+", spelled)).lstrip(".-")[:LONGEST_NAME]


def agent_fields(path: Path, agent: AgentName) -> dict[str, Any]:
    """Return what an agent file says, in a kind's words."""
    text, stem = read_text(path), path.name.partition(".")[0]
    if vendor := other_vendors.vendor_by_path(path):
        raise Unusable(other_vendors.refusal(path, vendor), stem)
    fields, body = read_header(text, path, ("name", *FIELDS))
    name = kind_name(str(fields.get("name", ""))) or kind_name(stem)
    own = {field: fields[field] for field in FIELDS if field in fields}
    if not (vendor := other_vendors.vendor_by_fields(fields, path)):
        own |= {field: tool_list(own[field], field, path) for field in RESTRICTIONS if field in own}
        vendor = other_vendors.vendor_by_tools(own.get("tools", []), agent)
    if vendor:
        raise Unusable(other_vendors.refusal(path, vendor), name)
    if other_vendors.is_copilots_model(model := own.get("model")):
        advice = "Write `sonnet`, or the id that the provider has for it."
        raise Unusable(f"{path}: `model: {model}` is in the format of {other_vendors.COPILOT}. {advice}", name)
    if "name" not in fields:
        raise BadInput(f"{path}: `name` is missing. Start the file with the lines `---`, `name: {path.stem}`, `---`.")
    if "*" in own.get("tools", ()):
        own["tools"] = None
    if own.get("max_turns") == 0:  # For pi's extensions, that is no limit.
        del own["max_turns"]
    if isinstance(own.get("model"), str):
        own = _model_fields(own.pop("model"), agent) | own
    if own.get("thinking") == "max":
        own["thinking"] = "xhigh"
    if body:
        own["system_prompt"] = body
    return own | {"kind": name, "agent": agent}


def _model_fields(written: str, agent: AgentName) -> dict[str, Any]:
    """Return the model without what only its CLI understands: claude's `sonnet[1m]`, or pi's `sonnet:high`."""
    model, fields = written.strip().removesuffix("[1m]"), {}
    before, _, level = model.rpartition(":")
    if agent == "pi" and level in (*get_args(Thinking), "max"):
        model, fields = before, {"thinking": level}
    alias = model.lower().replace("opusplan", "opus")
    if alias in ("", "inherit", "default"):
        return fields
    return fields | {"model": alias if alias in SIZES else model}


def agent_kind(fields: Mapping[str, Any], path: Path, parent: Kind | None) -> Kind:
    """Build an agent file's kind. One that extends none has the rest from the built-in kind of its agent."""
    usual = parent or read_kind(BUILT_IN / f"{fields['agent']}.yaml").model_copy(update={"description": ""})
    kind = kind_from(fields, path, usual)
    tools = kind.tools and allowed(kind.tools, path)
    kind = kind.model_copy(update={"tools": tools, "disallowed_tools": denied(kind.disallowed_tools, path)})
    require_a_tool(kind, fields.get("tools") or (), path)
    # No agent has both the code and the open network. One that only reads is taken for a researcher.
    only_reads_web = kind.tools and "webfetch" in tools_of(kind).whole and not tools_of(kind).offered & CHANGING
    if only_reads_web and not parent:
        return kind.model_copy(update={"network_policy_preset": "research", "uses_repo": False})
    return kind
