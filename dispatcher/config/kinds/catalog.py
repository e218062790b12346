"""All kinds and policy presets within reach, nearest first."""

import os
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from dispatcher.config import trust
from dispatcher.config.disk import expand
from dispatcher.config.home import config_folder
from dispatcher.config.kinds.agent_files import agent_files, agent_of
from dispatcher.config.kinds.kind_files import KindFile, Origin, named, parent_among
from dispatcher.config.kinds.manifests import BUILT_IN, kind_from, read_kind, yaml_files
from dispatcher.config.kinds.presets import Presets
from dispatcher.config.kinds.widening import widened
from dispatcher.config.project import Project
from dispatcher.config.settings import Settings, risky_settings
from dispatcher.config.userfiles import suggestion
from runner.contract.job import Job
from runner.contract.kind import Kind
from runner.contract.policy import Policy, narrowed
from runner.errors import BadInput


class Catalog:
    def __init__(self, project: Project, settings: Settings, tell: Callable[[str], None] = lambda notice: None) -> None:
        self._tell = tell
        self.project = project
        self._folders: list[tuple[Path, Origin]] = [
            *((project.start / expand(folder), "setting") for folder in settings.kinds if folder),
            *((folder / "kinds", "project") for folder in project.folders),
            (config_folder() / "kinds", "user"),
            (BUILT_IN, "built-in"),
        ]
        self.presets = Presets(self._folders)

    @cached_property
    def files(self) -> list[KindFile]:
        """Every kind file, including those that a nearer one overrides."""
        files: list[KindFile] = []
        for folder, origin in self._folders:
            files += [KindFile(path, origin, None, files) for path in yaml_files(folder)]
            if origin == "user" or (origin == "project" and folder.parent in self.project.agent_roots):
                root = Path.home() if origin == "user" else folder.parent
                files += [KindFile(path, origin, agent, files) for path, agent in agent_files(root)]
        return files

    def visible(self) -> list[KindFile]:
        return sorted({file.name: file for file in reversed(self.files)}.values(), key=lambda file: file.name)

    def look_up(self, name: str) -> KindFile | None:
        return next(self._named(name), None)

    def peek(self, name: str) -> Kind | None:
        """Return the kind of this name, trusted or not, if there is one that can be read."""
        file = self.look_up(name)
        return file.content if file and isinstance(file.content, Kind) else None

    def _named(self, name: str) -> Iterator[KindFile]:
        return named(self.files, name)

    def at(self, path: Path) -> KindFile:
        """Return the file at this path. One that is out of reach is read as if the project had it."""
        known = (file for file in self.files if os.path.realpath(file.path) == os.path.realpath(path))
        return next(known, None) or KindFile(path, "project", agent_of(path), self.files)

    def find(self, name: str) -> KindFile:
        if file := self.look_up(name):
            return file
        names = [file.name for file in self.visible()]
        raise BadInput(f"There is no kind `{name}`{suggestion(name, names)}. The kinds are: {', '.join(names)}.")

    def read(self, file: KindFile) -> Kind:
        """Return a file's kind, trusted or not. A kind that overrides a built-in one inherits its keywords."""
        if isinstance(kind := file.content, BadInput):
            raise kind
        if "keywords" not in kind.model_fields_set and (original := self._built_in(file)):
            return kind.model_copy(update={"keywords": original.keywords})
        return kind

    def get(self, name: str | Kind) -> Kind:
        """Return the kind of this name, and refuse one that is not trusted to run. A caller may bring its own."""
        if isinstance(name, Kind):
            return self._extended(name)
        file = self.find(name)
        kind = self.read(file)
        risky = self.risky(file)
        if not trust.is_trusted(file.path, risky) and any(other.origin != "project" for other in self._named(name)):
            raise BadInput(
                f"{file.path} takes the place of your kind {kind.kind}, and allows more in "
                f"{', '.join(f'`{field}`' for field in risky)}. Read the file, then run `branchrun kinds trust`."
            )
        if not trust.is_trusted(file.path, risky) and (ancestors := file.lineage[1:]):
            raise BadInput(
                f"{file.path} sets or inherits {', '.join(f'`{field}`' for field in risky)}, which a project may do "
                f"only once you trust it. Read it and {ancestors[0].path}, then run `branchrun kinds trust`."
            )
        trust.require_trust(file.path, risky)
        if file.notice:
            self._tell(file.notice)
        return kind

    def _extended(self, kind: Kind) -> Kind:
        if kind.extends is None:
            return kind
        parent = parent_among(self.files, kind.extends, f"Kind {kind.kind}", in_project=False)
        return kind_from({name: getattr(kind, name) for name in kind.model_fields_set}, None, self.read(parent))

    def risky(self, file: KindFile) -> dict[str, Any]:
        """Return what a project's kind asks for beyond the user's or the built-in kind of its name."""
        if file.origin != "project" or isinstance(kind := file.content, BadInput):
            return {}
        others = (other.content for other in self._named(file.name) if other.origin == "user")
        users = next((other for other in others if isinstance(other, Kind)), None)
        is_agent_file = bool(file.agent) and len(file.lineage) == 1
        return widened(kind, users, self._built_in(file), self._free_ancestor(file), is_agent_file=is_agent_file)

    def _free_ancestor(self, file: KindFile) -> Kind | None:
        """Return what any project could have had without trust, in the place of a kind that this one extends."""
        for ancestor in file.lineage[1:]:
            if ancestor.origin == "built-in" or (ancestor.agent and len(ancestor.lineage) == 1):
                return self.read(ancestor)
            if original := self._built_in(ancestor):
                return original
        return None

    def added_hosts(self, job: Job) -> list[str]:
        """Return the hosts that a job was allowed beyond its preset."""
        return job.policy.added_to(self.policy(job.kind.network_policy_preset))

    def with_rules(self, kind: Kind, policy: Policy) -> Policy:
        """Return an older job's policy, in which the preset's hosts were plain tunnels, under the preset's rules."""
        try:
            preset = self.policy(kind.network_policy_preset)
        except BadInput:  # It is one of the user's own, on another machine or in another project.
            return policy
        both = narrowed(preset, policy)
        return both.model_copy(update={"hosts": (*both.hosts, *policy.added_to(preset))})

    def policy(self, name: str) -> Policy:
        return self.presets.get(name)

    def needing_trust(self) -> Iterator[tuple[Path, dict[str, Any]]]:
        """Yield each file of the project that is not trusted yet, with what makes it risky."""
        files = list(risky_settings(self.project).items())
        files += [(file.path, self.risky(file)) for file in self.files]
        files += [(file.path, self.presets.risky(file)) for file in self.presets.files]
        return ((path, risky) for path, risky in files if not trust.is_trusted(path, risky))

    def _built_in(self, file: KindFile) -> Kind | None:
        path = BUILT_IN / f"{file.name}.yaml"
        return read_kind(path) if file.origin != "built-in" and path.exists() else None
