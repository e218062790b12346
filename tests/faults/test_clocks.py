"""Machines whose clocks are wrong, or have slept."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from runner.store.server_clock import skew_of
from tests.rig.probe import later
from tests.rig.user import until

GHA = ("--substrate", "gha", "--async")


@pytest.mark.parametrize(("date", "seconds"), [(1000, 0), (991, 0), (1065, 0), (1160, 100), (1060 - 172_800, -172_800)])
def test_a_clock_is_right_if_the_servers_date_falls_near_the_request(date, seconds):
    assert skew_of(date, asked=1000, answered=1060) == timedelta(seconds=seconds)


@pytest.mark.parametrize("days", [-2, 2])
@pytest.mark.in_ci(2)
def test_a_wrong_clock_gets_no_fresh_allowance_erases_nothing_and_ends_no_job(user, new_user, github, state, days):
    user.run("budget", "--set-limit", 2_500_000, "--substrate", "gha")
    first = user.spawn("x", *GHA, kind="codex")
    wrong = new_user(**github.env())

    def run(*args):
        process = wrong.start_skewed(timedelta(days=days), *args)
        return process.communicate()[0].strip(), process.returncode

    second, _ = run("spawn", "--kind", "codex", "y", *GHA)
    assert run("spawn", "--kind", "codex", "z", *GHA) == ("", 77)

    today = datetime.now(UTC)
    days_kept = json.loads(state.git("show", "budget:budget.json"))["days"]
    assert {day: sorted(jobs) for day, jobs in days_kept.items()} == {str(today.date()): sorted([first, second])}
    assert [user.state(job) for job in (first, second)] == ["queued/runner"] * 2
    assert abs(datetime.fromisoformat(user.entry(second)["created"]) - today) < timedelta(hours=1)


@pytest.mark.parametrize("git_has_dates", [True, False])
@pytest.mark.in_ci(False)
def test_a_homes_own_limit_covers_both_substrates_though_its_clock_is_wrong(user, github, state, model, git_has_dates):
    github.clock_offset, github.git_has_dates = timedelta(days=2), git_has_dates
    user.env |= model.env() | {"BRANCHRUN_DAILY_TOKEN_LIMIT": "1500000"}
    job = user.spawn("x", *GHA, kind="codex")

    assert user.entry(job)["reserved_on"] == str((datetime.now(UTC) + github.clock_offset).date())
    user.run("spawn", "--kind", "codex", "--async", "y", code=77)


def test_a_runner_with_a_wrong_clock_stamps_githubs_time(user, github, state):
    github.clock_offset = timedelta(days=3)
    job = user.spawn("true", *GHA)

    state.runs[0].start().wait()

    result = user.result(job)
    assert (result["status"], datetime.fromisoformat(result["finished_at"]) - datetime.now(UTC) > timedelta(2)) == (
        "done",
        True,
    )


def test_a_local_job_whose_runner_is_alive_outlasts_a_weekend(user):
    job = user.spawn("sleep 600", "--async")
    until(lambda: user.state(job) == "running")

    with later(user, days=3) as jobs:
        assert jobs.status(job).status == "running"
