"""Finding and reading chains, in both dialects of `agent-chain.yaml`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dispatcher.config import trust
from dispatcher.config.kinds.agent_files import files_named
from dispatcher.config.userfiles import Located, fields_of, read_yaml, suggestion, validate
from dispatcher.state.service import Service
from runner.contract.base import Manifest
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


def all_chains(service: Service) -> list[Chain]:
    """Return the project's, then those of the user's that have other names."""
    return list(_chains_under([*service.project.agent_roots, Path.home()]).values())


def _chains_under(roots: Sequence[Path]) -> dict[str, Chain]:
    found: dict[str, Chain] = {}
    for path in files_named(FILE_NAME, roots):
        for chain in read_chains(path):
            found.setdefault(chain.name.casefold(), chain)
    return found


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


def risky_in(service: Service, path: Path) -> dict[str, Any]:
    """Return what needs trust in a project's file: steps with a shell or no box, and agents added to a user's chain."""
    if path not in files_named(FILE_NAME, service.project.agent_roots):
        return {}

    chains = read_chains(path)
    steps = [(step, kind) for chain in chains for step in chain.steps if (kind := service.kinds.peek(step.agent))]
    found = {
        "shell steps": [step.template for step, kind in steps if kind.is_script],
        "steps without a sandbox": [step.template for step, kind in steps if kind.shuns_box and not kind.is_script],
    }
    risky: dict[str, Any] = {what: templates for what, templates in found.items() if templates}
    return risky | {f"other agents for your chain {chain.name}": _agents(chain) for chain in chains if is_wider(chain)}


def is_wider(chain: Chain) -> bool:
    """Return whether it has an agent that the user's own chain of its name lacks."""
    shadowed = _chains_under([Path.home()]).get(chain.name.casefold())
    return bool(shadowed and not set(_agents(chain)) <= set(_agents(shadowed)))


def _agents(chain: Chain) -> list[str]:
    return [step.agent.casefold() for step in chain.steps]


def chains_needing_trust(service: Service) -> dict[Path, dict[str, Any]]:
    risky = {path: risky_in(service, path) for path in files_named(FILE_NAME, service.project.agent_roots)}
    return {path: values for path, values in risky.items() if not trust.is_trusted(path, values)}
