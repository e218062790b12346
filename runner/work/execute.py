"""The way of one job: credentials, checkout, install, set-up, the check before, agent, proof, result."""

from __future__ import annotations

import os
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from runner.agents.choice import Choice, choose
from runner.agents.session import AgentSession
from runner.box.availability import why_no_sandbox
from runner.box.base import Box
from runner.box.layout import Layout
from runner.box.mounts import path_folders
from runner.box.open import open_box
from runner.contract.base import FailReason
from runner.contract.files import ATTACHMENTS, EARLIER_SESSION, OUTPUT, RESULT, SKILLS
from runner.contract.job import Job, Repo
from runner.contract.result import Result
from runner.contract.secrets import Redactor, is_redactable
from runner.contract.session import Session
from runner.errors import BranchrunError
from runner.pages.words import some
from runner.stop import JobFailure, Stop
from runner.work.answer import judge, question_in, unfinished
from runner.work.branches import return_to_work
from runner.work.briefing import first_prompt, fix_prompt
from runner.work.changes import Changes
from runner.work.checkout import Checkout
from runner.work.conversation import Conversation, Prompt
from runner.work.environment.cache import Cache
from runner.work.environment.prepared import Prepared
from runner.work.environment.setups import SetUp, SetUps
from runner.work.harvest import harvest
from runner.work.install import Installer
from runner.work.interpreter import apart_from_path
from runner.work.journal import Journal
from runner.work.leading import Leading
from runner.work.passing import pass_on, without_code
from runner.work.patch import make_patch
from runner.work.proof.protect import protected
from runner.work.proof.prover import Objection, Prover
from runner.work.proof.runs import Runs
from runner.work.proof.shared import SharedRuns
from runner.work.report import Report
from runner.work.salvage import mark_agent, mark_secrets
from runner.work.spool import Spool
from runner.work.watch import Watch


@dataclass(frozen=True)
class Assignment:
    job: Job
    prompt: str
    files: Mapping[str, bytes]  # From the branch: input.patch, earlier/NN.patch, attachments/... and so on.
    folder: Path  # The job's scratch folder. What is to be published appears in its `spool`.
    tools: Path  # Installed binaries, shared between jobs and runners.
    environ: Mapping[str, str]  # The runner's own, secrets included.
    stop: Stop
    say: Callable[[str], None]  # Takes one redacted line of live progress.
    lead: Leading | None = None  # For a job that may spawn.
    shared: SharedRuns = field(default_factory=SharedRuns)  # With the runner's other jobs.
    used_up: frozenset[str] = frozenset()  # The accounts at their usage limit, which the job passes over.


def execute(assignment: Assignment) -> Result:
    """Run the job to its end, whatever that is. The result is also the last thing written to the spool."""
    try:
        if assignment.job.kept_from_code:
            job, files = without_code(assignment.job, assignment.files)
            result = _Execution(replace(assignment, job=job, files=files)).run()
            result = pass_on(assignment.job, assignment.files, assignment.folder, assignment.environ, result)
        else:
            result = _Execution(assignment).run()
        Spool(assignment.folder / "spool").write(RESULT, result.to_bytes())
        return result
    except Exception as error:  # Most likely the disk is full. The caller can still publish the result.
        job, environ = assignment.job, assignment.environ
        summary = f"The runner could not record the job ({error!r}). Check the disk of its machine, then retry it."
        result = Result.of(job, "lost", Redactor.for_job(job, environ).text(summary))
        with suppress(OSError):
            Spool(assignment.folder / "spool").write(RESULT, result.to_bytes())
        return result


class _Execution:
    def __init__(self, assignment: Assignment) -> None:
        self.assignment = assignment
        self.job, self.environ, self.stop = assignment.job, assignment.environ, assignment.stop
        self.layout = Layout(assignment.folder.resolve())
        self.spool = Spool(self.layout.root / "spool")
        self.report = Report(self.job, assignment.lead)
        self.stage: FailReason = "sandbox"  # What an unforeseen error is put down to.
        self.given = Session.parse(assignment.files.get(EARLIER_SESSION, b""))
        self.prover: Prover | None = None

    def run(self) -> Result:
        failure = None
        try:
            self.report.choice = self._choose()
        except JobFailure as error:
            failure = error
        more = list(self.report.choice.secret_values if self.report.choice else ())
        if lead := self.assignment.lead:
            more += (self.environ.get(name, "") for name in lead.config.secret_names)
        redactor = Redactor.for_job(self.job, self.environ, more)
        self.journal = Journal(self.spool, redactor, self.assignment.say)
        self.conversation = Conversation(self.report, self.given, self.journal, self.spool)
        self.watch = Watch(self.layout.root, self.job.limits.timeout, self.stop, self._refresh)
        if self.report.choice:
            self.layout.root.mkdir(parents=True, exist_ok=True)
            mark_secrets(self.job, self.layout.root, self.environ)
            with self.watch:
                failure = self._attempt(self.report.choice)
        self.journal.flush(self.report.usage, ended=True)
        return self.report.result(failure, harvest(self.layout, self.spool, redactor), self.journal)

    def _choose(self) -> Choice:
        job = self.job
        choice = choose(job, self.environ, self.assignment.used_up)
        # GitHub hands a workflow an empty value for a secret that does not exist.
        if missing := [name for name in job.kind.secrets if not self.environ.get(name)]:
            how = f"`branchrun secrets set {missing[0]}`" if job.substrate == "gha" else f"`export {missing[0]}=...`"
            raise JobFailure("auth", f"The job needs {', '.join(missing)}. Set it with {how}, then retry the job.")
        if short := [name for name in job.kind.secrets if not is_redactable(self.environ[name])]:
            self.report.notes.append(f"Not redacted, being too short to tell from ordinary text: {', '.join(short)}.")
        self.report.notes += choice.notes
        return choice

    def _attempt(self, choice: Choice) -> JobFailure | None:
        try:
            self._work(choice)
        except JobFailure as failure:
            return failure
        except (BranchrunError, OSError) as error:
            return JobFailure(self.stage, f"The {self.stage} step failed: {error}. Mend that, then retry the job.")
        except Exception as error:
            self.journal.stderr.write(traceback.format_exc().encode(errors="replace"))
            summary = f"The runner failed in the {self.stage} step ({error!r}). Please report it, with stderr.log."
            return JobFailure(self.stage, summary)
        return None

    def _work(self, choice: Choice) -> None:
        job, root, journal = self.job, self.layout.root, self.journal
        if problem := why_no_sandbox(job, self.environ):
            self.report.notes.append(
                f"The job ran without a sandbox, so it could reach whatever its user can. {problem}"
            )
        checkout, changes = self._check_out()

        self.stage = "install"
        installed = Installer(job, root, self.assignment.tools, self.environ, self.stop, journal).provide(choice)
        prefixes = [installed.prefix] if installed.prefix else []
        path = os.pathsep.join([*(str(prefix / "bin") for prefix in prefixes), *path_folders(self.environ)])

        self.stage = "sandbox"
        environ = {**self.environ, "PATH": path}
        with open_box(job, root, environ, readable=prefixes, refused=self.report.refused) as box:
            self.report.sandbox = box.sandbox
            places = (job, self.layout, box, checkout, journal, self.stop, self.watch)
            agents_folder = str(installed.prefix / "bin") if installed.prefix else None
            setups = SetUps(*places, Cache.among(self.assignment.tools), agents_folder, installed.companions)
            setup = self._set_up(setups, changes)
            before = None
            if job.kind.verify:
                self.stage = "verify"
                runs = Runs(*places, setups, setup)
                self.prover = Prover(runs, job.kind.verify)
                surroundings = (box.sandbox, *installed.companions)
                before = self.prover.run_before(self.assignment.shared, self.assignment.files, surroundings)
            if job.checks_only:
                objection = self._review(checkout, changes, 0)
            else:
                prompt = first_prompt(self.assignment.prompt, job, self.assignment.files, checkout, setup, before)
                choice = replace(choice, binary=installed.binary)
                if choice.agent and "PATH" in setup.exports:
                    choice = apart_from_path(choice, path)
                objection = self._ask_until_accepted(box, setup, choice, prompt, checkout, changes)
        if objection and (half_way := unfinished(journal.redactor.text(self.report.outcome.answer), job.kind)):
            raise JobFailure(objection.fails_as, f"{half_way.summary} {objection.reason}", resumable=True)
        if objection:
            more = "" if job.checks_only or objection.fails_as != "verify" else ", or spawn it with more --fix-rounds"
            kept = f" The work is kept: see `branchrun diff {job.id}`{more}."
            raise JobFailure(objection.fails_as, f"{objection.reason} {objection.advice}{kept}")
        self.stage = "output"
        judge(journal.redactor.text(self.report.outcome.answer), job.kind)

    @contextmanager
    def _session(self, box: Box, plain_box: Box, choice: Choice) -> Iterator[AgentSession]:
        self.stage = "agent"
        journal, lead = self.journal, self.assignment.lead
        hooks: dict[str, Any] = {"on_stdout": journal.stdout.write, "on_stderr": journal.stderr.write}
        hooks |= {"on_deed": journal.transcript.add, "plain_box": plain_box}
        if choice.agent:
            mark_agent(choice.agent, box, self.given, self.layout.root)
        job = lead.with_tools(box) if lead else self.job
        with ExitStack() as exits:
            self.report.session = exits.enter_context(
                AgentSession(job, choice, box, self.stop, on_step=journal.step, **hooks)
            )
            if lead:
                exits.enter_context(lead.serving(box, self.report.session.meter, journal, self.environ))
            yield self.report.session

    def _check_out(self) -> tuple[Checkout, Changes]:
        self.stage = "checkout"
        self.layout.create()
        for name, data in self.assignment.files.items():
            if name.startswith((ATTACHMENTS, SKILLS, OUTPUT)) and ".." not in PurePosixPath(name).parts:
                path = (self.layout.root if name.startswith(OUTPUT) else self.layout.inputs) / name
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)
                path.chmod(0o755 if data.startswith(b"#!") else 0o644)
        if (repo := self.job.repo) and repo.base:
            self.journal.step(f"Checking out {repo.name or os.path.basename(repo.path or '')} at {repo.base[:12]}")
        checkout = Checkout(self.job, self.layout)
        with self.watch.interruptible():
            checkout.fetch(self.assignment.files, self.environ, self.stop)
            changes = checkout.fill_for_agent()
        for note in checkout.notes:
            self.journal.step(note)
        self.report.notes += checkout.notes
        return checkout, changes

    def _set_up(self, setups: SetUps, changes: Changes) -> SetUp:
        if not self.job.setup or self.job.checks_only:
            return SetUp()
        self.stage = "setup"
        self.journal.step(f"Setting up{', as inferred' if setups.may_fail else ''}: {self.job.shown_setup}")
        setup = setups.run(setups.checkout.latest, for_agent=True)
        see = f"See `branchrun logs {self.job.id} --stderr`."
        if setup.failure and not setups.may_fail:
            raise JobFailure("setup", f"Setup {setup.failure.ending}, so the agent was not started. {see}")
        if setup.failure:
            self.journal.step("The inferred set-up failed, and the agent goes on without it")
            self.report.notes.append(
                f"The inferred set-up {setup.failure.ending}. {see} --setup gives another, or `none`."
            )
        # What the agent installs into an active venv is no work of its own.
        venv, workspace = Path(setup.exports.get("VIRTUAL_ENV") or "/"), setups.box.workspace.inside
        changes.disown([str(venv.relative_to(workspace))] if workspace in venv.parents else [])
        return setup

    def _ask_until_accepted(
        self, box: Box, setup: SetUp, choice: Choice, task: Prompt, checkout: Checkout, changes: Changes
    ) -> Objection | None:
        kind, prompt, program = self.job.kind, task, os.path.basename(choice.binary)
        prepared = Prepared(box, self.job, setup.exports, self.journal, partial(self.stop.request, "setup"))
        with self._session(prepared, box, choice) as session:
            for fix_rounds in range(self.job.limits.fix_rounds + 1):
                self.stage = "agent"
                with self.watch.interruptible():
                    changes.start_turn(others_ran=bool(self.job.setup or fix_rounds))
                self.journal.step(f"Running {program}" + (f" again, fix round {fix_rounds}" if fix_rounds else ""))
                self._ask(session, prepared, prompt, changes)
                if note := return_to_work(box, checkout.head, self.journal, self.stop):
                    self.report.notes.append(note)
                if question := question_in(self.journal.redactor.text(self.report.outcome.answer), kind):
                    raise question
                if not (objection := self._review(checkout, changes, fix_rounds)):
                    return None
                (self.layout.attachments / "verify.log").write_text(f"{objection.output or objection.reason}\n")
                prompt = fix_prompt(task, kind, objection)
        return objection

    def _ask(self, session: AgentSession, box: Prepared, prompt: Prompt, changes: Changes) -> None:
        self.report.asked = True
        outcome = self.conversation.ask(session, prompt)
        if theirs := changes.disown(box.services_files):
            self.report.note(f"The services write to {some(theirs)}, which is therefore not in the patch.")
        self.report.outcome = outcome if outcome.answer else replace(outcome, answer=self.report.outcome.answer)
        if (lead := self.assignment.lead) and lead.team_patch is not None:  # A team's lead changes no file itself.
            changes.adopt(lead.team_patch)
        if outcome.failure:
            raise outcome.failure

    def _review(self, checkout: Checkout, changes: Changes, fix_rounds: int) -> Objection | None:
        """Judge the patch as it would come back now."""
        job, prover = self.job, self.prover
        if not (prover or job.kind.protect):
            return None
        self.stage = "verify"
        tree = make_patch(changes, self.journal.redactor).tree
        # What an earlier job that is done has changed is not held against this one, so a thread can guard its tests.
        before = checkout.start if job.checks_only else checkout.accepted
        changed = checkout.mirror.differences(before, tree) if job.kind.protect else {}
        if touched := protected(changed, job.kind.protect, job.repo or Repo()):
            self.report.verdicts = {tree: prover.unchecked(fix_rounds)} if prover else {}
            return Objection(
                f"The patch touches {some(touched)}, which must stay unchanged.",
                f"Protected: {', '.join(job.kind.protect)}.",
            )
        if not prover:
            return None
        verification, objection = prover.judge(tree, fix_rounds)
        self.report.verdicts = {tree: verification}
        self.journal.step(f"Verdict: {verification.verdict}")
        return objection

    def _refresh(self) -> None:
        lead, usage = self.assignment.lead, self.report.usage
        self.journal.flush(usage + lead.children_usage if lead else usage)
