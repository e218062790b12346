"""Which runs of the check a patch needs, and what to say when it does not stand."""

import hashlib
from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from runner.contract.base import FailReason
from runner.contract.files import ATTACHMENTS
from runner.contract.result import CheckRun, RunName, Verification
from runner.pages.words import outcome, some
from runner.stop import JobFailure
from runner.work.proof import programs
from runner.work.proof.runs import Runs
from runner.work.proof.shared import SharedRuns
from runner.work.proof.testfiles import ChangedTests, changed_tests
from runner.work.proof.verdict import is_accepted, really_failed, verdict_of
from runner.work.resources.rule import Starved
from runner.work.script import last_words

# A bug can be a hang, and then an unpatched tree must not take all of the job's time.
SHARE_OF_TIMEOUT = 1 / 3
_LEAST_SECONDS = 60
_WRAP_UP_SECONDS = 5
_KEPT_OUTPUT = 2000


@dataclass(frozen=True)
class Objection:
    """Why a patch does not stand. The agent hears it in a fix round, and the user in the end."""

    reason: str
    advice: str  # For the user alone.
    output: str = ""
    fails_as: FailReason = "verify"


class Prover:
    def __init__(self, runs: Runs, check: str) -> None:
        self._runs, self._check = runs, check
        self._job, self._checkout = runs.job, runs.checkout
        self._limit = self._job.limits.timeout * SHARE_OF_TIMEOUT

    def run_before(self, shared: SharedRuns, files: Mapping[str, bytes], surroundings: Hashable) -> CheckRun:
        """Call this once the workspace is set up. It ends the job if the check can never pass."""
        job, start = self._job, self._checkout.start
        is_workspace = start == self._checkout.latest and not job.checks_only
        # Where an inferred set-up has failed, the agent may well mend that.
        is_ready = not (job.checks_only or self._runs.agents_setup.failure)
        if is_ready:
            self._refuse_missing(self._runs.not_on_path(programs.called_for_sure(self._check)))

        def run() -> tuple[CheckRun, bool]:
            if is_workspace:
                return self._runs.on_copy("before", self._limit), is_ready
            return self._runs.on_tree("before", start, self._limit), self._runs.were_set_up.get("before", True)

        attached = {name: hashlib.sha256(data).digest() for name, data in files.items() if name.startswith(ATTACHMENTS)}
        kind = job.kind.model_dump_json(include={"setup", "services", "verify", "env", "secrets"})
        key = (start, repr(job.repo), repr(attached), kind, job.policy, job.limits.timeout, surroundings, is_ready)
        self.before, self._runs.were_set_up["before"] = shared.once(key, run, self._runs.watch.wait)
        # With the changes of earlier steps, set-up may well install it.
        before, has_setup = self.before, bool(job.setup)
        if is_ready and not before.passed and (is_workspace or not has_setup):
            self._refuse_missing(
                programs.found_missing(self._check, before.exit_code, before.output, has_setup=has_setup)
            )
        return before

    def judge(self, tree: str, fix_rounds: int) -> tuple[Verification, Objection | None]:
        """Run the check on the tree that a patch leads to."""
        start = self._checkout.start
        after = self._runs.on_tree("after", tree)
        were_set_up = self._runs.were_set_up
        if after.passed and were_set_up["after"] and not (self.before.passed or were_set_up["before"]):
            # The inferred set-up may have failed by chance, and then that run proves nothing.
            self.before = self._runs.on_tree("before", start, self._limit)
        runs: dict[RunName, CheckRun] = {"before": self.before, "after": after}
        limit = min(self._limit, max(_LEAST_SECONDS, 10 * after.seconds))
        tests = ChangedTests()
        if not after.passed and not self._job.checks_only:
            # This run only explains, so it must not cost the job its verdict.
            if (spare := self._runs.watch.clock.seconds_left() - _WRAP_UP_SECONDS) > after.seconds:
                with suppress(Starved):
                    runs["agent_folder"] = self._runs.in_agents_folder(min(limit, spare))
        elif after.passed and tree != start and not programs.only_reads_files(self._check):
            folder = self._job.repo.folder if self._job.repo else ""
            tests = changed_tests(self._checkout.mirror, start, tree, folder, self._check, self._job.kind.tests)
            runs |= self._with_other_tests(tests, tree, after, max(limit, 2 * after.seconds))

        verdict = verdict_of(runs, has_changes=tree != start)
        accepted = is_accepted(verdict, self.before, may_edit_tests=self._job.kind.may_edit_tests)
        verification = Verification(
            command=self._check,
            verdict=verdict,
            passed=accepted,
            exit_code=after.exit_code,
            output=after.output,
            runs=tuple(map(_shortened, runs.values())),
            fix_rounds=fix_rounds,
        )
        if accepted:
            return verification, None
        return verification, self._failed(runs) if verdict == "failed" else self._leans_on_tests(tests, runs)

    def unchecked(self, fix_rounds: int) -> Verification:
        """Return the verdict on a patch that is turned down without a run."""
        runs = (_shortened(self.before),)
        return Verification(command=self._check, verdict="failed", passed=False, runs=runs, fix_rounds=fix_rounds)

    def _with_other_tests(
        self, tests: ChangedTests, tree: str, after: CheckRun, limit: float
    ) -> dict[RunName, CheckRun]:
        if not tests.undone:
            return {}
        mirror, known = self._checkout.mirror, {tree: after}
        runs: dict[RunName, CheckRun] = {}

        def run(name: RunName, other: str) -> CheckRun:
            if other not in known:
                known[other] = self._runs.on_tree(name, other, limit)
            runs[name] = known[other].model_copy(update={"name": name})
            return runs[name]

        original = run("original_tests", mirror.replaced(tree, tests.undone))
        is_excused = False
        if not original.passed and tests.were_missed(self._check, original.output):
            is_excused = run("added_tests", mirror.replaced(tree, tests.alterations)).passed
        if is_excused or not really_failed(self.before, after):
            run("new_tests", mirror.replaced(self._checkout.start, tests.done))
        return runs

    def _failed(self, runs: Mapping[RunName, CheckRun]) -> Objection:
        after, own = runs["after"], runs.get("agent_folder")
        reason = f"`{self._check}` {outcome(after)}{last_words(after.output)}."
        advice = f"See `branchrun logs {self._job.id} --stderr`."
        were_set_up = self._runs.were_set_up
        if not (were_set_up["before"] or were_set_up["after"] or self.before.passed):
            return Objection(
                f"The inferred set-up fails with the patch as without it, and then {reason}",
                f"{advice} `branchrun verify {self._job.id} --setup CMD` checks it again, for no tokens.",
                after.output,
                fails_as="setup",
            )
        if own and own.passed:
            lacking = self._runs.lacking
            cause = (
                f"lacks {some(lacking)}" if lacking else "has no edit of an ignored file, or of one outside the repo"
            )
            reason = (
                f"`{self._check}` passes only in the agent's own folder. A clean tree with the patch {cause}, "
                f"and there it {outcome(after)}{last_words(after.output)}."
            )
            advice = "What is ignored comes back only after `git add -f`, and what is installed needs --setup."
        elif not self._job.repo:
            advice += " It ran in an empty folder: add `--repo .`."
        return Objection(reason, advice, after.output)

    def _leans_on_tests(self, tests: ChangedTests, runs: Mapping[RunName, CheckRun]) -> Objection:
        original = runs.get("added_tests", runs["original_tests"])
        return Objection(
            f"`{self._check}` passes only because the patch changes existing tests, or how they are run: "
            f"{some(list(tests.alterations or tests.undone))}. "
            f"With those as they were, it {outcome(original)}{last_words(original.output, 120)}.",
            f"If the tests were wrong, `branchrun verify {self._job.id} --may-edit-tests` accepts it, for no tokens.",
            original.output,
        )

    def _refuse_missing(self, program: str | None) -> None:
        if program:
            raise JobFailure(
                "setup",
                f"The check calls `{program}`, which is not installed or not on the PATH in the box, so the agent was "
                "not started. Mend the spelling, or install it with --setup, which can activate a venv. "
                "The box hides a script that only you may read: `chmod go+r` shows it.",
            )


def _shortened(run: CheckRun) -> CheckRun:
    return run.model_copy(update={"output": "" if run.passed else run.output[-_KEPT_OUTPUT:]})
