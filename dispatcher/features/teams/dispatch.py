"""A team whose lead is the caller, such as a parent agent over MCP."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dispatcher.config.disk import locked
from dispatcher.config.userfiles import validate
from dispatcher.features.teams.lead import team_request
from dispatcher.jobs.code.patches import Patches
from dispatcher.jobs.find import record_of, records_of
from dispatcher.reconcile.poll import poll
from dispatcher.spawn.code import code_for
from dispatcher.spawn.request import Request
from dispatcher.spawn.resolve import digest
from dispatcher.spawn.screen import Screen
from dispatcher.spawn.submit import spawn
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.admit.team import dispatch_agent
from runner.contract.files import TASKS, task_in
from runner.contract.job import new_id
from runner.contract.kind import Kind
from runner.contract.lead import LeadConfig, Member
from runner.contract.record import Record
from runner.errors import StillPending


def dispatch(service: Service, team: str, agent: str, task: str, group: str, options: Mapping[str, Any]) -> Entry:
    """Give the task to a member. The jobs of `group` are the team's work so far."""
    service.refuse_inside_job()
    lead = team_request(service, team, task, None, {})
    assert lead.lead_config and isinstance(lead.kind, Kind)
    if known := service.ledger.select(group=group):
        poll(service, remote={entry.state_repo for entry in known if entry.state_repo})
    with locked(service.home.locks / f"team-{digest(group)[:2]}"):
        return dispatch_agent(_Team(service, lead.lead_config, lead.kind.uses_repo, group, options), agent, task)


@dataclass(frozen=True)
class _Team:
    service: Service
    config: LeadConfig
    uses_repo: bool  # Changes pass only between jobs of one repo, so a member that would have none must carry them too.
    group: str
    options: Mapping[str, Any]

    def jobs(self) -> list[tuple[Entry, Record]]:
        entries = [entry for entry in self.service.ledger.select(group=self.group) if entry.commit and not entry.lead]
        records = records_of(self.service, entries)
        return [(entry, records[entry.id]) for entry in entries if entry.id in records and not entry.dry_run]

    def task_of(self, job: Entry) -> str:
        return task_in(self.service.substrate(job.state_repo).store.files(record_of(self.service, job), *TASKS))

    def wait_for(self, jobs: Sequence[Entry]) -> None:
        raise StillPending(
            f"A team's members work one at a time, and job {jobs[0].id} of {jobs[0].name} is still {jobs[0].status}. "
            "Wait for it or remove it, then ask again."
        )

    def start(self, name: str, member: Member, task: str, after: Entry | None) -> Entry:
        if member.team:
            request = team_request(self.service, name, task, None, self.options)
        else:
            request = validate(Request, {**self.options, "task": task, "kind": member.kind}, None)
        own = {"id": new_id(), "shares_repo": self.uses_repo, "name": name, "group": self.group, "input_at": ()}
        if after and self._has_todays_code(after, request):
            own["after"] = (after.id,)
        return spawn(self.service, [request.model_copy(update=own)])[0]

    def _has_todays_code(self, earlier: Entry, request: Request) -> bool:
        """Return False once the caller has edited the checkout or applied a patch. The team then starts from that."""
        patches = Patches(self.service, earlier)
        if not patches.job.repo:
            return True
        repo, files = code_for(self.service, request, earlier.substrate, Screen(self.service))
        return bool(repo and repo.base == patches.job.repo.base and files == patches.code_files())
