"""Gathering the rules and the earlier records that the door needs. Every job of a dispatcher passes here."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache, partial
from pathlib import Path

from dispatcher.config.environment import with_trust
from dispatcher.config.leave import owner_of_code
from dispatcher.config.settings import hold_settings
from dispatcher.jobs.find import find, records_of, rounds_of
from dispatcher.jobs.outside_text import with_outside_text
from dispatcher.reconcile.budget.home import chosen_limits
from dispatcher.reconcile.workdir import Placement
from dispatcher.spawn.elsewhere import way_to_gha
from dispatcher.spawn.plain_variables import refuse_keys
from dispatcher.state.hooks import OpenMission
from dispatcher.state.missions import missions_lock
from dispatcher.state.service import Service
from runner.admit.description import Caps, Description, Earlier, Machine, Rules
from runner.admit.first_commit import first_commit
from runner.admit.handover import EarlierJob
from runner.admit.leaks import HoldsSecret
from runner.agents.choice import has_login
from runner.contract.base import Substrate
from runner.contract.job import Job, Repo
from runner.contract.mission import Decision, may_be_run_id
from runner.contract.mission_run import DECISIONS
from runner.contract.record import Record
from runner.contract.secrets import Redactor, secret_names
from runner.store.jobs import Change


@dataclass(frozen=True)
class Draft:
    change: Change
    caps: Caps  # As they were asked for.
    placement: Placement = field(default_factory=Placement)
    may_exist: bool = False  # Its id is not random, so an earlier spawn may have made it.
    must_match: bool = False  # If so, that job must have had the same code and options.
    may_differ: bool = False  # With --only-missing, a difference is only told.
    mission: OpenMission | None = None  # The run as it stands with this job, and as it was read for it.

    @property
    def job(self) -> Job:
        return self.change.record.job


def rules_for(service: Service, approvers: Sequence[str] = ()) -> Rules:
    return Rules(
        holds=hold_settings(service.settings),
        environ=os.environ,
        sandbox_problem=_sandbox_problem,
        has_login=partial(has_login, environ=os.environ),
        unconfined=service.settings.unconfined,
        for_agent=service.for_agent,
        approvers=approvers,
    )


def _sandbox_problem() -> str | None:
    from runner.box.availability import sandbox_problem

    return sandbox_problem(os.environ)


class Admission:
    """Takes the jobs of one spawn through the door, in order. `locks` are held until they are durable."""

    def __init__(self, service: Service, locks: ExitStack) -> None:
        self.service = service
        self.drafts: dict[str, Draft] = {}  # Those that the ledger does not know.
        self._locks = locks
        self._machine = Machine(service.home.tools, cache(partial(way_to_gha, service)))
        self._missions: dict[str, OpenMission | None] = {}
        self._earlier_jobs: dict[str, EarlierJob | None] = {}

    def now(self, substrate: Substrate, dry_run: bool = False) -> datetime:
        """Return the time by the clock of the state repo that a new job goes to."""
        if substrate == "local" or dry_run or not self.service.access.is_available:
            return self.service.clock()
        return self.service.now(self.service.gha().repo)

    def admit(
        self,
        wanted: Description,
        *,
        may_exist: bool = False,
        repeated: Record | None = None,
        decision: Decision | None = None,
    ) -> Draft:
        """Take one job through the door. `repeated` is the job of which this is a copy."""
        wanted = _with_trust(wanted)
        _refuse_keys(wanted)
        mission = self._mission(wanted)
        is_known = may_exist and self.service.ledger.get(wanted.id)
        if is_known:  # It will not be started again, so it asks nothing of its mission.
            mission = None
        rules = replace(rules_for(self.service, self._approvers(wanted)), machine=None if is_known else self._machine)
        if mission:
            also_pushed = self._news_for(mission, wanted, decision)
            rules = replace(rules, mission=mission.rules, purse=mission.purse, also_pushed=also_pushed)
        wanted, earlier = self._with_daily_limits(wanted), self._earlier(wanted, repeated)
        if is_known:  # Nor does it need the work of the jobs before it.
            earlier = replace(earlier, after=[EarlierJob(replace(job.record, result=None)) for job in earlier.after])
        try:
            change = first_commit(wanted, rules, earlier)
        except HoldsSecret as error:
            if not (public := _held_by_base(wanted.repo, error.values)):
                raise
            change = first_commit(wanted, replace(rules, public=public), earlier)
        job = change.record.job
        if mission and not job.dry_run:
            mission = self._missions[mission.rules.run.id] = mission.with_job(job, decision)
        draft = Draft(change, wanted.caps, may_exist=may_exist, mission=None if job.dry_run else mission)
        if not is_known:
            self.drafts[job.id] = draft
        return draft

    def _mission(self, wanted: Description) -> OpenMission | None:
        group = wanted.group
        if not (group and may_be_run_id(group)):
            return None
        if not self._missions:
            self._locks.enter_context(missions_lock(self.service))
        if group not in self._missions:
            self._missions[group] = self.service.hooks.open_mission(self.service, group, wanted.dry_run)
        return self._missions[group]

    def _news_for(self, mission: OpenMission, wanted: Description, decision: Decision | None) -> dict[str, bytes]:
        """Return what the job brings to the run's branch in its state repo: all of it, or just its decision."""
        run = mission.rules.run.with_decisions(filter(None, [decision]))
        if (self.service.gha().repo if wanted.substrate == "gha" else None) not in mission.tips:
            return run.to_files()
        return {DECISIONS: decision.to_line()} if decision else {}

    def _approvers(self, wanted: Description) -> Sequence[str]:
        if not wanted.queued or wanted.cancel:
            return ()
        from dispatcher.jobs.approvers import approvers_of

        return approvers_of(self.service, self.service.gha().repo if wanted.substrate == "gha" else None)

    def _with_daily_limits(self, wanted: Description) -> Description:
        """Add this home's daily limits. If it has none, a copy keeps those of its original."""
        if wanted.substrate == "local" or (limits := chosen_limits(self.service)) == (None, None):
            return wanted
        caps = wanted.caps.model_copy(update={"daily_tokens": limits[0], "daily_usd": limits[1]})
        return wanted.model_copy(update={"caps": caps})

    def _earlier(self, wanted: Description, repeated: Record | None) -> Earlier:
        after = list(filter(None, map(self._earlier_job, wanted.after)))
        # A copy has the changes that its original was given, and their job may be gone.
        continued = None
        if wanted.continues and (not repeated or wanted.continues == repeated.id):
            from dispatcher.jobs.code.patches import earlier_job

            continued = earlier_job(self.service, find(self.service, wanted.continues), to_continue=True)
        earlier = Earlier(
            after=after,
            continued=continued,
            round_before=self._round_before(wanted),
            repeated=repeated and with_outside_text(self.service, repeated),
        )
        if not (wanted.repo and wanted.repo.base) or (wanted.repo.path and Path(wanted.repo.path).is_dir()):
            return earlier
        # Only a runner can see that base. The earlier jobs' patches have been searched, but only for their own secrets.
        jobs = [record.job for record in earlier.records]
        return replace(earlier, searched=frozenset().union(*(secret_names(j.kind, j.repo, os.environ) for j in jobs)))

    def _earlier_job(self, job_id: str) -> EarlierJob | None:
        """Return None for a job whose branch was deleted."""
        if draft := self.drafts.get(job_id):
            return EarlierJob(draft.change.record)
        if job_id not in self._earlier_jobs:
            from dispatcher.jobs.code.patches import earlier_job

            self._earlier_jobs[job_id] = earlier_job(self.service, find(self.service, job_id))
        return self._earlier_jobs[job_id]

    def _round_before(self, wanted: Description) -> Record | None:
        is_repeat_without_history = wanted.every or (wanted.retry_of and wanted.thread_type == "heartbeat")
        if not wanted.thread or wanted.round == 1 or is_repeat_without_history:
            return None
        for entry in reversed(rounds_of(self.service, wanted.thread)):
            if entry.round < wanted.round and (record := records_of(self.service, [entry]).get(entry.id)):
                return with_outside_text(self.service, record)
        return None


def _with_trust(wanted: Description) -> Description:
    if not (wanted.repo and wanted.repo.environment and wanted.project):
        return wanted
    trusted = with_trust(owner_of_code(wanted.project), wanted.repo.environment)
    repo = wanted.repo.model_copy(update={"environment": trusted})
    return wanted.model_copy(update={"repo": repo})


def _refuse_keys(wanted: Description) -> None:
    members = wanted.lead_config.members.values() if wanted.lead_config else ()
    sources = [wanted.kind, wanted.repo and wanted.repo.environment, *(member.kind for member in members)]
    variables = [pair for source in sources if source for pair in source.env.items()]
    declared = (name for source in sources if source for name in source.secrets)
    refuse_keys(variables, [*secret_names(wanted.kind, wanted.repo, os.environ), *declared])


def _held_by_base(repo: Repo | None, values: frozenset[str]) -> frozenset[str]:
    """Return those of the values that the job's base commit is known to hold, so that they are no leak."""
    from dispatcher.jobs.code.clone import Clone

    if not (repo and repo.path and repo.base and (clone := Clone.around(Path(repo.path)))):
        return frozenset()
    with clone.scratch_repo() as scratch:
        return values - scratch.unknown_secrets(Redactor(values), repo.base).values
