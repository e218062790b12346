"""The policy presets within reach, nearest first. One that cannot be read stops only the kinds that use it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from dispatcher.config import trust
from dispatcher.config.kinds.kind_files import Origin
from dispatcher.config.kinds.manifests import BUILT_IN_POLICIES, NO_PRESET, read_policy, yaml_files
from dispatcher.config.userfiles import MB, suggestion
from runner.contract.policy import Policy
from runner.errors import BadInput

# The orchestrator that these names come from finds a preset by the name of its file.
_OTHER_TOOLS_NAME = re.compile(r"subagent-\w+|pi-agent")
# What a file that cannot be read still shows of its names. A `name` under `network_policies` is not the preset's.
_GROUPS = re.compile(r"^network[_-]policies\b.*(?:\n(?![a-z]).*)*", re.MULTILINE)
_NAME = re.compile(r"""\bname["']?[ \t:=]+["']?([\w.-]+)""")
_ALIASES = re.compile(r"""\baliases["']?[ \t]*:(.*(?:\n[ \t-].*)*)""")


@dataclass(frozen=True)
class PresetFile:
    path: Path
    origin: Origin

    @cached_property
    def content(self) -> Policy | BadInput:
        try:
            return read_policy(self.path)
        except BadInput as error:
            return error

    @cached_property
    def names(self) -> list[str]:
        """All that a kind may call it. A broken file keeps its names, so that no other preset stands in for it."""
        found = self.content
        if isinstance(found, BadInput):
            return list(dict.fromkeys([*_names_in_text(self.path), self.path.stem.casefold()]))
        by_file = [self.path.stem] if _OTHER_TOOLS_NAME.fullmatch(self.path.stem) else []
        return list(dict.fromkeys(name.casefold() for name in (found.name, *found.aliases, *by_file)))


def _names_in_text(path: Path) -> list[str]:
    data = b""
    if path.is_file():  # A link may lead to a pipe or a device.
        with suppress(OSError), path.open("rb") as file:
            data = file.read(MB)
    text = _GROUPS.sub("", data.replace(b"\0", b"").decode(errors="ignore").casefold())
    return _NAME.findall(text) + re.findall(r"\w[\w.-]*", " ".join(_ALIASES.findall(text)))


class Presets:
    def __init__(self, folders: Sequence[tuple[Path, Origin]]) -> None:
        self._folders = folders
        self._found: dict[str, Policy] = {}

    @cached_property
    def files(self) -> list[PresetFile]:
        return [
            PresetFile(path, origin) for folder, origin in self._folders for path in yaml_files(folder / "policies")
        ]

    @property
    def problems(self) -> list[str]:
        """Why each of those that cannot be read cannot."""
        return [str(file.content) for file in self.files if isinstance(file.content, BadInput)]

    def get(self, name: str) -> Policy:
        """Return the nearest preset of this name, and refuse one that is broken or not trusted."""
        if name not in self._found:
            file = self._find(name or NO_PRESET)
            if isinstance(file.content, BadInput):
                raise file.content
            trust.require_trust(file.path, self.risky(file))
            self._found[name] = file.content
        return self._found[name]

    def risky(self, file: PresetFile) -> dict[str, Any]:
        """Return what a project's preset needs trust for."""
        if file.origin != "project" or isinstance(policy := file.content, BadInput):
            return {}
        shadows_users = any(set(file.names) & set(other.names) for other in self.files if other.origin == "user")
        is_own = shadows_users or not _copies_built_in(policy, file.path)
        return policy.model_dump(mode="json", exclude={"description"}) if is_own else {}

    def _find(self, name: str) -> PresetFile:
        if found := next((file for file in self.files if name.casefold() in file.names), None):
            return found
        known = list(dict.fromkeys(each for file in self.files for each in file.names))
        broken = f" Or it is in a file that cannot be read: {self.problems[0]}" if self.problems else ""
        raise BadInput(
            f"There is no policy preset `{name}`{suggestion(name, known)}. The presets are: {', '.join(known)}.{broken}"
        )


def _copies_built_in(policy: Policy, path: Path) -> bool:
    """Return whether a preset is the built-in one of its file's name. A copy may have fewer agents and aliases."""
    if not (BUILT_IN_POLICIES / path.name).exists():
        return False
    original, lists = read_policy(BUILT_IN_POLICIES / path.name), {"binaries", "aliases"}
    adds_none = all(set(getattr(policy, name)) <= set(getattr(original, name)) for name in lists)
    return adds_none and policy.model_dump(exclude=lists) == original.model_dump(exclude=lists)
