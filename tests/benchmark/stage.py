"""A user with a state repo on the loopback GitHub, and ways to fill it and to time whole processes."""

import json
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from dispatcher.spawn.admission import Admission
from dispatcher.spawn.request import Request
from dispatcher.spawn.resolve import Resolver
from runner.contract.base import now
from runner.contract.events import Claim, Event
from runner.contract.result import Result, Usage
from runner.store.jobs import Change
from tests.rig.github import FakeGitHub
from tests.rig.github.workflow import Workflow
from tests.rig.user import BRANCHRUN, STATE_REPO, User

LATENCY = 0.05
HERE = Path(__file__).parent
EMPTY_TYPER = (sys.executable, str(HERE / "empty_typer.py"))
NAIVE = (sys.executable, str(HERE / "naive.py"))
SPAWN = ("spawn", "--kind", "codex", "--budget-tokens", 1000, "--async")
# A small process of its own, because a child's peak memory starts at its parent's, and the server's gits are ours too.
METER = """
import json, resource, subprocess, sys, time
started = time.perf_counter()
output = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
taken, used = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps([taken, used.ru_utime + used.ru_stime, used.ru_maxrss / 1000, output.stdout]))
sys.exit(output.returncode)
"""


class Row(NamedTuple):
    work: str
    ours: str
    baseline: str
    outcome: str
    target: str
    met: bool | None  # None: it has no target.


class Used(NamedTuple):
    seconds: float
    cpu: float  # Seconds, with those of its children.
    megabytes: float  # The peak of its largest process.
    output: str


@dataclass
class Stage:
    folder: Path
    github: FakeGitHub

    def user(self, name: str, *, on_github: bool = True) -> User:
        user = User(self.folder / name)
        del user.env["BRANCHRUN_POLL_INTERVAL"]
        if on_github:
            user.env |= self.github.env() | {"BRANCHRUN_STATE_REPO": f"{STATE_REPO}-{name}"}
            with self.no_latency():
                user.run("init")
        return user

    def sandbox(self, user: User | None = None) -> User:
        """Return a new machine, which has only this user's token and the name of their state repo."""
        sandbox = self.user(Path(tempfile.mkdtemp(prefix="sandbox-", dir=self.folder)).name, on_github=False)
        if user:
            sandbox.env |= self.github.env() | {"BRANCHRUN_STATE_REPO": user.env["BRANCHRUN_STATE_REPO"]}
        return sandbox

    def repo(self, user: User):
        return self.github.repos[user.env["BRANCHRUN_STATE_REPO"]]

    @contextmanager
    def no_latency(self):
        """Set something up, with no rate limit either."""
        before, self.github.latency = self.github.latency, 0
        with self.no_limits():
            yield
        self.github.latency = before

    @contextmanager
    def no_limits(self):
        before, self.github.limits.enforced = self.github.limits.enforced, False
        yield
        self.github.limits.enforced = before

    def requests(self, *kinds: str) -> int:
        return sum(request.kind in kinds for request in self.github.requests)


@contextmanager
def stage(folder: Path):
    with FakeGitHub(folder, validate=False) as github:
        github.latency, github.limits.enforced = LATENCY, True
        yield Stage(folder, github)


def seconds(user: User, *args, program=(BRANCHRUN,)) -> float:
    started = time.perf_counter()
    process = user.start(*args, program=program)
    _, errors = process.communicate()
    assert process.returncode == 0, errors
    return time.perf_counter() - started


def usage(user: User, *args, program=(BRANCHRUN,)) -> Used:
    process = user.start(*args, program=(sys.executable, "-c", METER, *program))
    output, errors = process.communicate()
    assert process.returncode == 0, output + errors
    return Used(*json.loads(output))


def medians(*measures, times: int = 15) -> list[float]:
    """Taken in turns, after one round that warms the caches."""
    rounds = [[measure() for measure in measures] for _ in range(times + 1)]
    return [statistics.median(column) for column in zip(*rounds[1:], strict=True)]


def spawn_running(stage: Stage, user: User, count: int, *, as_group: bool = True) -> list:
    """Spawn jobs that each get a run, claim them as its runner would, and return each record with its run."""
    item = {"task": "A task", "kind": "codex", "budget_tokens": 1000}
    if count > 1:
        item |= {"pack": 1, "max_parallel": count}
    with user.api() as jobs:
        entries = jobs.spawn_many([item] * count) if as_group else [jobs.spawn(**item) for _ in range(count)]
        ids = [entry.id for entry in entries]
        runs = {run.inputs["jobs"]: run for run in stage.repo(user).runs}
        store, claims = jobs.service.gha().store, []
        for record in store.records(ids).values():
            run = runs[record.id].set("in_progress")
            claim = Claim(nonce=record.id, started_at=now(), ticket=record.ticket, run_id=run.id)
            claims.append(Change(replace(record, claim=claim), {"stdout.log": record.id.encode() * 2500}))
        return [(record, runs[record.id]) for record in store.write(claims).values()]


def add_ended_runs(repo, count: int) -> None:
    commit = repo.tip("main")
    workflow = Workflow.at(repo, commit, "branchrun-job.yml")
    for number in range(count):
        payload = {"inputs": {"jobs": f"earlier-{number}", "ticket": f"{number:016x}"}}
        repo.github.queue(repo, workflow, "main", commit, "workflow_dispatch", payload, "octo").set(
            "completed", "success"
        )


def add_finished(user: User, count: int, substrate: str) -> None:
    """Branches as runners leave them, each with a 30 KB log, written straight to the state repo."""
    with user.api() as jobs:
        drafter = Resolver(Admission(jobs.service, ExitStack()), ())
        store = (jobs.service.gha() if substrate == "gha" else jobs.service.local).store
        for start in range(0, count, 500):
            changes = []
            for number in range(start, min(count, start + 500)):
                request = Request(task=f"Task {number}", kind="claude", substrate=substrate, repo="none")
                change = drafter.draft(request, (), None, None).change
                ended = now() - timedelta(seconds=1)
                result = Result.of(
                    change.record.job, None, f"Did {number}.", output="An answer. " * 100, usage=Usage.nothing()
                )
                events, claim = (Event(type="released", tokens=1),), Claim(nonce=str(number), started_at=ended)
                record = replace(change.record, events=events, claim=claim, result=result)
                changes.append(
                    replace(change, record=record, files={**change.files, "stdout.log": b"%9d\n" % number * 3000})
                )
            store.write(changes)
