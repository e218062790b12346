"""All kinds and policy presets within reach, nearest first."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from dispatcher.config import trust
from dispatcher.config.disk import expand
from dispatcher.config.home import config_folder
from dispatcher.config.kinds.agent_files import agent_files, read_agent_file
from dispatcher.config.kinds.manifests import BUILT_IN, BUILT_IN_POLICIES, read_kind, read_policy, yaml_files
from dispatcher.config.kinds.widening import widened
from dispatcher.config.project import Project
from dispatcher.config.settings import Settings, risky_settings
from dispatcher.config.userfiles import suggestion
from runner.agents.tools import tools_of
from runner.contract.job import Job
from runner.contract.kind import AgentName, Kind
from runner.contract.policy import Policy, narrowed
from runner.errors import BadInput

Origin = Literal["setting", "project", "user", "built-in"]


@dataclass(frozen=True)
class KindFile:
    path: Path
    origin: Origin
    agent: AgentName | None = None  # Set for an agent file.

    @cached_property
    def content(self) -> Kind | BadInput:
        try:
            kind = read_agent_file(self.path, self.agent) if self.agent else read_kind(self.path)
            tools_of(kind)  # Refuses a tool that is unknown, so that kinds can be compared.
        except BadInput as error:
            return error
        return kind

    @property
    def name(self) -> str:
        return (self.content.kind if isinstance(self.content, Kind) else self.path.stem).casefold()


class Catalog:
    def __init__(self, project: Project, settings: Settings) -> None:
        self.project = project
        self._folders: list[tuple[Path, Origin]] = [
            *((project.start / expand(folder), "setting") for folder in settings.kinds if folder),
            *((folder / "kinds", "project") for folder in project.folders),
            (config_folder() / "kinds", "user"),
            (BUILT_IN, "built-in"),
        ]
        self._policies: dict[str, Policy] = {}

    @cached_property
    def files(self) -> list[KindFile]:
        """Every kind file, including those that a nearer one overrides."""
        files = []
        for folder, origin in self._folders:
            files += [KindFile(path, origin) for path in yaml_files(folder)]
            if origin == "user" or (origin == "project" and folder.parent in self.project.agent_roots):
                root = Path.home() if origin == "user" else folder.parent
                files += [KindFile(path, origin, agent) for path, agent in agent_files(root)]
        return files

    def visible(self) -> list[KindFile]:
        return sorted({file.name: file for file in reversed(self.files)}.values(), key=lambda file: file.name)

    def look_up(self, name: str) -> KindFile | None:
        return next(self._named(name), None)

    def _named(self, name: str) -> Iterator[KindFile]:
        wanted = "-".join(name.casefold().split())
        # A built-in kind is named like its file, which saves reading the others.
        return (file for file in self.files if (file.path.stem if file.origin == "built-in" else file.name) == wanted)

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

    def get(self, name: str) -> Kind:
        """Return the kind of this name, and refuse one that is not trusted to run."""
        file = self.find(name)
        kind = self.read(file)
        risky = self.risky(file)
        if not trust.is_trusted(file.path, risky) and any(other.origin != "project" for other in self._named(name)):
            raise BadInput(
                f"{file.path} takes the place of your kind {kind.kind}, and allows more in "
                f"{', '.join(f'`{field}`' for field in risky)}. Read the file, then run `branchrun kinds trust`."
            )
        trust.require_trust(file.path, risky)
        return kind

    def risky(self, file: KindFile) -> dict[str, Any]:
        """Return what a project's kind asks for beyond the user's or the built-in kind of its name."""
        if file.origin != "project" or isinstance(kind := file.content, BadInput):
            return {}
        others = (other.content for other in self._named(file.name) if other.origin == "user")
        users = next((other for other in others if isinstance(other, Kind)), None)
        return widened(kind, users, self._built_in(file), is_agent_file=bool(file.agent))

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
        if name not in self._policies:
            known = []
            for path, policy, risky in self._policy_files():
                known += [policy.name, *policy.aliases]
                if name.casefold() in map(str.casefold, known):
                    trust.require_trust(path, risky)
                    self._policies[name] = policy
                    break
            else:
                raise BadInput(
                    f"There is no policy preset `{name}`{suggestion(name, known)}. The presets are: {', '.join(known)}."
                )
        return self._policies[name]

    def needing_trust(self) -> Iterator[tuple[Path, dict[str, Any]]]:
        """Yield each file of the project that is not trusted yet, with what makes it risky."""
        files = list(risky_settings(self.project).items())
        files += [(file.path, self.risky(file)) for file in self.files]
        files += [(path, risky) for path, _, risky in self._policy_files()]
        return ((path, risky) for path, risky in files if not trust.is_trusted(path, risky))

    def _policy_files(self) -> Iterator[tuple[Path, Policy, dict[str, Any]]]:
        for folder, origin in self._folders:
            for path in yaml_files(folder / "policies"):
                policy = read_policy(path)
                is_own = origin == "project" and (_shadows_users(policy) or not _copies_built_in(policy, path))
                yield path, policy, policy.model_dump(mode="json", exclude={"description"}) if is_own else {}

    def _built_in(self, file: KindFile) -> Kind | None:
        path = BUILT_IN / f"{file.name}.yaml"
        return read_kind(path) if file.origin != "built-in" and path.exists() else None


def _shadows_users(policy: Policy) -> bool:
    users = map(read_policy, yaml_files(config_folder() / "kinds/policies"))
    names = {name.casefold() for other in users for name in (other.name, *other.aliases)}
    return any(name.casefold() in names for name in (policy.name, *policy.aliases))


def _copies_built_in(policy: Policy, path: Path) -> bool:
    """Return whether a preset is the built-in one of its file's name. A copy may allow fewer agents, as old ones do."""
    if not (BUILT_IN_POLICIES / path.name).exists():
        return False
    original = read_policy(BUILT_IN_POLICIES / path.name)
    adds_binaries = set(policy.binaries) - set(original.binaries)
    return not adds_binaries and policy.model_dump(exclude={"binaries"}) == original.model_dump(exclude={"binaries"})
