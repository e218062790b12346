"""`Dispatcher.kinds`."""

import builtins
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dispatcher.config import trust
from dispatcher.config.agent_settings import trust_agent_settings
from dispatcher.config.kinds.agent_files import foreign_files
from dispatcher.config.kinds.kind_files import KindFile
from dispatcher.config.kinds.manifests import yaml_files
from dispatcher.config.kinds.routing import Route, route
from dispatcher.features.chains.files import chains_needing_trust
from dispatcher.features.teams.files import risky_teams
from dispatcher.spawn.inputs import read_task
from dispatcher.spawn.request import SpawnRequest
from dispatcher.state.service import Service
from runner.agents.choice import check
from runner.agents.pairings import binary_of
from runner.contract.kind import Kind
from runner.errors import BadInput


@dataclass(frozen=True)
class Found:
    kind: Kind
    path: Path
    origin: str
    trusted: bool

    @property
    def runs(self) -> str:
        """The agent, or else the program."""
        return self.kind.adapter or binary_of(self.kind, None)


@dataclass(frozen=True)
class Checked:
    kind: str
    path: Path
    problem: str | None


@dataclass(frozen=True)
class Kinds:
    _service: Service

    def list(self) -> builtins.list[Found]:
        """Return the kinds within reach. A broken one is told, and left out. A broken preset is told too."""
        self._tell_of_broken_presets()
        found = []
        for file in self._service.kinds.visible():
            try:
                found.append(self._found(file))
            except BadInput as error:
                self._service.tell(str(error))
        return found

    def get(self, name: str) -> Found:
        return self._found(self._service.kinds.find(name))

    def path(self, name: str) -> Path:
        """Return the kind's file, even if it is broken."""
        return self._service.kinds.find(name).path

    def validate(self, *names: str) -> builtins.list[Checked]:
        """Check these kinds, files or folders without running anything. By default it is every kind."""
        named = [file for name in names for file in self._files_named(name)]
        return [Checked(file.name, file.path, self._problem(file)) for file in named or self._service.kinds.visible()]

    def trust(self, repo: str | None = None) -> dict[Path, dict[str, Any]]:
        """Trust the project's kinds, chains, settings and agent hooks as they are now. Return what is newly trusted.

        With a job's `repo`, trust only the environment that this repo's settings ask for.
        """
        from dispatcher.spawn.environment import trust_environment

        self._service.refuse_inside_job()
        if repo:
            return trust_environment(self._service, repo)
        self._tell_of_broken_presets()
        pending = dict(self._service.kinds.needing_trust()) | chains_needing_trust(self._service)
        pending |= {
            path: risky for path, risky in risky_teams(self._service).items() if not trust.is_trusted(path, risky)
        }
        for path, risky in pending.items():
            trust.grant(path, risky)
        for path, fields in trust_environment(self._service, None).items():
            pending[path] = pending.get(path, {}) | fields
        return pending | trust_agent_settings(self._service.project.top, self._service.tell)

    def route(self, task: str | None = None, *, task_file: Path | None = None) -> Route:
        text, _ = read_task(SpawnRequest(task=task, task_file=task_file), self._service.folder)
        return route(self._service.kinds, text)

    def _tell_of_broken_presets(self) -> None:
        for problem in self._service.kinds.presets.problems:
            self._service.tell(f"{problem} The kinds that use this preset cannot run.")

    def _found(self, file: KindFile) -> Found:
        catalog = self._service.kinds
        return Found(catalog.read(file), file.path, file.origin, trust.is_trusted(file.path, catalog.risky(file)))

    def _problem(self, file: KindFile) -> str | None:
        try:
            kind = self._service.kinds.read(file)
            check(kind, kind.substrate)
            self._service.kinds.policy(kind.network_policy_preset)
        except BadInput as error:
            return str(error) if str(file.path) in str(error) else f"{file.path}: {error}"
        if file.notice:
            self._service.tell(file.notice)
        return None

    def _files_named(self, name: str) -> builtins.list[KindFile]:
        """Take a bare word for a kind before a folder."""
        catalog, path = self._service.kinds, Path(name)
        if path.is_dir() and ("/" in name or not catalog.look_up(name)):
            agents = [file for file in path.glob("*.[mM][dD]") if not file.name.lower().startswith((".", "readme."))]
            paths = [*yaml_files(path), *sorted(agents), *foreign_files(path)]
            if not paths:
                raise BadInput(f"{path} holds no .yaml, .yml or .md file of a kind. Check the path.")
        elif path.is_file() or "/" in name:
            paths = [path]
        else:
            return [catalog.find(name)]
        return [catalog.at(file) for file in paths]
