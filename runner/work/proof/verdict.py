"""The verdict that follows from the runs of a check."""

from collections.abc import Mapping

from runner.contract.base import Verdict
from runner.contract.result import CheckRun, RunName


def verdict_of(runs: Mapping[RunName, CheckRun], *, has_changes: bool) -> Verdict:
    """Return the verdict on a check's runs.

    There is a run `added_tests` only where the check cannot pass without tests that the patch adds.
    """
    after = runs["after"]
    if not after.passed:
        return "failed"
    if not has_changes:
        return "no_change"
    original, added, new = runs.get("original_tests"), runs.get("added_tests"), runs.get("new_tests")
    needs_own_tests = original is not None and not original.passed
    if needs_own_tests and not (added and added.passed):
        return "tests_changed"
    # A check that failed for want of the patch's tests says nothing about the patch's code.
    if not needs_own_tests and really_failed(runs["before"], after):
        return "proven"
    if new and really_failed(new, after):
        return "proven"
    return "still_passes"


def is_accepted(verdict: Verdict, before: CheckRun, *, may_edit_tests: bool) -> bool:
    if verdict == "tests_changed":
        return before.passed or may_edit_tests
    return verdict != "failed"


def really_failed(run: CheckRun, after: CheckRun) -> bool:
    """Return whether a run's failure counts.

    A run that was cut off shows a hang only if the patched code needs far less time. Else the check is just slow.
    """
    if run.outcome == "timed_out":
        return after.seconds < run.seconds / 2
    return run.outcome == "failed"
