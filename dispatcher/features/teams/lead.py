"""The request for a team's lead, with all the members below it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from dispatcher.config import trust
from dispatcher.config.userfiles import validate
from dispatcher.features.teams.files import Team, find_team, risky_teams, teams
from dispatcher.spawn.lead_config import lead_kind, member_of
from dispatcher.spawn.overrides import substrate_for
from dispatcher.spawn.request import Request
from dispatcher.state.service import Service
from runner.contract.base import Substrate
from runner.contract.job import LONGEST_TIMEOUT
from runner.contract.kind import Kind
from runner.contract.lead import LeadConfig, Member
from runner.errors import BadInput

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


def team_request(
    service: Service, name: str, task: str | None, lead: str | None, options: Mapping[str, Any]
) -> Request:
    """Return the request for the team's lead. `lead` names the kind whose agent leads."""
    known = teams(service)
    team, given = find_team(known, name), validate(Request, options, None)
    substrate = substrate_for(service, given, lead_kind(service, "lead", lead))
    roster = _Roster(service, known, lead, substrate)
    kind, depth = roster.lead_of(team, ())
    if depth > (limit := options.get("max_depth", DEEPEST)):
        raise BadInput(f"Team {team.name} is {depth} levels deep, and the limit is {limit}. Flatten it.")
    config = LeadConfig(role="team", members=roster.members, offered=team.members)
    own = {"task": task, "kind": kind, "substrate": substrate, "max_depth": depth, "lead_config": config}
    return validate(Request, {"name": team.name, **options, **own}, None)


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
        """Return the kind that leads it, and how many levels of jobs it needs below that."""
        trust.require_trust(team.path, risky_teams(self.service).get(team.path, {}))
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
        # The lead has no tools. The set-up for its check needs the registries that its members' does.
        is_online = any(kind.network_policy_preset != "model-only" and kind.uses_repo for kind in kinds.values())
        kind = lead_kind(
            self.service,
            f"team-{team.name}",
            self.lead,
            description=team.description or f"A team of {', '.join(team.members)}",
            tools=(),
            system_prompt=PROMPT.format(name=team.name, roster=roster),
            uses_repo=any(kind.uses_repo for kind in kinds.values()),
            network_policy_preset="packages" if not above and is_online else "model-only",
            verify="none" if above else None,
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
            self.members[name] = member_of(
                self.service, self.service.kinds.get(name).without_projects_check(), self.substrate
            )
        except BadInput as error:
            raise BadInput(f"{team.path}, team `{team.name}`: {error}") from error
