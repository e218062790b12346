"""Running a job's check: on a tree that the agent never touched, or in the agent's own folder."""

import math
import os
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

from runner.box.base import Box
from runner.box.layout import Layout
from runner.contract.job import Job
from runner.contract.result import CheckRun, RunName
from runner.pages.words import RUNS, outcome
from runner.stop import Stop
from runner.work.aside import aside, set_aside
from runner.work.checkout import Checkout
from runner.work.environment.prepared import Prepared
from runner.work.environment.setups import SetUp, SetUps
from runner.work.journal import Journal
from runner.work.script import run_script
from runner.work.watch import Watch

# What git, Python and the agents' own adapters leave behind explains no failure.
_BESIDE_THE_POINT = re.compile(r"\.git|__pycache__|\.\w+_cache|\.cache|\.[a-z]+-\w{8}")


@dataclass
class Runs:
    job: Job
    layout: Layout
    box: Box
    checkout: Checkout
    journal: Journal
    stop: Stop
    watch: Watch
    setups: SetUps
    agents_setup: SetUp
    lacking: list[str] = field(default_factory=list)  # What the agent's folders have, and the last failed `after` not.
    were_set_up: dict[RunName, bool] = field(default_factory=dict)  # False where an inferred set-up last failed.

    def on_copy(self, name: RunName, limit: float) -> CheckRun:
        """Run it on a copy of the workspace, which saves a set-up while the agent has not been there."""

        def run() -> CheckRun:
            with set_aside(self.layout, copied=("workspace", "home", "tmp", "output")):
                return self._check(name, limit, self.agents_setup)

        return self._guarded(name, run)

    def on_tree(self, name: RunName, tree: str, limit: float = math.inf) -> CheckRun:
        """Set the tree up anew, and run it there. Only what the run after writes to the output folder stays."""
        return self._guarded(name, partial(self._on_tree, name, tree, limit))

    def _guarded(self, name: RunName, run: Callable[[], CheckRun]) -> CheckRun:
        """Do a run. The bug may be that the code takes all memory, so without the patch that ends only the run."""
        if name not in ("before", "new_tests"):
            return run()
        with self.watch.guard.containing() as overruns:
            ran = run()
        return self._told(ran.model_copy(update={"outcome": "overran"})) if overruns and not ran.passed else ran

    def _on_tree(self, name: RunName, tree: str, limit: float) -> CheckRun:
        shared = ["output"] if name == "after" else []
        copied = [] if name == "before" else ["output"]
        with set_aside(self.layout, copied=copied, shared=shared):
            with self.watch.interruptible():
                self.checkout.fill_for_check(tree)
            run = self._set_up_and_check(name, tree, limit)
            if name == "after" and not run.passed:
                agents = aside(self.layout)
                self.lacking = [*_only_in(agents.workspace, self.layout.workspace)]
                self.lacking += [f"~/{path}" for path in _only_in(agents.home, self.layout.home)]
            return run

    def in_agents_folder(self, limit: float) -> CheckRun:
        with set_aside(self.layout, copied=["output"], shared=("workspace", "home", "tmp")):
            return self._check("agent_folder", limit, self.agents_setup)

    def not_on_path(self, programs: list[str]) -> str | None:
        """Return the first of these programs that the box lacks."""
        script = (
            f'for name in {shlex.join(programs)}; do command -v "$name" >/dev/null || {{ echo "$name"; exit 1; }}; done'
        )
        ran = run_script(self.box, script, self.journal, self.stop, self.agents_setup.exports) if programs else None
        return ran.output if ran and ran.output in programs else None

    def _set_up_and_check(self, name: RunName, tree: str, limit: float) -> CheckRun:
        if self.job.setup:
            self._announce(f"Setting up for the check {RUNS[name]}")
        setup = self.setups.run(tree, for_agent=False)
        ran = setup.failure
        # An inferred one may fail. But where it has worked before, a tree without it would fail for the wrong reason.
        is_fatal = not self.setups.may_fail or (name not in ("before", "after") and self.were_set_up["after"])
        if ran and is_fatal:
            failed = CheckRun(name=name, outcome="setup_failed", exit_code=ran.exit_code, seconds=0, output=ran.output)
            return self._told(failed)
        if ran:
            self.journal.step(f"The inferred set-up {ran.ending}")
        run = self._check(name, limit, setup)
        if ran and not run.passed:
            return run.model_copy(update={"output": f"The inferred set-up {ran.ending}.\n{run.output}"})
        return run

    def _check(self, name: RunName, limit: float, setup: SetUp) -> CheckRun:
        assert self.job.kind.verify
        self.were_set_up[name] = not setup.failure
        # That one run only explains, so it must not cost the job its verdict.
        on_death = None if name == "agent_folder" else partial(self.stop.request, "setup")
        box = Prepared(self.box, self.job, setup.exports, self.journal, on_death)
        with self.watch.turn():
            self._announce(f"Checking {RUNS[name]}")
            ran = run_script(box, self.job.kind.verify, self.journal, self.stop, limit=limit)
        ending: Literal["passed", "failed", "timed_out"] = "failed" if ran.exit_code else "passed"
        if ran.timed_out:
            ending = "timed_out"
        seconds = round(ran.seconds, 2)
        return self._told(
            CheckRun(name=name, outcome=ending, exit_code=ran.exit_code, seconds=seconds, output=ran.output)
        )

    def _announce(self, text: str) -> None:
        self.journal.step(text)
        self.journal.stderr.write(f"[branchrun: {text}]\n".encode())

    def _told(self, run: CheckRun) -> CheckRun:
        self.journal.step(f"The check {outcome(run)}")
        return run


def _only_in(one: Path, other: Path) -> Iterator[str]:
    """Yield what one folder has and the other lacks, the shallow first. Links are not followed."""
    folders = [Path()]
    for folder in folders:
        if not os.access(one / folder, os.R_OK | os.X_OK):
            continue
        for entry in sorted(os.scandir(one / folder), key=lambda entry: entry.name):
            path, is_folder = folder / entry.name, entry.is_dir(follow_symlinks=False)
            if _BESIDE_THE_POINT.fullmatch(entry.name):
                continue
            if not os.path.lexists(other / path):
                yield f"{path}/" if is_folder else str(path)
            elif is_folder and not os.path.islink(other / path):
                folders.append(path)
