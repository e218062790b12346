"""Any order of spawn, claim, finish, cancel, poll and crash keeps the promises.

The store, ledger, budget and reconciler are the real ones. A runner is taken apart into its commits, so that other
things can happen between them. MACHINE_EXAMPLES=500 searches for longer.
"""

import os
import shutil
import tempfile
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from dispatcher.jobs.steer import cancel, decide_holds
from dispatcher.reconcile.poll import poll
from dispatcher.spawn.request import Request
from dispatcher.spawn.submit import spawn
from dispatcher.state.service import Service
from dispatcher.wiring import HOOKS
from runner.admit import claim
from runner.admit.site import Site
from runner.contract.kind import Kind
from runner.contract.result import Result, Usage
from runner.errors import OverBudget
from runner.loop import publish
from runner.store.branches import Conflict

pytestmark = pytest.mark.slow

LIMIT, CAP, USED = 450, 100, 30
KIND = Kind(kind="fake", binary="true", default_budget_tokens=CAP, sandbox="none")
PICK = st.integers(0, 99)


@dataclass
class Runner:
    job: str
    site: Site
    lock: int
    decided: list = field(default_factory=list)  # A commit that it has built and not yet written.
    working: bool = False


@seed(20261226)
class Jobs(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.service = Service(HOOKS, self.folder / "home", self.folder, {"daily_token_limit": LIMIT, "approvers": ()})
        self.service.local.start = self._start
        self.store = self.service.local.store
        self.printed, self.runners, self.started, self.finished, self.ends = [], [], Counter(), set(), {}

    def _start(self, ticket, ids):
        site = Site(self.store, self.folder, self.folder, {}, {"ticket": ticket.name}, print, 1)
        self.runners += [Runner(job, site, os.dup(ticket.file.fileno())) for job in ids]

    def _leave(self, runner):
        self.runners.remove(runner)
        os.close(runner.lock)

    def _entry(self, pick):
        return self.service.ledger.get(self.printed[pick % len(self.printed)])

    @rule(hold=st.booleans(), after=st.none() | PICK, batch=st.booleans())
    def spawn(self, hold, after, batch):
        earlier = (self.printed[after % len(self.printed)],) if after is not None and self.printed else ()
        with suppress(OverBudget):
            request = Request(task="x", kind=KIND, hold=hold and bool(self.printed), after=earlier, substrate="local")
            self.printed += [entry.id for entry in spawn(self.service, [request], batch=batch)]

    @precondition(lambda self: self.runners)
    @rule(pick=PICK, steps=st.integers(1, 4), succeeds=st.booleans())
    def claim_or_finish(self, pick, steps, succeeds):
        runner = self.runners[pick % len(self.runners)]
        for _ in range(steps):
            if runner in self.runners:
                self._step(runner, succeeds)

    def _step(self, runner, succeeds):
        if runner.decided:
            with suppress(Conflict):
                record = self.store.write([runner.decided.pop()])[runner.job]
                if record.result:
                    self.finished |= {runner.job} if runner.working else set()
                    self._leave(runner)
                else:
                    self.started[runner.job] += 1
                    runner.working = True
            return
        record = self.store.records([runner.job])[runner.job]
        if runner.working:
            result = Result.of(record.job, None if succeeds else "agent", "", usage=Usage(budget_tokens=USED))
            runner.decided.append(publish.finish(record, self.folder, result))
        elif claim.is_free(record):
            runner.decided.append(claim.take(record, runner.site))
        else:
            self._leave(runner)

    @precondition(lambda self: self.runners)
    @rule(pick=PICK)
    def duplicate_delivery(self, pick):
        runner = self.runners[pick % len(self.runners)]
        self.runners.append(Runner(runner.job, runner.site, os.dup(runner.lock)))

    @precondition(lambda self: self.runners)
    @rule(pick=PICK)
    def crash_a_runner(self, pick):
        self._leave(self.runners[pick % len(self.runners)])

    @precondition(lambda self: self.printed)
    @rule(cut=st.integers(1, 60))
    def crash_while_appending(self, cut):
        os.truncate(self.service.home.ledger, self.service.home.ledger.stat().st_size - cut)
        poll(self.service, remote=False)

    @precondition(lambda self: self.printed)
    @rule(pick=PICK)
    def approve_or_cancel(self, pick):
        if self._entry(pick).reason == "approval":
            decide_holds(self.service, [self._entry(pick)], approve=True, note=None, by="tester")
        else:
            cancel(self.service, [self._entry(pick)], confirm=False)

    @rule()
    def poll(self):
        poll(self.service, remote=False)

    @invariant()
    def promises_hold(self):
        entries = self.service.ledger.select()
        assert {entry.id for entry in entries} == set(self.printed)
        assert max(self.started.values(), default=0) <= 1
        assert sum(entry.charged_tokens for entry in entries if entry.reserved_on) <= LIMIT
        for entry in entries:
            if entry.is_final or entry.id in self.ends:
                assert self.ends.setdefault(entry.id, (entry.status, entry.reason)) == (entry.status, entry.reason)
            if self.started[entry.id]:
                assert all(self.store.records([earlier])[earlier].status == "done" for earlier in entry.after)

    def teardown(self):
        try:
            while self.runners or any(
                entry.reason == "runner" or entry.status == "running" for entry in self.service.ledger.open()
            ):
                while self.runners:
                    self._step(self.runners[0], succeeds=True)
                poll(self.service, remote=False)
            waiting = self.service.ledger.open()
            assert {entry.reason for entry in waiting} <= {"approval", "dependency", "budget"}
            cancel(self.service, waiting, confirm=False)
            self.promises_hold()
            for entry in self.service.ledger.select():
                expected = USED if entry.id in self.finished else CAP * self.started[entry.id]
                assert (entry.is_final, entry.charged_tokens) == (True, expected)
        finally:
            shutil.rmtree(self.folder)


TestJobs = Jobs.TestCase
TestJobs.settings = settings(
    max_examples=int(os.environ.get("MACHINE_EXAMPLES", 15)),
    stateful_step_count=25,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
