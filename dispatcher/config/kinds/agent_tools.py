"""The tools that an agent file names, and which of them a job can have."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dispatcher.config.kinds.manifests import split_list
from runner.agents.tools import SPELLINGS, TOOLS, WITHOUT_EFFECT, tools_of
from runner.contract.kind import Kind
from runner.errors import BadInput

MOST_TOOLS = 1000
KNOWN_TOOLS = (*TOOLS, *SPELLINGS, *WITHOUT_EFFECT)
# Too much lies one letter from `ls`, such as Claude's LSP.
_OFTEN_MISTYPED = [tool for tool in (*TOOLS, *SPELLINGS) if tool != "ls"]


def tool_list(value: Any, field: str, path: Path) -> list[str]:
    """Return the entries of a line, or of a list, whose items may again hold several."""
    if isinstance(value, str):
        entries = split_list(value, spaces=True)
    elif isinstance(value, list):
        entries = [entry for item in value if item is not None for entry in tool_list(item, field, path)]
    else:
        raise BadInput(f"{path}: `{field}` takes the names of tools, such as `Read, Grep`, or `[]` for none.")
    if len(entries) > MOST_TOOLS:
        raise BadInput(f"{path}: `{field}` has more than {MOST_TOOLS:,} entries. Shorten it.")
    return entries


def allowed(entries: Sequence[str], path: Path) -> tuple[str, ...]:
    """Drop the tools that only an extension or an interactive session has. A slip of the pen is an error."""
    for entry in entries:
        _refuse_slip(entry, path, any_letter=False)
    return tuple(filter(_is_known, entries))


def denied(entries: Sequence[str], path: Path) -> tuple[str, ...]:
    """Return the tools to withhold. A miss would widen the agent, so `web_search` withholds WebSearch too."""
    kept: list[str] = []
    for entry in entries:
        joined = re.sub(r"[-_]", "", entry)
        if entry == "*":
            kept += TOOLS
        elif _is_known(entry):
            kept.append(entry)
        elif joined.lower() in KNOWN_TOOLS:
            kept.append(joined)
        else:
            _refuse_slip(entry, path, any_letter=True)
    return tuple(kept)


def require_a_tool(kind: Kind, named: Sequence[str], path: Path) -> None:
    """Refuse an agent that names tools and would have none. It could only make its answer up."""
    from runner.agents.adapters import ADAPTERS

    usable = tools_of(kind).offered & set(ADAPTERS[str(kind.agent)].tools)
    if named and not (usable or kind.mcp_servers):
        listed = ", ".join(f"`{entry[:60]}`" for entry in named[:8])
        raise BadInput(
            f"{path}: all of its tools were dropped, since a job on {kind.agent} has none of these: {listed}. "
            "Add one such as Read or Bash, or write `tools: []` for an agent that needs none. "
            "For the tools of an MCP server, write a manifest with `mcp_servers`."
        )


def dropped(named: Sequence[str]) -> list[str]:
    """Return the tools that `allowed` leaves out."""
    return [entry[:60] for entry in named if not _is_known(entry)]


def name_in(entry: str) -> str:
    return entry.partition("(")[0].strip()


def _is_known(entry: str) -> bool:
    name = name_in(entry).lower()
    return name in KNOWN_TOOLS or name.startswith("mcp__")


def _refuse_slip(entry: str, path: Path, *, any_letter: bool) -> None:
    typed = name_in(entry).lower()
    if _is_known(entry) or len(typed) > 20:
        return
    for tool in _OFTEN_MISTYPED:
        is_jumbled = sorted(typed) == sorted(tool) or typed in _one_letter_short(tool)
        has_stray_mark = typed.strip(";.`'\"[]") == tool
        is_one_off = tool in _one_letter_short(typed) or _one_letter_short(typed) & _one_letter_short(tool)
        if is_jumbled or has_stray_mark or (any_letter and is_one_off):
            raise BadInput(f"{path}: there is no tool `{entry}` (did you mean `{tool}`?). Mend its name.")


def _one_letter_short(word: str) -> set[str]:
    return {word[:index] + word[index + 1 :] for index in range(len(word))}
