"""Turning decisions into commits, and into packs of jobs that each need a runner."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property

from dispatcher.reconcile.backoff import has_just_died, kept_back
from dispatcher.reconcile.budget.allowance import Allowance
from dispatcher.reconcile.decide import Await, End, Resend, Restart, Start, decide, deleted
from dispatcher.reconcile.packs import Launch, OwnRun, kept_places
from dispatcher.state.ledger.projection import entry_of
from dispatcher.state.service import Service
from dispatcher.state.substrates.base import RunnerState, Substrate
from dispatcher.state.substrates.tickets import Ticket
from runner.admit.claim import given_back
from runner.admit.handover import EarlierJob, handed_on
from runner.admit.usage_limits.branch import UsageLimits
from runner.admit.usage_limits.rule import Go, Wait
from runner.contract.base import WaitReason
from runner.contract.events import Event
from runner.contract.job import Job
from runner.contract.record import Record
from runner.contract.result import Result, Usage
from runner.errors import BranchrunError
from runner.pages.words import waits_for_values
from runner.store.branches import Update
from runner.store.jobs import Change, JobStore

# Each holds a file open, and is sent after the others. Sent too long after its commit, it would be taken for dropped.
MOST_LAUNCHES = 40


def ended(change: Change, end: End, service: Service, substrate: Substrate) -> Change:
    record = change.record
    if not record.claim:
        now = service.now(substrate.state_repo)
        result = Result.of(record.job, end.reason, end.summary, usage=Usage.nothing(), finished_at=now)
        return replace(change, record=replace(record, result=result))
    from runner.loop.publish import leftover

    last = leftover(record, substrate.scratch(record.id), os.environ, end.reason, end.summary)
    assert last and last.record.result
    if not substrate.state_repo:
        return last
    result = last.record.result.model_copy(update={"finished_at": service.now(substrate.state_repo)})
    return replace(last, record=replace(last.record, result=result))


class Plan:
    """What one round does in one state repo. Its tickets stay locked until `tickets` is closed."""

    def __init__(
        self, service: Service, substrate: Substrate, tickets: ExitStack, own_run: OwnRun | None = None
    ) -> None:
        self.service = service
        self.substrate = substrate
        self.now = service.now(substrate.state_repo)
        self.allowance = Allowance(service, substrate, self.now)
        self.limits = UsageLimits(substrate.store.branches, self.now)
        self.changes: list[Change] = []
        self.launches: list[Launch] = []
        self.also: list[Update] = []  # What must be pushed together with the changes.
        self.has_more = False  # This round has no launch left for a job, or has ended one that others wait for.
        self.has_left_jobs = False  # Jobs are ready that it leaves to runs under way.
        self._tickets = tickets
        self._own_run = own_run
        self._joined = 0  # How many jobs that run is given.
        self._open: list[Record] = []
        self._kept: dict[str, int] = {}  # By group: the places that its runs under way are about to fill.
        self._records: dict[str, tuple[Record, JobStore] | None] = {}
        self._missing: dict[str, str] = {}  # What each job that waits for its variables is to say.
        self._under_way: Counter[str | None] = Counter()

    def add(self, jobs: Sequence[Change], runners: Mapping[str, RunnerState], others: Sequence[Record] = ()) -> None:
        """Decide about these jobs, oldest first. `others` only take up their groups' slots."""
        jobs = self._with_causes(sorted(jobs, key=lambda change: change.record.job.created), runners)
        records = [change.record for change in jobs]
        self._open = records
        self.allowance.expect(record.job for record in records if not (record.result or record.job.lead))
        earlier = self._earlier = self.service.ledger.get_many({i for record in records for i in record.job.after})
        unknown = {job_id for record in records for job_id in record.job.after} - earlier.keys()
        unlisted = {record.id for record in records} | self.substrate.store.tips(unknown).keys()
        self._under_way.update(r.job.group for r in [*records, *others] if _takes_a_slot(r))
        waiting = []
        for change in jobs:  # Ends come first, since they free slots and fail the jobs after them.
            record = change.record
            decision = decide(record, runners.get(record.id, RunnerState()), earlier, unlisted, self.now)
            if isinstance(decision, End):
                self._under_way[record.job.group] -= _takes_a_slot(record)
                self.changes.append(ended(change, decision, self.service, self.substrate))
                earlier[record.id] = entry_of(self.changes[-1].record, self.substrate.state_repo, None)
            else:
                waiting.append((change, decision))
        died = [change.record for change, decision in waiting if isinstance(decision, Restart)]
        last_claim = self.service.ledger.last_start(self.substrate.state_repo) if died else None
        pausing = kept_back(died, [change.record for change, _ in waiting], runners, last_claim, self.now)
        for change, decision in waiting:
            if isinstance(decision, Start | Restart) and change.record.id not in pausing:
                change = self._start(change)
            elif isinstance(decision, Await):
                change = self._await(change, decision)
            elif isinstance(decision, Resend):
                self._resend(change.record)
            self.changes.append(change)

    def _with_causes(self, jobs: Sequence[Change], runners: Mapping[str, RunnerState]) -> list[Change]:
        """Note on each job whose run has just died why the latest of those runs did. They mostly die alike."""
        died = [change.record for change in jobs if has_just_died(change.record, runners)]
        if not died:
            return list(jobs)
        latest = max(died, key=lambda record: record.dispatches[-1].ts)
        why = f"A run ended before it could take its job. {self.substrate.why_ended(runners[latest.id])}"
        event, ids = Event(ts=self.now, type="waiting", reason="runner", detail=why), {record.id for record in died}
        return [change.with_events(event) if change.record.id in ids else change for change in jobs]

    def _start(self, change: Change) -> Change:
        job = change.record.job
        if missing := next((job_id for job_id in job.after if not self._done(job_id)), None):
            if self._earlier[missing].commit:  # Only the clone was deleted, and a poll fetches it again.
                return self._wait(change, "dependency")
            return ended(change, deleted(missing), self.service, self.substrate)
        if job.after_elsewhere:  # Their changes are about to be copied to this state repo.
            try:
                if problem := self._exposure:
                    return ended(change, End("dispatch", problem), self.service, self.substrate)
            except BranchrunError as error:
                self.service.tell(str(error))
                return change
        allowed = self.limits.decide(change.record, None if self.substrate.state_repo else os.environ)
        if isinstance(allowed, Wait) and not self._lacks_values(job):
            return self._wait_for_limit(change, allowed)
        if self._is_anothers_to_judge(change.record):
            return change
        if not change.record.released and (why := self.allowance.used_up(job)):
            self.has_more = self.has_more or any(job.id in other.job.after for other in self._open)
            return ended(change, End("budget", why), self.service, self.substrate)
        released = self._release(change)
        if isinstance(released, str):
            return self._wait(change, released)
        own = self._own_run
        if own and own.takes(job, self._joined):
            self._joined += 1
            released = self._dispatched(released, own.ticket, own.id)
        elif self._is_left_to_a_run(change.record):
            self.allowance.leave(job)
            self.has_left_jobs = True
            return change
        elif launch := self._launch_for(job):
            released = self._join(released, launch)
        else:
            return released
        assert isinstance(allowed, Go)  # A job that lacks its values is not released.
        self.limits.note_start(job.id, allowed)
        return released

    def _is_left_to_a_run(self, record: Record) -> bool:
        """Return whether a job that has waited goes to a run which has just ended another, and not to a new one."""
        job = record.job
        has_waited = not record.released and record.reason in ("slot", "budget", "dependency")
        if not (has_waited and job.group and self.substrate.state_repo):
            return False
        if job.group not in self._kept:
            entries = self.service.ledger.select(group=job.group)
            self._kept[job.group] = kept_places(entries, self._open, job.limits.pack, self._own_run, self.now)
        self._kept[job.group] -= 1
        return self._kept[job.group] >= 0

    def _launch_for(self, job: Job) -> Launch | None:
        packs = (launch for launch in self.launches if job.group and launch.group == job.group)
        launch = next((launch for launch in packs if len(launch.ids) < min(launch.room, job.limits.pack)), None)
        return launch or self._launch(None, job.group, job.limits.pack)

    def _wait_for_limit(self, change: Change, wait: Wait) -> Change:
        record, now = change.record, self.now
        if record.released:
            self._under_way[record.job.group] -= 1
            return given_back(change, wait.event(now))
        return change.with_events(wait.event(now)) if wait.is_news(record, now) else change

    def _is_anothers_to_judge(self, record: Record) -> bool:
        """Return whether a job waits for the limit of a key that this command lacks, and so cannot look up."""
        until = record.waits_until
        return bool(until and self.now < until and self._lacks_values(record.job))

    @cached_property
    def _exposure(self) -> str | None:
        from dispatcher.state.exposure import exposure

        return exposure(self.service, self.substrate.state_repo)

    def _launch(self, ticket: str | None, group: str | None, room: int) -> Launch | None:
        if len(self.launches) == MOST_LAUNCHES:
            self.has_more = True
            return None
        self.launches.append(
            Launch(self._tickets.enter_context(Ticket(self.service.home.tickets, ticket)), group, room)
        )
        return self.launches[-1]

    def _await(self, change: Change, decision: Await) -> Change:
        """Let the job join a new pack that has all its open predecessors, so that a chain needs only one run."""
        for launch in self.launches:
            if len(launch.ids) < launch.room and decision.ids <= set(launch.ids):
                released = self._release(change)
                if not isinstance(released, str):
                    change = self._join(released, launch)
                break
        return self._wait(change, "dependency")

    def _resend(self, record: Record) -> None:
        launch = next((launch for launch in self.launches if launch.ticket.name == record.ticket), None)
        if launch := launch or self._launch(record.ticket, None, record.job.limits.pack):
            launch.ids.append(record.id)

    def _release(self, change: Change) -> Change | WaitReason:
        job = change.record.job
        is_released = change.record.released
        if not is_released and job.limits.max_parallel and self._under_way[job.group] >= job.limits.max_parallel:
            return "slot"
        if self._lacks_values(job):  # Pollers with and without them must agree on what else it waits for.
            return "budget" if not is_released and self.allowance.shortfall(job) else "variables"
        if is_released:
            return change
        event = self.allowance.reserve(job, change.record.times_given_back)
        if not event:
            return "budget"
        self._under_way[job.group] += 1
        return change.with_events(event)

    def _lacks_values(self, job: Job) -> bool:
        """Return whether a runner that inherits this command's variables would give the job other values."""
        if not job.variables:
            return False
        from runner.admit.variables import with_other_values

        if names := with_other_values(job, os.environ):
            self._missing[job.id] = waits_for_values(names)
            self.service.tell(f"Job {job.id} waits. {self._missing[job.id]}")
        return bool(names)

    def _done(self, job_id: str) -> tuple[Record, JobStore] | None:
        """Return an earlier job's record, if it is done and at hand."""
        entry = self._earlier.get(job_id)
        if entry and entry.status == "done" and job_id not in self._records:
            store = self.service.substrate(entry.state_repo).store
            record = store.records([job_id]).get(job_id)
            self._records[job_id] = (record, store) if record else None
        return self._records.get(job_id)

    def _join(self, change: Change, launch: Launch) -> Change:
        launch.ids.append(change.record.id)
        return self._dispatched(change, launch.ticket.name)

    def _dispatched(self, change: Change, ticket: str, run_id: int | None = None) -> Change:
        job, files = change.record.job, dict(change.files)
        for record, store in filter(None, map(self._done, job.after)):
            files |= handed_on(job, EarlierJob.read(record, store))
        cause = change.record.why_waiting if change.record.reason == "runner" else None  # Until a runner comes.
        event = Event(ts=self.now, type="dispatch", ticket=ticket, run_id=run_id, detail=cause)
        return replace(change, files=files).with_events(event)

    def _wait(self, change: Change, reason: WaitReason) -> Change:
        # Slots and budget free up and fill again all the time. A commit for each turn would only flood the branch.
        if change.record.reason == reason or (change.record.reason, reason) == ("budget", "slot"):
            return change
        detail = self._missing[change.record.id] if reason == "variables" else None
        return change.with_events(Event(ts=self.now, type="waiting", reason=reason, detail=detail))


def _takes_a_slot(record: Record) -> bool:
    return bool(record.released and not record.result and not record.job.lead)
