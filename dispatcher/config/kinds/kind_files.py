"""One file that holds a kind, and the files that it extends."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from dispatcher.config.kinds.agent_files import Unusable, agent_fields, agent_kind, kind_name
from dispatcher.config.kinds.agent_tools import dropped
from dispatcher.config.kinds.manifests import kind_from, manifest_fields
from dispatcher.config.userfiles import suggestion
from runner.agents.tools import tools_of
from runner.contract.kind import AgentName, Kind
from runner.errors import BadInput
from runner.pages.words import some

Origin = Literal["setting", "project", "user", "built-in"]


@dataclass(frozen=True, eq=False)
class KindFile:
    path: Path
    origin: Origin
    agent: AgentName | None  # Set for an agent file.
    within_reach: Sequence["KindFile"] = field(repr=False)  # Nearest first.

    @cached_property
    def _fields(self) -> dict[str, Any] | BadInput:
        try:
            return agent_fields(self.path, self.agent) if self.agent else manifest_fields(self.path)
        except BadInput as error:
            return error

    @cached_property
    def name(self) -> str:
        if self.agent and isinstance(self._fields, Unusable):
            return self._fields.kind.casefold()
        # A built-in kind is named like its file, which saves reading it.
        if self.origin != "built-in" and isinstance(self._fields, dict):
            given = self._fields["kind"]
            if isinstance(given, str) and re.fullmatch(r"[\w.-]+", given):
                return given.casefold()
        return self.path.stem.casefold()

    @cached_property
    def lineage(self) -> list["KindFile"]:
        """This file, the one that it extends, and so on."""
        files = [self]
        while parent := files[-1]._parent():
            if parent in files:
                circle = " extends ".join(file.name for file in (*files, parent))
                raise BadInput(f"{self.path}: `extends` leads in a circle: {circle}. Take it out of one of them.")
            files.append(parent)
        return files

    @cached_property
    def content(self) -> Kind | BadInput:
        """The kind, with all that it inherits."""
        kind = None
        try:
            for file in reversed(self.lineage):
                kind = file._on_top_of(kind)
        except BadInput as error:
            if str(self.path) in str(error):
                return error
            return BadInput(f"{self.path} extends a kind that is broken. {error}")
        assert kind
        return kind

    @property
    def notice(self) -> str | None:
        """What its user should know of an agent file that loads: which of its tools no job has."""
        if not (self.agent and isinstance(self._fields, dict)):
            return None
        lacking = dropped(self._fields.get("tools") or ())
        return f"{self.path} names tools that no job has, so they are left out: {some(lacking)}." if lacking else None

    def _parent(self) -> "KindFile | None":
        if isinstance(self._fields, BadInput) or (name := self._fields.get("extends")) is None:
            return None
        if not isinstance(name, str):
            raise BadInput(f"{self.path}: `extends` takes the name of one kind, as in `extends: coder`.")
        files = self.within_reach
        if self in named(files, name):
            files = files[files.index(self) + 1 :]
        return parent_among(files, name, self.path, in_project=self.origin == "project")

    def _on_top_of(self, parent: Kind | None) -> Kind:
        if isinstance(self._fields, BadInput):
            raise self._fields
        try:
            kind = (agent_kind if self.agent else kind_from)(self._fields, self.path, parent)
            tools_of(kind)  # Refuses a tool that is unknown, so that kinds can be compared.
        except BadInput as error:
            if str(self.path) in str(error):
                raise
            raise BadInput(f"{self.path}: {error}") from error
        return kind


def named(files: Sequence[KindFile], name: str) -> Iterator[KindFile]:
    wanted = "-".join(name.casefold().split())
    as_agents = kind_name(name).casefold()
    return (file for file in files if file.name == wanted or (file.agent and file.name == as_agents))


def parent_among(files: Sequence[KindFile], name: str, child: Path | str, *, in_project: bool) -> KindFile:
    """Return the file that `extends` names. The user's own kinds mean the same in every project."""
    usable = [file for file in files if in_project or file.origin != "project"]
    if parent := next(named(usable, name), None):
        return parent
    if next(named(files, name), None):
        raise BadInput(
            f"{child}: `extends` names `{name}`, a kind of this project, which only the project's own kinds can "
            "extend. Copy it to your own kinds."
        )
    hint = suggestion(name, dict.fromkeys(file.name for file in usable))
    raise BadInput(f"{child}: there is no other kind `{name}` to extend{hint}. `branchrun kinds list` names the kinds.")
