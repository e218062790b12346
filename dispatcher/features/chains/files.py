"""Finding and reading chains, in both dialects of `agent-chain.yaml`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dispatcher.config import trust
from dispatcher.config.kinds.agent_files import FOLDERS
from dispatcher.config.kinds.manifests import yaml_files
from dispatcher.config.userfiles import Located, fields_of, read_yaml, suggestion, validate
from dispatcher.state.service import Service
from runner.contract.base import Manifest
from runner.contract.kind import Kind
from runner.errors import BadInput

FILE_NAME = "agent-chain"


class Step(Manifest):
    agent: str
    template: str | None = None
    description: str = ""


class _Written(Manifest):
    name: str
    description: str = ""
    steps: list[Any]


@dataclass(frozen=True)
class Chain:
    name: str
    description: str
    path: Path
    steps: list[Step]
    lines: list[int]  # Where each step starts.


def _files(root: Path) -> list[Path]:
    return [path for folder in FOLDERS for path in yaml_files(root / folder) if path.stem.lower() == FILE_NAME]


def all_chains(service: Service) -> list[Chain]:
    """Return the project's, then those of the user's that have other names."""
    found: dict[str, Chain] = {}
    for path in (*_files(service.folder), *_files(Path.home())):
        for chain in read_chains(path):
            found.setdefault(chain.name.casefold(), chain)
    return list(found.values())


def find_chain(service: Service, name: str) -> Chain:
    chains = {chain.name.casefold(): chain for chain in all_chains(service)}
    if chain := chains.get(name.strip().casefold()):
        return chain
    known = f"The chains are: {', '.join(chains)}" if chains else f"Write one in .pi/agents/{FILE_NAME}.yaml"
    raise BadInput(f"There is no chain `{name}`{suggestion(name, chains)}. {known}.")


def read_chains(path: Path) -> list[Chain]:
    chains: dict[str, Chain] = {}
    for source, fields in _definitions(path):
        written = validate(_Written, fields, source)
        if not written.steps:
            raise BadInput(f"{source}: it has no steps. Add one, such as `- agent: researcher`.")
        if written.name.casefold() in chains:
            raise BadInput(f"{source}: two chains are called {written.name}. Rename one.")
        lines = fields["steps"].lines if isinstance(fields["steps"], Located) else [1] * len(written.steps)
        steps = [_step(item, f"{path}, line {line}") for item, line in zip(written.steps, lines, strict=True)]
        chains[written.name.casefold()] = Chain(written.name, written.description.strip(), path, steps, lines)
    return list(chains.values())


def _definitions(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    data = read_yaml(path) or {}
    if not isinstance(data, Mapping):
        raise BadInput(f"{path} must start with `chains:`, or with the name of a chain.")
    for key, value in data.items():
        if str(key).lower() != "chains" or (isinstance(value, Mapping) and "steps" in fields_of(value, path)):
            source = f"{path}, chain `{key}`"
            yield source, {"name": str(key), **fields_of(value, source)}
        elif isinstance(value, Located):
            for line, item in zip(value.lines, value, strict=True):
                source = f"{path}, line {line}"
                fields = fields_of(item, source)
                yield source, fields | ({"name": str(fields["name"])} if "name" in fields else {})
        elif value is not None:
            raise BadInput(f"{path}: `chains` must be a list, with `- name: ...` for each chain.")


def _step(item: Any, source: str) -> Step:
    fields = fields_of(item, source)
    if "prompt" in fields:
        if "template" in fields:
            raise BadInput(f"{source}: `prompt` is another word for `template`. Keep one.")
        fields["template"] = fields.pop("prompt")
    return validate(Step, fields, source)


def scripts_in(service: Service, path: Path) -> dict[str, Any]:
    """Return what needs trust in a project's file: the steps that a shell runs, where others only prompt an agent."""
    if path not in _files(service.folder):
        return {}

    def is_script(step: Step) -> bool:
        file = service.kinds.look_up(step.agent)
        return bool(file and isinstance(file.content, Kind) and file.content.is_script)

    scripts = [step.template for chain in read_chains(path) for step in chain.steps if is_script(step)]
    return {"shell steps": scripts} if scripts else {}


def chains_needing_trust(service: Service) -> dict[Path, dict[str, Any]]:
    risky = {path: scripts_in(service, path) for path in _files(service.folder)}
    return {path: scripts for path, scripts in risky.items() if not trust.is_trusted(path, scripts)}
