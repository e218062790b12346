"""What an agent is told about its box, at the end of its prompt."""

import re
from collections.abc import Mapping

from runner.agents.abilities import reads_prose
from runner.agents.fence import Fencing
from runner.box.variables import FOLDER_VARIABLES
from runner.contract.kind import Kind


def with_surroundings(prompt: str, kind: Kind, variables: Mapping[str, str], fencing: Fencing | None) -> str:
    """Add the path of each folder that is named by its variable, which only a shell expands, and any fence."""
    if not reads_prose(kind):
        return prompt
    told = f"{kind.system_prompt or ''} {prompt}"
    named = [name for name in FOLDER_VARIABLES if re.search(rf"\$\{{?{name}\b", told)]
    facts = [f"${name} is the folder {variables[name]}. Outside a shell, use that path." for name in named]
    if fencing and fencing.limits:
        facts.append(f"The sandbox keeps {fencing.limits} on purpose. Do not try to get around that.")
    return "\n".join([prompt.rstrip("\n"), "", *facts, ""]) if facts else prompt
