"""Telling the agent files of other tools from those of Claude Code and pi.

They look alike, but name tools and restrict them in other words, so reading one as ours would give another agent.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dispatcher.config.kinds.agent_tools import KNOWN_TOOLS, name_in
from runner.contract.kind import AgentName

COPILOT, CURSOR, GEMINI, OPENCODE = "GitHub Copilot", "Cursor", "Gemini CLI", "opencode"
SUFFIXES = {".toml": "Codex", ".mdc": CURSOR}
COPILOT_SUFFIXES = (".agent.md", ".chatmode.md")
_FOLDERS = {
    ".opencode": OPENCODE,
    "opencode": OPENCODE,
    ".gemini": GEMINI,
    ".github": COPILOT,
    ".copilot": COPILOT,
    ".cursor": CURSOR,
    ".codex": "Codex",
    ".factory": "Factory",
    ".kiro": "Kiro",
    ".qwen": "Qwen Code",
}
_SUBFOLDERS = ("agent", "agents", "chatmodes", "droids", "rules")
_TOOLS = {
    GEMINI: re.compile(r"read_file|read_many_files|write_file|run_shell_command|list_directory|google_web_search"),
    COPILOT: re.compile(
        r"codebase|editFiles|githubRepo|runCommands|runTasks|findTestFiles|usages|problems|search|execute|shell"
        r"|(edit|read|search|execute|web|vscode)/\w+"
    ),
}
_SHARED_TOOLS = ("read", "edit", "agent", "glob", "websearch")


def vendor_by_path(path: Path) -> str | None:
    """Return whose file this is by its suffix or its folder."""
    folder = path.absolute().parent
    by_folder = _FOLDERS.get(folder.parent.name) if folder.name in _SUBFOLDERS else None
    is_in_ours = {".claude", ".pi"} & set(folder.parts)
    is_copilots = path.name.lower().endswith(COPILOT_SUFFIXES) and not is_in_ours
    return by_folder or SUFFIXES.get(path.suffix.lower()) or (COPILOT if is_copilots else None)


def vendor_by_fields(fields: Mapping[str, Any], path: Path) -> str | None:
    """Return whose file this is. One that is written for several tools is ours, if no restriction is lost on us."""
    tools, is_nameless = fields.get("tools"), "name" not in fields
    if isinstance(tools, Mapping) or (tools is None and isinstance(fields.get("permission"), Mapping)):
        return OPENCODE
    if tools is None and fields.get("readonly") is True:
        return CURSOR
    if is_nameless and fields.get("mode") in ("subagent", "primary", "all"):
        return OPENCODE
    if is_nameless and fields.keys() & {"alwaysapply", "globs", "is_background"}:
        return CURSOR
    if is_nameless and (fields.keys() & {"handoffs", "target"} or path.name.lower().endswith(COPILOT_SUFFIXES)):
        return COPILOT
    return GEMINI if fields.get("kind") in ("local", "remote") else None


def vendor_by_tools(entries: list[str], agent: AgentName) -> str | None:
    """Return the vendor whose tools these are, unless one of them is spelled as only the file's own agent has it."""
    names = [name_in(entry) for entry in entries]
    shared = _SHARED_TOOLS if agent == "claude" else ()
    if any(name.lower() in KNOWN_TOOLS and name not in shared for name in names):
        return None
    return next((vendor for vendor, pattern in _TOOLS.items() if any(map(pattern.fullmatch, names))), None)


def is_copilots_model(model: object) -> bool:
    """Return whether it is written as Copilot's menu shows it, such as `Claude Sonnet 4.5`."""
    return isinstance(model, str) and bool(re.match(r"(Claude|GPT|Gemini)\S* \S", model))


def refusal(path: Path, vendor: str) -> str:
    return (
        f"{path} is in the format of {vendor}, and branchrun reads only the agent files of Claude Code and pi. "
        "Copy its prompt to .claude/agents/NAME.md, below frontmatter with `name` and, say, `tools: Read, Grep`."
    )
