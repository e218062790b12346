"""Finding and reading `teams.yaml`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dispatcher.config.kinds.agent_files import files_named
from dispatcher.config.kinds.manifests import split_list
from dispatcher.config.userfiles import Located, fields_of, read_yaml, suggestion, validate
from dispatcher.state.service import Service
from runner.contract.base import Manifest
from runner.errors import BadInput

FILE_NAME = "teams"


@dataclass(frozen=True)
class Team:
    name: str
    description: str
    members: tuple[str, ...]  # Names of kinds, or of other teams.
    path: Path


class _Written(Manifest):
    name: str | int
    description: str = ""
    agents: tuple[str, ...] = ()


def _key(name: str) -> str:
    return "-".join(name.casefold().split())


def teams(service: Service) -> dict[str, Team]:
    """Return them by name in lower case: the project's, then those of the user's that have other names."""
    return _teams_under([*service.project.agent_roots, Path.home()])


def _teams_under(roots: Sequence[Path]) -> dict[str, Team]:
    found: dict[str, Team] = {}
    for path in files_named(FILE_NAME, roots):
        found |= {name: team for name, team in read_teams(path).items() if name not in found}
    return found


def risky_teams(service: Service) -> dict[Path, dict[str, Any]]:
    """Return for each file of the project the members that it adds to a team of the user's, or that have no box."""
    users = _teams_under([Path.home()])

    def shuns_box(member: str, seen: set[str]) -> bool:
        if (kind := service.kinds.peek(member)) and kind.shuns_box:
            return True
        if (key := _key(member)) in seen or key not in users:
            return False
        seen.add(key)
        return any(shuns_box(each, seen) for each in users[key].members)

    def added(path: Path) -> dict[str, Any]:
        own = read_teams(path)
        shadowing = {name: team for name, team in own.items() if name in users}
        wider = [team for name, team in shadowing.items() if not set(team.members) <= set(users[name].members)]
        risky: dict[str, Any] = {f"other members for your team {team.name}": team.members for team in wider}
        members = dict.fromkeys(member for team in own.values() for member in team.members)
        unboxed = [member for member in members if shuns_box(member, set(own))]
        return risky | {"members without a sandbox": unboxed} if unboxed else risky

    return {path: added(path) for path in files_named(FILE_NAME, service.project.agent_roots)}


def find_team(known: Mapping[str, Team], name: str) -> Team:
    if team := known.get(_key(name)):
        return team
    where = f"The teams are: {', '.join(known)}" if known else f"Write one in .pi/agents/{FILE_NAME}.yaml"
    raise BadInput(f"There is no team `{name}`{suggestion(name, known)}. {where}.")


def read_teams(path: Path) -> dict[str, Team]:
    found: dict[str, Team] = {}
    for source, fields in _definitions(path):
        if isinstance(fields.get("agents"), str):
            fields["agents"] = split_list(fields["agents"], spaces=False)
        written = validate(_Written, fields, source)
        name = _key(str(written.name))
        if not re.fullmatch(r"\w[\w.-]{0,58}", name):
            raise BadInput(f"{source}: a team's name has up to 59 letters, digits, `.`, `_` and `-`. Rename it.")
        if name in found:
            raise BadInput(f"{source}: two teams are called {name}. Rename one.")
        if not (members := tuple(dict.fromkeys(filter(None, map(_key, written.agents))))):
            raise BadInput(f"{source}: the team has no members. List some, such as `agents: [coder, reviewer]`.")
        found[name] = Team(name, written.description.strip(), members, path)
    return found


def _definitions(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    data = read_yaml(path) or {}
    if not isinstance(data, Mapping):
        raise BadInput(f"{path} must start with `teams:`, or with the name of a team.")
    for key, value in data.items():
        is_heading = str(key).lower() == "teams"
        if is_heading and isinstance(value, Located) and any(isinstance(item, Mapping) for item in value):
            for line, item in zip(value.lines, value, strict=True):
                yield f"{path}, line {line}", fields_of(item, f"{path}, line {line}")
        elif value or not is_heading:
            for name, team in value.items() if is_heading and isinstance(value, Mapping) else [(key, value)]:
                source = f"{path}, team `{name}`"
                fields = fields_of(team if isinstance(team, Mapping) else {"agents": team}, source)
                yield source, {"name": str(name), **fields}
