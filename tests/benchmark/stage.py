"""A user with a state repo on the loopback GitHub, and ways to fill it and to time whole processes."""

import statistics
import sys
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
from tests.rig.github import FakeGitHub
from tests.rig.user import BRANCHRUN, STATE_REPO, User

LATENCY = 0.05
HERE = Path(__file__).parent
EMPTY_TYPER = (sys.executable, str(HERE / "empty_typer.py"))
NAIVE = (sys.executable, str(HERE / "naive.py"))


class Row(NamedTuple):
    work: str
    ours: str
    baseline: str
    outcome: str
    target: str
    met: bool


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

    def repo(self, user: User):
        return self.github.repos[user.env["BRANCHRUN_STATE_REPO"]]

    @contextmanager
    def no_latency(self):
        self.github.latency = 0
        yield
        self.github.latency = LATENCY

    def requests(self, *kinds: str) -> int:
        return sum(request.kind in kinds for request in self.github.requests)


@contextmanager
def stage(folder: Path):
    with FakeGitHub(folder, validate=False) as github:
        github.latency = LATENCY
        yield Stage(folder, github)


def seconds(user: User, *args, program=(BRANCHRUN,)) -> float:
    started = time.perf_counter()
    process = user.start(*args, program=program)
    _, errors = process.communicate()
    assert process.returncode == 0, errors
    return time.perf_counter() - started


def medians(*measures, times: int = 15) -> list[float]:
    """Taken in turns, after one round that warms the caches."""
    rounds = [[measure() for measure in measures] for _ in range(times + 1)]
    return [statistics.median(column) for column in zip(*rounds[1:], strict=True)]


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
