"""Teams: a lead whose only tool hands tasks to the members that `teams.yaml` lists."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dispatcher.config.kinds.agent_files import FOLDERS
from dispatcher.config.kinds.manifests import split_list, yaml_files
from dispatcher.config.userfiles import Located, fields_of, read_yaml, suggestion, validate
from dispatcher.spawn.lead_config import config_files, lead_kind, member_of
from dispatcher.spawn.request import Request
from dispatcher.spawn.resolve import LONGEST_TIMEOUT
from dispatcher.state.service import Service
from runner.contract.base import Manifest, Substrate
from runner.contract.kind import Kind
from runner.contract.lead import Member
from runner.errors import BadInput

FILE_NAME = "teams"
DEEPEST = 5
# A team's default limits are its lead's own share plus one task for each member, up to a ceiling.
LEAD_TOKENS, MOST_TOKENS = 200_000, 2_000_000
LEAD_SECONDS = 600
PROMPT = """\
You lead the team {name}. You cannot read, write or run anything yourself: `dispatch_agent` gives a task to one \
member and returns its answer. The members are:

{roster}

A member sees nothing of this conversation, so put all that it needs into its task. They work one at a time, each on \
the code with the changes of those who finished before it. If one fails, decide whether to try again, ask another, \
or give up. Nobody can answer questions.

End with the outcome, and then one line of JSON: {{"status": "done" or "failed", "summary": "one or two sentences"}}.
"""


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
    """By name in lower case: the project's, then those of the user's that have other names."""
    found: dict[str, Team] = {}
    for root in (service.project, Path.home()):
        for path in (p for folder in FOLDERS for p in yaml_files(root / folder) if p.stem.lower() == FILE_NAME):
            found |= {name: team for name, team in read_teams(path).items() if name not in found}
    return found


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


def team_request(service: Service, name: str, task: str | None, *, lead: str | None = None, **options: Any) -> Request:
    """The request for the team's lead. `lead` names the kind whose agent leads. `options` are fields of a Request."""
    known = teams(service)
    if not (team := known.get(_key(name))):
        where = f"The teams are: {', '.join(known)}" if known else f"Write one in .pi/agents/{FILE_NAME}.yaml"
        raise BadInput(f"There is no team `{name}`{suggestion(name, known)}. {where}.")
    options = {option: value for option, value in options.items() if value is not None}
    given = validate(Request, options, None)
    substrate = given.substrate or service.settings.substrate or lead_kind(service, "lead", lead).substrate
    roster = _Roster(service, known, lead, substrate)
    kind, depth = roster.lead_of(team, ())
    if depth > (limit := options.get("max_depth", DEEPEST)):
        raise BadInput(f"Team {team.name} is {depth} levels deep, and the limit is {limit}. Flatten it.")
    files = config_files(service, "team", roster.members, team.members)
    own = {"task": task, "kind": kind, "substrate": substrate, "max_depth": depth, "files": files}
    return validate(Request, {"name": team.name} | options | own, None)


@dataclass
class _Roster:
    """Gathers the members of a team and of the teams in it."""

    service: Service
    teams: Mapping[str, Team]
    lead: str | None
    substrate: Substrate
    members: dict[str, Member] = field(default_factory=dict)
    depths: dict[str, int] = field(default_factory=dict)

    def lead_of(self, team: Team, above: tuple[str, ...]) -> tuple[Kind, int]:
        """The kind that leads it, and how many levels of jobs it needs below that."""
        path = (*above, team.name)
        if team.name in above:
            raise BadInput(f"{team.path}: the teams go round in a cycle: {' -> '.join(path)}. Remove one link.")
        if len(path) > DEEPEST:
            raise BadInput(f"{team.path}: {' -> '.join(path)} is more than {DEEPEST} levels deep. Flatten it.")
        for name in team.members:
            if name not in self.members:
                self._add(name, team, path)
        kinds = {name: self.members[name].kind for name in team.members}
        roster = "\n".join(f"- {name}: {kind.description}".removesuffix(": ") for name, kind in kinds.items())
        kind = lead_kind(
            self.service,
            f"team-{team.name}",
            self.lead,
            description=team.description or f"A team of {', '.join(team.members)}",
            tools=(),
            system_prompt=PROMPT.format(name=team.name, roster=roster),
            uses_repo=any(kind.uses_repo for kind in kinds.values()),
            default_budget_tokens=min(LEAD_TOKENS + sum(k.default_budget_tokens for k in kinds.values()), MOST_TOKENS),
            default_timeout=min(LEAD_SECONDS + sum(k.default_timeout for k in kinds.values()), LONGEST_TIMEOUT["gha"]),
        )
        return kind, 1 + max(self.depths.get(name, 0) for name in team.members)

    def _add(self, name: str, team: Team, path: tuple[str, ...]) -> None:
        # A kind wins over a team of its name, since a team is often named after its main member.
        if name in self.teams and not self.service.kinds.look_up(name):
            kind, self.depths[name] = self.lead_of(self.teams[name], path)
            self.members[name] = member_of(self.service, kind, self.substrate, self.teams[name].members)
            return
        try:
            self.members[name] = member_of(self.service, self.service.kinds.get(name), self.substrate)
        except BadInput as error:
            raise BadInput(f"{team.path}, team `{team.name}`: {error}") from error
