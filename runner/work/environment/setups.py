"""Setting a tree up: by running the job's command, or from the cache."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial

from runner.box.base import Box
from runner.box.layout import Layout
from runner.contract.environment import AUTO
from runner.contract.job import Job
from runner.contract.secrets import Redactor
from runner.stop import Stop
from runner.work.checkout import Checkout
from runner.work.environment.cache import Cache, NotKept
from runner.work.environment.exports import Exports, as_variables, recorded, recording
from runner.work.environment.notes import LONGEST_NOTE
from runner.work.environment.steps import LAST_STEP, failed_step, take_steps, watching_in
from runner.work.environment.trace import Trace, Tracer
from runner.work.journal import Journal
from runner.work.script import Ran, run_script
from runner.work.watch import Watch

_NAMES_THE_JOB = re.compile(r"BRANCHRUN_|/job/(inputs|output)")


@dataclass(frozen=True)
class SetUp:
    """How a set-up has ended."""

    exports: Exports = field(default_factory=dict)
    failure: Ran | None = None


@dataclass
class SetUps:
    job: Job
    layout: Layout
    box: Box
    checkout: Checkout
    journal: Journal
    stop: Stop
    watch: Watch
    cache: Cache
    agents_folder: str | None  # The one on the PATH that holds the agent, if it was installed.
    companions: Sequence[str]  # The other programs in there.

    @property
    def may_fail(self) -> bool:
        return self.job.kind.setup == AUTO

    def run(self, tree: str, *, for_agent: bool) -> SetUp:
        """Set up this tree, which has just been put into the workspace beside a new home."""
        if not (command := self.job.setup):
            return SetUp()
        if not self._may_be_cached(command):
            return self._run_uncached(command)
        head = tree if for_agent else self.checkout.start
        with self.watch.interruptible():
            entries = self.checkout.mirror.entries(tree)
        files = {path: " ".join(entry) for path, entry in entries.items()}
        key, history = self._key, _digest(self.checkout.history, head)
        is_retry = self.job.retry_of and not self.job.resumes  # What is kept may be why the job failed.
        since = self.job.created.timestamp() if is_retry else 0

        def is_mentioned(name: str, read: list[str]) -> bool:
            places = [f":(literal){path}" for path in read] if len(read) < 1000 else ["."]
            return name in command or bool(read and self.checkout.mirror.holds(tree, os.fsencode(name), *places))

        def restore() -> SetUp | None:
            with self.watch.interruptible():
                fits = partial(Trace.holds_for, files=files, history=history, is_mentioned=is_mentioned)
                exports = self.cache.restore(key, self.layout.root, fits, since)
            if exports is None:
                return None
            self.journal.step("The set-up came from the cache")
            return SetUp(as_variables(exports, self.box))

        if done := restore():
            return done
        if tree != self.checkout.start:  # An agent has touched it.
            return self._run_uncached(command)
        with self.cache.turn(key, self.watch.wait):
            if done := restore():
                return done
            tracer, conversations = Tracer(self.layout.root), self.box.egress.conversations
            with self.watch.turn(), tracer.opened:
                began = self.watch.guard.mark()
                done, exports = self._run(command + LAST_STEP, watching_in(self.box))
                steps = take_steps(self.box)
                # One that went on after a write had failed may have left half a file.
                if not (done.failure or self.watch.guard.starved(began, "the set-up")):
                    self._keep(key, tracer, files, history, exports, conversations, steps)
            return done

    def _run_uncached(self, command: str) -> SetUp:
        with self.watch.turn():
            return self._run(command)[0]

    def _run(self, command: str, preamble: str = "") -> tuple[SetUp, Exports]:
        guard = self.watch.guard
        began = guard.mark()
        ran = run_script(self.box, preamble + recording(command, self.box), self.journal, self.stop)
        exports = recorded(self.box)
        if not guard.overrun and (damaged := guard.damaged(began, "perhaps a step of the set-up")):
            raise damaged
        return SetUp(failure=ran) if ran.exit_code else SetUp(as_variables(exports, self.box)), exports

    def _may_be_cached(self, command: str) -> bool:
        """Only a sandbox gives every job the same paths, and keeps agents away from the cache."""
        has_code = self.job.repo and not self.job.kept_from_code
        return bool(has_code and self.box.sandbox == "bubblewrap" and not _NAMES_THE_JOB.search(command))

    def _keep(
        self,
        key: str,
        tracer: Tracer,
        files: dict[str, str],
        history: str,
        exports: Exports,
        conversations: int,
        steps: bytes,
    ) -> None:
        secret = Redactor(self.box.variables.get(name, "") for name in self.job.kind.secrets)
        with self.watch.interruptible():
            try:
                if len(steps) >= LONGEST_NOTE:
                    raise NotKept("it runs too many commands to tell whether one has failed")
                if step := failed_step(self.job.setup or "", os.fsdecode(steps)):
                    raise NotKept(f"it went on after `{step}` had failed")
                # Behind TLS, a change on a server cannot be told from a download, so that one goes unnoticed.
                if self.box.egress.conversations != conversations:
                    raise NotKept("it may have changed something on a server")
                trace: Trace | None = tracer.trace(files, history)
                if not trace:
                    raise NotKept("it uses the job's attachments or output, or changes git's history")
                self.cache.keep(key, self.layout.root, trace, exports, secret, self.job.id)
            except (NotKept, OSError) as why:
                self.journal.step(f"The set-up is not cached: {why}")

    @cached_property
    def _key(self) -> str:
        """Name all that decides what a set-up does, apart from the tree and what it downloads."""
        job, home = self.job, self.layout.home
        variables = {name: value for name, value in self.box.variables.items() if name != "BRANCHRUN_JOB_ID"}
        folders = [folder for folder in variables.pop("PATH").split(":") if folder != self.agents_folder]
        settings = {str(path.relative_to(home)): path.read_bytes() for path in home.rglob("*") if path.is_file()}
        tools = [(folder, _changed_at(folder)) for folder in folders], self.companions
        network = job.policy.hosts, job.policy.endpoints, self.box.egress.routes.aliased
        return _digest(job.project, job.setup, sorted(variables.items()), sorted(settings.items()), tools, network)


def _changed_at(folder: str) -> int | None:
    """Return when a program in this folder was last installed or replaced."""
    with suppress(OSError):
        return os.stat(folder).st_mtime_ns
    return None


def _digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:40]
