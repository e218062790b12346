"""What 10,000 earlier jobs add to the work of a machine that has never seen them.

The baseline is a state repo with two jobs. CPU includes child processes, and bytes are all that GitHub sent. Figures
are medians of 3, each on a new home, with compiled code. The poll is not the day's sweep, which reads everything.

Measured                     with 10,000          with 2
a run's last step            0.70 s,    15.1 KB   0.75 s, 15.1 KB
one that ends a group        1.05 s,   384.7 KB   0.94 s, 18.7 KB
`status` of a finished job   0.41 s,     7.0 KB   0.41 s,  6.8 KB
`status` of a removed job    0.67 s,    12.1 KB   0.52 s,  5.7 KB
`status` of an open job      0.84 s,    11.5 KB   0.84 s, 11.5 KB
the poll, nothing new        1.27 s,    11.3 KB   1.18 s, 11.2 KB
the poll, one new job        2.41 s, 2,151.6 KB   1.59 s, 22.3 KB

A step that ends a group pushes the group's page, and before any push GitHub lists all branches: 370 KB for these 5,000.
That grows with the branches that `gc` has left, and holds for every step that pushes. `status` of a removed job reads
the archive's list of folders, which is full at 256 entries and 6 KB. A poll with news reads the published lines of the
last 14 days, for the overview.
"""

import os
import random
import statistics
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from dispatcher.spawn.admission import Admission
from dispatcher.spawn.request import Request
from dispatcher.spawn.resolve import Resolver
from runner.contract.base import now
from runner.contract.events import Claim, Event
from runner.contract.result import Result, Step, Usage
from runner.store.jobs import Change
from tests.benchmark.stage import Row, add_ended_runs, spawn_running, usage
from tests.rig.github.direct import check_out
from tests.rig.github.machine import Machine
from tests.rig.github.workflow import Workflow

JOBS = int(os.environ.get("HISTORY_JOBS", 10_000))
TURNS = int(os.environ.get("HISTORY_TURNS", 3))
TARGETS = {
    "a run's last step": 1.5,
    "a run's last step that ends a group": 1.5,
    "a new sandbox's `status` of a finished job": 1.5,
    "a new sandbox's `status` of a removed job": 1.5,
    "a new sandbox's `status` of an open job": 1.5,
    "the hourly poll, nothing new": 2,
    "the hourly poll, one new job": None,
}
_DICE = random.Random(1)
_WORDS = ["".join(_DICE.choices("etaoinshrdlucmfwyp", k=_DICE.randint(2, 9))) for _ in range(3000)]


def history(stage):
    repos = StateRepo(stage, "old", JOBS), StateRepo(stage, "new", 2)
    turns = [[repo.turn() for repo in repos] for _ in range(TURNS)]
    for index, (work, target) in enumerate(TARGETS.items()):
        old, new = (
            [statistics.median(column) for column in zip(*(turn[side][index] for turn in turns), strict=True)]
            for side in (0, 1)
        )
        cpu, size = old[0] / new[0], old[1] / new[1]
        yield Row(
            f"{work}, {JOBS:,} earlier jobs",
            f"{old[0]:.2f} s of CPU, {old[1] / 1000:,.1f} KB",
            f"{new[0]:.2f} s, {new[1] / 1000:,.1f} KB with 2",
            f"{cpu:.2f}x the CPU, {size:.2f}x the bytes",
            f"{target}x" if target else "none",
            max(cpu, size) <= target if target else None,
        )


class StateRepo:
    """Half of its jobs have been removed by the hourly poll, and the others have ended in the last six days."""

    def __init__(self, stage, name, count):
        self.stage, self.user = stage, stage.user(name)
        self.repo = stage.repo(self.user)
        with stage.no_latency():
            removed = self._add(count // 2, days=(31, 90))
            self._hourly()
            finished = self._add(count // 2, days=(0.1, 6))
            add_ended_runs(self.repo, count // 8)
            [(running, _)] = spawn_running(stage, self.user, 1)
            self._hourly()
        assert not self.repo.tip(f"job/{removed}") and self.repo.tip(f"job/{finished}")
        self.asked = [(finished, "done"), (removed, "done"), (running.id, "running")]
        self.repo.git("gc", "--quiet")  # As GitHub does.

    def turn(self):
        """End two more jobs, and return the CPU seconds and the bytes of each work in TARGETS."""
        of_group = self._after(as_group=True)
        self._hourly()
        alone, one_new, nothing_new = self._after(as_group=False), self._hourly(), self._hourly()
        return alone, of_group, *(self._status(*asked) for asked in self.asked), nothing_new, one_new

    def _after(self, as_group):
        with self.stage.no_latency():
            [(record, run)] = spawn_running(self.stage, self.user, 1, as_group=as_group)
            with self.user.api() as jobs:
                jobs.service.gha().store.write([_ended(Change(record), now())])
        variables = {"BRANCHRUN_JOBS": record.id, "BRANCHRUN_TICKET": record.ticket, "GITHUB_RUN_ID": str(run.id)}
        after = self._steps(run.workflow, ["after"], variables | {"GITHUB_EVENT_NAME": "workflow_dispatch"})
        run.set("completed", "success")
        return after

    def _status(self, job, expected):
        sandbox = self.stage.sandbox(self.user)
        self.stage.github.requests.clear()
        used = usage(sandbox, "status", job, "--json")
        assert f'"{expected}"' in used.output, used.output
        return used.cpu, self.stage.github.traffic().all_bytes

    def _hourly(self):
        return self._steps("branchrun-poll.yml", ["gc", "poll"], {"GITHUB_EVENT_NAME": "schedule"})

    def _steps(self, file, steps, variables):
        """Run these steps of a workflow on a new machine, with a run's token and variables."""
        github, repo, commit = self.stage.github, self.repo, self.repo.tip("main")
        workflow, sandbox = Workflow.at(repo, commit, file), self.stage.sandbox()
        machine = Machine(Path(tempfile.mkdtemp(dir=sandbox.folder)))
        check_out(repo, commit, machine)
        sandbox.env = {
            **github.runner_env,
            "HOME": str(machine.home),
            "RUNNER_TEMP": str(machine.temp),
            "GITHUB_ACTIONS": "true",
            "GITHUB_API_URL": github.api_url,
            "GITHUB_SERVER_URL": github.url,
            "GITHUB_REPOSITORY": repo.full_name,
            "GITHUB_WORKSPACE": str(machine.workspace),
            "GITHUB_STEP_SUMMARY": str(machine.summary),
            "GITHUB_SHA": commit,
            "GITHUB_REF_NAME": "main",
            "GITHUB_RUN_ID": "1",
            "GITHUB_RUN_ATTEMPT": "1",
            "GITHUB_TOKEN": github.add_token(workflow.permissions, "github-actions[bot]", [repo.full_name]),
            **variables,
        }
        entry = "dispatcher.entry.workflow"
        assert all(f"{entry} {step}" in workflow.text for step in steps), f"{file} no longer has {steps}"
        github.requests.clear()
        used = [usage(sandbox, step, program=(sys.executable, "-P", "-m", entry)) for step in steps]
        assert not any("stale" in one.output for one in used), used
        return sum(one.cpu for one in used), github.traffic().all_bytes

    def _add(self, count, days):
        """Write ended jobs straight to the state repo, every other fifty as a group, and return one's id."""
        ends = sorted(now() - timedelta(days=_DICE.uniform(*days)) for _ in range(count))
        changes = []
        with self.user.api() as jobs:
            for number, end in enumerate(ends):
                if number % 500 == 0:
                    drafter = Resolver(Admission(jobs.service, ExitStack()), ())
                group = f"night-{days[1]}-{number // 100}" if number % 100 >= 50 else None
                request = Request(task=_text(60), kind="claude", substrate="gha", repo="none")
                change = drafter.draft(request, (), group, None).change
                start = end - timedelta(minutes=5)
                record = replace(
                    change.record,
                    job=change.record.job.model_copy(update={"created": start}),
                    events=(Event(type="released", tokens=100_000, ts=start),),
                    claim=Claim(nonce=_DICE.randbytes(16).hex(), started_at=start),
                )
                changes.append(_ended(replace(change, record=record), end))
            for first in range(0, count, 500):
                jobs.service.gha().store.write(changes[first : first + 500])
        return changes[count // 2].record.id


def _ended(change, end):
    tokens = _DICE.randrange(100, 1000)
    used = Usage.nothing().model_copy(update={"input_tokens": tokens, "budget_tokens": tokens, "requests": 1})
    timeline = tuple(Step(seconds=_DICE.uniform(0, 300), text=_text(6)) for _ in range(8))
    fields = {"output": _text(200), "usage": used, "timeline": timeline, "finished_at": end}
    result = Result.of(change.record.job, None, _text(30), started_at=change.record.claim.started_at, **fields)
    # Most logs are too large to come with their commits.
    log = _text(_DICE.choice((300, 4000, 4000, 6000))).encode()
    return Change(replace(change.record, result=result), {**change.files, "stdout.log": log})


def _text(words):
    return " ".join(_DICE.choices(_WORDS, k=words))
