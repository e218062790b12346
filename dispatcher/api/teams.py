"""`Dispatcher.teams`."""

import builtins
from dataclasses import dataclass
from typing import Unpack

from dispatcher.features.teams.files import Team, teams
from dispatcher.features.teams.lead import team_request
from dispatcher.spawn.request import SpawnOptions, given_to
from dispatcher.spawn.submit import OnDurable, spawn
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service


@dataclass(frozen=True)
class Teams:
    _service: Service

    def list(self) -> builtins.list[Team]:
        return [*teams(self._service).values()]

    def run(
        self,
        team: str,
        /,
        task: str | None = None,
        *,
        lead: str | None = None,
        on_durable: OnDurable | None = None,
        **options: Unpack[SpawnOptions],
    ) -> Entry:
        """Start the team's lead. `lead` names the kind whose agent leads."""
        self._service.refuse_inside_job()
        request = team_request(self._service, team, task, lead, given_to("team run", options, "task_file"))
        return spawn(self._service, [request], on_durable)[0]

    def dispatch(
        self, team: str, /, agent: str, task: str, *, group: str, budget_tokens: int | str | None = None
    ) -> Entry:
        """Lead the team yourself: start a member from the changes of the last job of `group` that is done."""
        from dispatcher.features.teams.dispatch import dispatch

        given = given_to("team run", {"group": group, "budget_tokens": budget_tokens})
        return dispatch(self._service, team, agent, task, group, given)
