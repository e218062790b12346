"""The runner's main loop: claim jobs, run them side by side, and publish them.

Each round reads the branches, decides, and commits everything in one push. No step depends on the reply to an
earlier push, so a lost reply or a lost race only costs a round.
"""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from queue import Empty, SimpleQueue
from threading import Thread
from typing import TYPE_CHECKING

from runner.admit import claim
from runner.admit.handover import prompt_and_inputs
from runner.admit.site import Site
from runner.admit.usage_limits.branch import BRANCH as LIMITS_BRANCH
from runner.admit.usage_limits.runners import LimitKeeper
from runner.admit.variables import as_spawned
from runner.box.init import patiently
from runner.contract.files import PATCH, SESSION
from runner.contract.job import Job
from runner.contract.record import Record
from runner.contract.result import Result, Usage
from runner.errors import BranchrunError, Damaged, Declined, PushRefused, Unreachable
from runner.lead.children import Child, Children
from runner.loop import publish
from runner.loop.further import Further
from runner.loop.room import Room
from runner.stop import Stop
from runner.store.branches import Conflict
from runner.store.jobs import Change, branch_of
from runner.work import scratch
from runner.work.assignment import Assignment
from runner.work.execute import execute
from runner.work.proof.shared import SharedRuns
from runner.work.resources.rule import Starved
from runner.work.spool import Spool
from runner.work.turns import Turns

if TYPE_CHECKING:
    from runner.lead.server import LeadServer

# With no agent left to look after, the runner waits this long for the state repo. The spool outlasts it.
PATIENCE_SECONDS = 120
# On GitHub the spool dies with the run, and a result that has been paid for is worth some billed minutes.
OUTAGE_SECONDS = 30 * 60
LONGEST_CHECKPOINT_GAP = 300
# Jobs that start together tend to end together, and GitHub advises few pushes.
JOIN_SECONDS = 1.5
INTERRUPTED = (
    "The runner was told to stop: its run was cancelled, or its machine shut down. `branchrun retry` starts it again."
)


@dataclass
class Running:
    job: Job
    stop: Stop = field(default_factory=Stop)
    result: Result | None = None
    child: Child | None = None  # If a lead has spawned it.
    lead: LeadServer | None = None  # If it may spawn.


class Pack:
    def __init__(self, site: Site, ids: Sequence[str]) -> None:
        self.site = site
        self.waiting = dict.fromkeys(ids)
        self.running: dict[str, Running] = {}
        self._nonces: set[str] = set()
        self._shared = SharedRuns()
        self._turns = Turns(site.deadline)
        self._room = Room()
        self._cramped: set[str] = set()  # The jobs that have had to wait for memory.
        self._interrupted = False
        self._wake: SimpleQueue[None] = SimpleQueue()  # Unlike an Event, it is safe in a signal handler.
        self._limits = LimitKeeper(site)
        self._children = Children(site, self._limits, lambda: self._wake.put(None))
        self._further = Further(site, lambda: self._wake.put(None))
        self._checkpoint_gap = site.checkpoint_after or 0
        self._checkpoint_at = time.monotonic() + self._checkpoint_gap

    def interrupt(self) -> None:
        self._interrupted = True
        self._wake.put(None)

    @property
    def _has_jobs(self) -> bool:
        return bool(self.waiting or self.running or self._children.pending or self._further.is_at_work)

    def run(self) -> None:
        last_good = needed_since = time.monotonic()
        while self._has_jobs:
            try:
                pause = 0.0 if self._round() else self.site.look_every
                last_good = needed_since = time.monotonic()
            except Conflict:
                pause = 0.05
            except (BranchrunError, OSError) as error:
                patience = OUTAGE_SECONDS if self.running and isinstance(error, Unreachable) else PATIENCE_SECONDS
                if any(not job.result for job in self.running.values()):
                    needed_since = time.monotonic()
                elif self._interrupted or time.monotonic() - needed_since > patience:
                    raise
                self.site.say("runner", f"{error} Trying again.")
                pause = getattr(error, "retry_after", None) or min(
                    self.site.look_every, 1 + time.monotonic() - last_good
                )
            if self._has_jobs:
                self._sleep(pause)

    def _sleep(self, seconds: float) -> None:
        try:
            self._wake.get(timeout=seconds)
        except Empty:
            return
        if self._interrupted:
            for job in self.running.values():
                job.stop.request("cancelled", INTERRUPTED)
        until = time.monotonic() + (JOIN_SECONDS if self.site.checkpoint_after else 0)
        while time.monotonic() < until and any(not job.result for job in self.running.values()):
            time.sleep(0.05)
        while not (self._interrupted or self._wake.empty()):  # One round answers all who have called so far.
            self._wake.get()

    def _round(self) -> bool:
        """Do one round, and return whether the next has something to do at once."""
        self.waiting |= {job_id: None for job_id in self._further.collect() if job_id not in self.running}
        store, ids = self.site.store, [*self.waiting, *self.running, *self._children.collect()]
        missions = {job.lead: job.lead.mission for job in self.running.values() if job.lead and job.lead.mission}
        runs = [mission.run.branch for mission in missions.values()]
        store.branches.refresh(*map(branch_of, ids), *runs, LIMITS_BRANCH)
        records = store.load(store.tips(ids), on_unreadable=lambda error: self.site.say("runner", str(error)))
        self._settle(records)

        due = self.site.checkpoint_after is not None and time.monotonic() >= self._checkpoint_at
        changes = [self._tend(records[job_id], job, due) for job_id, job in self.running.items() if job_id in records]
        self._note_limits(records)
        self._room.begin_round(each.job for each in self.running.values() if not each.result)
        changes += [self._counted(self._take(records[job_id])) for job_id in self.waiting]
        for lead in missions:  # After the results, which follow every decision, and before any child is claimed.
            self._tend_mission(lead)
        changes += map(self._counted, self._children.changes(records, self._has_room))
        self._limits.publish()
        written = publish.write(self.site, [change for change in changes if change])
        if due:
            self._checkpoint_gap = min(self._checkpoint_gap * 2, LONGEST_CHECKPOINT_GAP)
            self._checkpoint_at = time.monotonic() + self._checkpoint_gap
        self._settle(records | written)

        unblocked = any(record.result or not record.released for record in written.values())
        if not (self.running or unblocked):
            self.waiting.clear()  # They wait for jobs that are not ours. The reconciler will send them again.
        if self._interrupted:
            self._further.give_up()
        elif not self.waiting:
            self._further.ask_if_due(sum(not job.child for job in self.running.values()))
        return unblocked and bool(self.waiting)

    def _note_limits(self, records: Mapping[str, Record]) -> None:
        """Learn from the results. Coming after `_tend`, this sees every one that the round publishes."""
        self._limits.begin_round()
        for job_id, job in self.running.items():
            if job.result and job_id in records:
                self._limits.note(records[job_id].job, job.result)

    def _take(self, record: Record) -> Change | None:
        if not self._has_room(record.job):  # It can still be ended or returned.
            change = claim.take(record, self.site)
            return None if change and change.record.claim else change
        change = self._limits.take(record)
        if change and change.record.claim:
            self._nonces.add(change.record.claim.nonce)
        return change

    def _has_room(self, job: Job) -> bool:
        if self._room.holds(job):
            return True
        if job.id not in self._cramped:
            self._cramped.add(job.id)
            self.site.say(job.id, "waits until the machine has the memory for it")
        return False

    def _counted(self, change: Change | None) -> Change | None:
        if change and change.record.claim:
            self._room.add(change.record.job)
        return change

    def _tend(self, record: Record, job: Running, checkpoint_due: bool) -> Change | None:
        folder = self.site.jobs / record.id
        if job.result:
            return publish.finish(record, folder, job.result)
        return publish.checkpoint(record, folder) if checkpoint_due else None

    def _tend_mission(self, lead: LeadServer) -> None:
        """Obey the owner's stops, and publish the lead's decisions. Trouble with that must not keep a result back."""
        assert lead.mission
        try:
            lead.obey_stops(self.site.store.branches)
            lead.mission.publish(self.site.store.branches)
        except (Damaged, Declined, PushRefused) as error:
            self.site.say(lead.job.id, str(error))

    def _settle(self, records: Mapping[str, Record]) -> None:
        """Start, stop and forget jobs as their branches say."""
        for child in self._children.settle(records):
            self._start(records[child.job.id], child)
        for job_id in list(self.waiting):
            record = records.get(job_id)
            if record and record.claim and record.claim.nonce in self._nonces and not record.result:
                self._start(record)
            elif record and claim.is_free(record) and record.ticket and not (self._interrupted or record.job.lead):
                continue  # Another lead's child is left alone: outside that lead, no budget covers it.
            else:
                self.site.say(
                    job_id, f"is {record.status}, and not for this runner to start" if record else "has no branch"
                )
            del self.waiting[job_id]

        for job_id, job in list(self.running.items()):
            record = records.get(job_id)
            if job.result and (not record or publish.is_published(record, job.result)):
                self.site.say(job_id, f"{job.result.status}: {job.result.summary}")
                scratch.remove(self.site.jobs / job_id)
                del self.running[job_id]
                self._further.note_end(job.job)
            elif not record or record.result:
                job.stop.request("cancelled", "The job was ended or removed while it ran.")
            elif record.cancel:
                job.stop.request("cancelled", claim.cancelled(record.cancel))

    def _start(self, record: Record, child: Child | None = None) -> None:
        # A child has left `pending` by now, so starting it must not depend on one more read of the store.
        branch = child.first.files if child else self.site.store.files(record)
        prompt, files = prompt_and_inputs(record.job, branch)
        limits = record.limits
        job = self.running[record.id] = Running(record.job, child.stop if child else Stop(), child=child)
        if limits.max_depth:
            from runner.lead.server import LeadServer

            above = self.running.get(record.job.lead or "")
            job.lead = LeadServer(record.job, branch, self._children, above.lead.tree if above and above.lead else None)
        if record.cancel:
            job.stop.request("cancelled", claim.cancelled(record.cancel))
        elif self._interrupted:
            job.stop.request("cancelled", INTERRUPTED)
        capped, environ = record.job.model_copy(update={"limits": limits}), as_spawned(record.job, self.site.environ)
        assignment = Assignment(
            job=capped,
            prompt=prompt,
            files=files,
            folder=self.site.jobs / record.id,
            tools=self.site.tools,
            environ=environ,
            stop=job.stop,
            say=partial(self.site.say, record.id),
            lead=job.lead,
            shared=self._shared,
            turns=self._turns,
            used_up=self._limits.start(capped, environ),
        )
        try:
            patiently(lambda: Thread(target=self._work, args=(job, assignment), name=record.id, daemon=True).start())
        except RuntimeError as error:
            starved = Starved("processes", str(error))
            self._end(job, Result.of(record.job, starved.reason, starved.summary, usage=Usage.nothing()), {})

    def _work(self, job: Running, assignment: Assignment) -> None:
        result = execute(assignment)
        # Once the main loop sees the result, it may remove the spool.
        spool = Spool(assignment.folder / "spool")
        work = {name: spool.log(name) for name in (PATCH, SESSION) if job.child}
        self._end(job, result, work)

    def _end(self, job: Running, result: Result, work: Mapping[str, bytes]) -> None:
        job.result = result
        if job.child:
            self._children.end(job.child, result, work)
        self._wake.put(None)
