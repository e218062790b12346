"""Set-ups and checks take turns, and the waiting costs a job none of its time."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from time import monotonic

import pytest

from runner.admit.claim import WRAP_UP_SECONDS
from runner.work.execute import execute
from runner.work.resources.machine import quota_of
from runner.work.turns import Clock, Turns
from tests.work.bench import Run, wait_until, write


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, None),
        ({"cpu.max": "max 100000\n"}, None),
        ({"cpu.max": "50000 100000\n"}, 1),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.cfs_quota_us": "-1\n", "cpu.cfs_period_us": "100000\n"}, None),
        ({"cpu.cfs_quota_us": "200000\n", "cpu.cfs_period_us": "100000\n"}, 2),
    ],
)
def test_a_cgroups_quota_counts_as_whole_cores(tmp_path, files, cores):
    write(tmp_path, files)

    assert quota_of(tmp_path) == cores


class Time:
    seconds = 0

    def __call__(self):
        return self.seconds


def test_a_lead_is_not_charged_while_any_job_below_it_waits():
    time = Time()
    lead = Clock(100, math.inf, now=time)
    one, other = (Clock(50, math.inf, lead, time) for _ in range(2))

    time.seconds = 10
    with one.paused():
        time.seconds = 20
        with other.paused():
            time.seconds = 30
        time.seconds = 40
    time.seconds = 45

    assert [clock.seconds_left() for clock in (lead, one, other)] == [85, 35, 15]


def test_no_waiting_takes_a_job_past_the_end_of_its_run():
    time = Time()
    clock = Clock(100, 150, now=time)

    with clock.paused():
        time.seconds = 150
        assert clock.seconds_left() == 0

    assert "100 s before its time limit" in clock.why_over()


def test_a_job_has_time_to_publish_before_its_runner_is_killed(bench):
    turns = Turns(deadline=monotonic() + WRAP_UP_SECONDS)

    assert turns.start_clock(bench.job()).seconds_left() <= 0


def start(bench, turns, script="true", **options):
    said = []
    run = Run(replace(bench.assignment(script, **options), say=said.append, turns=turns), said)
    threading.Thread(target=lambda: run.future.set_result(execute(run.assignment)), daemon=True).start()
    return run


def is_waiting(run):
    return any(line.startswith("Waiting for a turn") for line in run.said)


def test_jobs_wait_for_a_set_up_without_being_charged_and_can_be_cancelled(bench):
    turns = Turns(count=1)
    first = start(bench, turns, setup="echo begun; sleep 600")
    first.wait_for("begun", "stderr.log")
    checked, set_up = start(bench, turns, verify="true"), start(bench, turns, setup="echo begun")
    wait_until(lambda: is_waiting(checked) and is_waiting(set_up))
    clock = turns._clocks[checked.assignment.job.id]

    assert start(bench, turns).result.status == "done"  # An agent needs no turn.
    left = clock.seconds_left()
    set_up.assignment.stop.request("cancelled", "Cancelled.")
    assert set_up.result.reason == "cancelled" and b"begun" not in set_up.spool.log("stderr.log")
    assert clock.seconds_left() == left

    first.assignment.stop.request("cancelled", "Cancelled.")
    assert (checked.result.verdict, is_waiting(first)) == ("no_change", False)


def test_one_turn_is_enough_for_jobs_that_share_a_set_up_and_a_check(bench):
    turns, repo = Turns(count=1), bench.repo({"a": "a"})
    first = bench.assignment("touch fixed", repo=repo, setup="touch ~/ready", verify="test -e fixed")
    others = [bench.assignment("touch fixed", repo=repo, setup="touch ~/ready", verify="test -e fixed") for _ in "ab"]

    with ThreadPoolExecutor() as pool:
        results = pool.map(execute, [replace(each, turns=turns, shared=first.shared) for each in (first, *others)])

    assert [result.verdict for result in results] == ["proven"] * 3
