"""The way of one job: credentials, checkout, install, set-up, the check before, agent, proof, result."""

from __future__ import annotations

import os
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from runner.agents.choice import Choice
from runner.agents.session import AgentSession
from runner.box.availability import why_no_sandbox
from runner.box.base import Box
from runner.box.mounts import path_folders
from runner.box.open import open_box
from runner.contract.base import FailReason
from runner.contract.files import EARLIER_SESSION, RESULT
from runner.contract.job import Repo
from runner.contract.result import Result
from runner.contract.secrets import Redactor
from runner.contract.session import Session
from runner.errors import BranchrunError
from runner.pages.words import running, some
from runner.stop import JobFailure
from runner.work.answer import judge, question_in, unfinished
from runner.work.aside import aside
from runner.work.assignment import Assignment
from runner.work.branches import return_to_work
from runner.work.briefing import first_prompt, fix_prompt
from runner.work.changes import Changes
from runner.work.checkout import Checkout
from runner.work.conflicts import unresolved
from runner.work.conversation import Conversation, Prompt
from runner.work.environment.cache import Cache
from runner.work.environment.prepared import Prepared
from runner.work.environment.setups import SetUp, SetUps
from runner.work.harvest import harvest
from runner.work.install import Installer
from runner.work.interpreter import apart_from_path
from runner.work.journal import Journal
from runner.work.passing import pass_on, without_code
from runner.work.patch import make_patch
from runner.work.proof.protect import protected
from runner.work.proof.prover import Objection, Prover
from runner.work.proof.runs import Runs
from runner.work.report import Report
from runner.work.resources.guard import Guard
from runner.work.resources.guarded import Guarded
from runner.work.resources.rule import Starved
from runner.work.salvage import MARKS, mark_agent, mark_secrets
from runner.work.spool import Spool
from runner.work.watch import Watch


def execute(assignment: Assignment) -> Result:
    """Run the job to its end, whatever that is. The result is also the last thing written to the spool."""
    try:
        with Guard(assignment.folder, assignment.stop) as guard:
            if assignment.job.kept_from_code:
                job, files = without_code(assignment.job, assignment.files)
                result = _Execution(replace(assignment, job=job, files=files), guard).run()
                result = pass_on(assignment.job, assignment.files, assignment.folder, assignment.environ, result)
            else:
                result = _Execution(assignment, guard).run()
            with suppress(Starved):  # The caller can publish it from memory.
                guard.patiently(lambda: Spool(assignment.folder / "spool").write(RESULT, result.to_bytes()))
        return result
    except Exception as error:  # The caller can still publish the result.
        job, environ = assignment.job, assignment.environ
        summary = f"The runner could not record the job ({error!r}). Check the disk of its machine, then retry it."
        failure = error if isinstance(error, Starved) else JobFailure("lost", summary)
        result = Result.of(job, failure.reason, Redactor.for_job(job, environ).text(failure.summary))
        with suppress(OSError):
            Spool(assignment.folder / "spool").write(RESULT, result.to_bytes())
        return result


class _Execution:
    def __init__(self, assignment: Assignment, guard: Guard) -> None:
        self.assignment, self.guard = assignment, guard
        self.job, self.environ, self.stop = assignment.job, assignment.environ, assignment.stop
        self.layout = guard.layout
        self.spool = Spool(self.layout.root / "spool")
        self.report = Report(self.job, assignment.lead)
        self.stage: FailReason = "sandbox"  # What an unforeseen error is put down to.
        self.given = Session.parse(assignment.files.get(EARLIER_SESSION, b""))
        self.prover: Prover | None = None
        self.has_begun = False

    def run(self) -> Result:
        failure = None
        try:
            self.report.choice = self.assignment.choose(self.report.notes)
        except JobFailure as error:
            failure = error
        more = list(self.report.choice.secret_values if self.report.choice else ())
        if lead := self.assignment.lead:
            more += (self.environ.get(name, "") for name in lead.config.secret_names)
        redactor = Redactor.for_job(self.job, self.environ, more)
        guard = self.guard
        self.journal = guard.patiently(lambda: Journal(self.spool, redactor, self.assignment.say))
        self.conversation = Conversation(self.report, self.given, self.journal, self.spool, guard)
        self.watch = Watch(guard, self.job, self.assignment.turns, self.stop, self.journal.step, self._refresh)
        if self.report.choice:
            guard.patiently(lambda: mark_secrets(self.job, self.layout.root, self.environ))
            with self.watch:
                failure = self._attempt(self.report.choice)
        guard.end_work()
        kept = (self.spool.folder, self.layout.root / MARKS)
        if guard.overrun:
            failure = self.stop.failure
            guard.clear(*kept, self.layout.workspace, self.layout.output, self.layout.mirror, aside(self.layout).root)
        found = harvest(self.layout, self.spool, redactor, guard.patiently)
        if guard.overrun:
            guard.clear(*kept)
        try:
            guard.patiently(lambda: self.journal.flush(self.report.usage, ended=True))
        except Starved:
            self.report.note("The disk was full, so the logs may lack their end.")
        return self.report.result(failure, found, self.journal)

    def _attempt(self, choice: Choice) -> JobFailure | None:
        notes = list(self.report.notes)

        def work() -> None:
            if self.has_begun:
                self.journal.step("The machine ran out of room, so the job is prepared again")
                self.report.notes[:] = notes
                self.guard.clear(self.spool.folder, self.layout.root / MARKS)
            self.has_begun = True
            self._work(choice)

        try:
            # An agent starts at most once, but all that comes before it can be done again.
            self.guard.patiently(work, lambda _: not (self.report.session or self.stop.failure))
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
        began = self.guard.mark()
        if problem := why_no_sandbox(job, self.environ):
            starved = self.guard.starved(began, problem)
            if starved and starved.resource == "processes":  # That must not cost the job its sandbox.
                raise starved
            self.report.notes.append(
                f"The job ran without a sandbox, so it could reach whatever its user can. {problem}"
            )
        checkout, changes = self._check_out()

        self.stage = "install"
        installed = Installer(job, self.guard, self.assignment.tools, self.environ, self.stop, journal).provide(choice)
        prefixes = [installed.prefix] if installed.prefix else []
        path = os.pathsep.join([*(str(prefix / "bin") for prefix in prefixes), *path_folders(self.environ)])

        self.stage = "sandbox"
        environ = {**self.environ, "PATH": path}
        with open_box(job, root, environ, readable=prefixes, refused=self.report.refused) as opened:
            box = Guarded(opened, self.guard)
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
        hooks |= {
            "on_deed": journal.transcript.add,
            "plain_box": plain_box,
            "seconds_left": self.watch.clock.seconds_left,
        }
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
        self.assignment.lay_out(self.layout)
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
        kind, prompt = self.job.kind, task
        patiently = self.guard.patiently
        prepared = Prepared(box, self.job, setup.exports, self.journal, partial(self.stop.request, "setup"))
        with self._session(prepared, box, choice) as session:
            for fix_rounds in range(self.job.limits.fix_rounds + 1):
                self.stage = "agent"
                with self.watch.interruptible():
                    patiently(partial(changes.start_turn, others_ran=bool(self.job.setup or fix_rounds)))
                self.journal.step(running(choice.binary, choice.model, fix_rounds))
                self._ask(session, prepared, prompt, changes)
                if note := patiently(lambda: return_to_work(box, checkout.head, self.journal, self.stop)):
                    self.report.notes.append(note)
                if question := question_in(self.journal.redactor.text(self.report.outcome.answer), kind):
                    raise question
                if not (objection := patiently(partial(self._review, checkout, changes, fix_rounds))):
                    return None
                log = self.layout.attachments / "verify.log"
                patiently(partial(log.write_text, f"{objection.output or objection.reason}\n"))
                prompt = fix_prompt(task, kind, objection)
        return objection

    def _ask(self, session: AgentSession, box: Prepared, prompt: Prompt, changes: Changes) -> None:
        self.report.asked, began = True, self.guard.mark()
        outcome = self.conversation.ask(session, prompt)
        if theirs := self.guard.patiently(lambda: changes.disown(box.services_files)):
            self.report.note(f"The services write to {some(theirs)}, which is therefore not in the patch.")
        self.report.outcome = outcome if outcome.answer else replace(outcome, answer=self.report.outcome.answer)
        if (lead := self.assignment.lead) and lead.team_patch is not None:  # A team's lead changes no file itself.
            self.guard.patiently(partial(changes.adopt, lead.team_patch))
        if failure := outcome.failure:
            may_be_starved = failure.reason in ("agent", "setup")  # The second is the death of a service.
            raise (may_be_starved and self.guard.starved(began, failure.summary)) or failure
        if starved := self.guard.damaged(began, "perhaps one of its commands, so its work may have gaps"):
            if not self.prover or any(self.layout.output.glob("*")):  # A check judges the patch, and no output file.
                raise starved
            self.report.note("The machine ran out of disk space, memory or processes for a moment. Check the work.")

    def _review(self, checkout: Checkout, changes: Changes, fix_rounds: int) -> Objection | None:
        """Judge the patch as it would come back now."""
        job, prover = self.job, self.prover
        if not (prover or job.kind.protect or job.conflicts):
            return None
        self.stage = "verify"
        tree = make_patch(changes, self.journal.redactor).tree
        if marked := unresolved(checkout.mirror, tree, job.conflicts):
            return Objection(f"Conflict marks are left in {some(marked)}.", "`branchrun continue` goes on from them.")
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
