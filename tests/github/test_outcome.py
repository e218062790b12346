"""The colour of a run, and what a re-run advises."""

from types import SimpleNamespace

import pytest

from runner.loop.outcome import makes_red, rerun_page


def record(state, *, cancel=None, resumable=False):
    status, _, reason = state.partition("/")
    result = SimpleNamespace(reason=reason or None, resumable=resumable) if status in ("done", "failed") else None
    return SimpleNamespace(status=status, reason=reason or None, result=result, cancel=cancel)


@pytest.mark.parametrize(
    ("job", "first_run", "rerun", "advice"),
    [
        (record("done"), False, False, "retry a"),
        (record("failed/agent"), True, True, "retry a"),
        (record("failed/timeout", resumable=True), True, True, "resume a"),
        (record("failed/question"), True, True, "continue a"),
        (record("failed/cancelled", cancel="asked for"), False, True, "retry a"),
        (record("failed/cancelled"), True, True, "retry a"),
        (record("running"), False, True, "status a"),
        (record("queued/dependency"), False, True, "status a"),
        (None, False, True, "status a"),
    ],
)
def test_which_jobs_make_a_run_red(job, first_run, rerun, advice):
    assert (makes_red(job, is_passed_over=False), makes_red(job, is_passed_over=True)) == (first_run, rerun)
    assert f"`branchrun {advice}`" in rerun_page({"a": job}, None)
