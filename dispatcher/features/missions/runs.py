"""Finding a run, looking at it, and holding it to its limits."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from dispatcher.features.missions.files import read_mission, read_profile
from dispatcher.features.missions.status import MissionStatus, status_of
from dispatcher.jobs.steer import cancel
from dispatcher.reconcile.poll import Polled, poll
from dispatcher.state.installation import require_installed
from dispatcher.state.missions import Copies, keep_at_home, read_run, run_ids, write_run
from dispatcher.state.service import Service
from runner.admit.description import MissionRules, Purse
from runner.contract.job import Job
from runner.contract.mission import Decision
from runner.contract.mission_run import Run, RunState
from runner.errors import BadInput, BranchrunError


def new_run(service: Service, mission: str | None) -> Run:
    """Return a run that is not recorded yet. `mission` is its text or its path."""
    service.refuse_inside_job()
    profile = read_profile(service.project)
    terms = read_mission(service.folder, mission, profile)
    return Run(RunState(terms=terms, profile=profile, created=service.clock()))


def init_run(service: Service, mission: str | None) -> Run:
    """Record a new run where the settings send jobs. It reaches any other state repo with its first job there."""
    run = new_run(service, mission)
    if service.settings.substrate == "gha":
        require_installed(service.gha())
        run = run.changed(state_repo=service.gha().repo)
    write_run(service, run, [run.state.state_repo], "Start the run")
    return run


def find_run(service: Service, wanted: str) -> str:
    """Return the id of the run that has this id, or is the only one whose id starts like this."""
    wanted, ids = wanted.strip().lower(), run_ids(service, ())
    if wanted not in ids:
        polled = poll(service, search=True)
        ids = run_ids(service, polled.state_repos)
    matches = [wanted] if wanted in ids else sorted(run_id for run_id in ids if wanted and run_id.startswith(wanted))
    if len(matches) == 1:
        return matches[0]
    if polled.stale and not matches:
        raise polled.stale[0]
    known = f"Choose from: {', '.join((matches or sorted(ids))[:20])}" if ids else "`branchrun mission init` makes one"
    raise BadInput(f"`{wanted[:100]}` is not the id of one mission run. {known}.")


def poll_run(service: Service, run_id: str, *, remote: bool = True) -> Polled:
    """Reconcile the state repos that have the run. One that this home does not know is searched for."""
    if not (copies := read_run(service, run_id)):
        return poll(service, remote=remote, search=True)
    return poll(service, remote=filter(None, {*copies.keepers, copies.run.state.state_repo}) if remote else False)


def look(service: Service, run_id: str) -> MissionStatus:
    """Return the run as it is now. What may not go on is stopped first."""
    return as_polled(service, run_id, poll_run(service, run_id).state_repos)


def as_polled(service: Service, run_id: str, state_repos: Iterable[str] = (), *, confirm: bool = True) -> MissionStatus:
    """Return the run as last fetched, once each copy of it has all the news and what may not go on is stopped."""
    if not (copies := read_run(service, run_id, state_repos)):
        raise _missing(run_id)
    _bring_in_step(service, copies)
    status = status_of(service, copies.run)
    if status.budget.state == "breach":
        ending, note = status.open, "The mission has reached a hard limit"
    else:
        ending, note = [e for e in status.open if copies.run.has_stopped(e.child)], "Stopped by `mission stop`"
    if not confirm:
        ending = [entry for entry in ending if entry.id in status.records and not status.records[entry.id].cancel]
    if not ending:
        return status
    cancel(service, ending, note=note, confirm=confirm, by=None if confirm else "a poll")
    return status_of(service, copies.run)


def _missing(run_id: str) -> BranchrunError:
    return BranchrunError(
        f"The branch of mission run {run_id} is missing. Run a `mission` command in the home that started it, "
        f"or end its jobs with `branchrun cancel --group {run_id}`."
    )


def enforce(service: Service, ids: Iterable[str]) -> None:
    """Stop the jobs of these runs that are past a hard limit or a stop. One's trouble does not spare the others."""
    for run_id in ids:
        try:
            as_polled(service, run_id, confirm=False)
        except BranchrunError as error:
            service.tell(str(error))


def _bring_in_step(service: Service, copies: Copies) -> None:
    try:
        write_run(service, copies.run, copies.behind, "Add what another copy of the run holds")
    except BranchrunError as error:
        service.tell(f"Other machines do not see all of run {copies.run.id} yet. {error}")
        keep_at_home(service, copies.run)


@dataclass(frozen=True)
class OpenRun:
    """A run that is about to take jobs, as the door needs it."""

    rules: MissionRules
    purse: Purse
    tips: Mapping[str | None, str]

    def with_job(self, job: Job, decision: Decision | None) -> "OpenRun":
        rules, limits = self.rules, job.limits
        if job.child:
            rules = replace(rules, children={**rules.children, job.child: True})
        if decision:
            rules = replace(rules, run=rules.run.with_decisions([decision]))
        usd = round((self.purse.usd or 0) - (limits.budget_usd or 0), 6)
        return OpenRun(rules, Purse(self.purse.tokens - limits.budget_tokens, usd), self.tips)


def open_mission(service: Service, run_id: str, *, offline: bool) -> OpenRun | None:
    """Return None if the group is no run. The caller holds the home's lock for missions."""
    known = service.ledger.select(group=run_id)
    if known and not (any(entry.mission for entry in known) or read_run(service, run_id)):
        return None
    polled = Polled() if offline else poll_run(service, run_id)
    if polled.stale:
        service.tell(f"Group {run_id} may be a mission's run, whose rules cannot be read now.")
        raise polled.stale[0]
    if not (copies := read_run(service, run_id, polled.state_repos)):
        if any(entry.mission for entry in service.ledger.select(group=run_id)):
            raise _missing(run_id)
        return None
    status = status_of(service, copies.run)
    lead, free = status.lead, status.budget.free
    rules = MissionRules(
        copies.run,
        children={child.name: not status.entry(child).is_final for child in status.children},
        rounds={child.name: status.entry(child).round for child in status.children},
        lead=lead.id if lead and not lead.is_final else None,
        breach=status.budget.question,
    )
    return OpenRun(rules, Purse(free.tokens, free.usd), copies.tips)
