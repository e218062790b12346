"""Runs that die before their claim: one probe goes first, and the pauses grow."""

import json
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from dispatcher.reconcile.backoff import kept_back, pause_after
from dispatcher.state.substrates.base import RunnerState
from runner.contract.events import Event
from runner.contract.record import Record
from tests.rig.probe import later

START = datetime(2026, 1, 1, tzinfo=UTC)


def at(minutes):
    return START + timedelta(minutes=minutes)


def job(name, *sent, ticket=None):
    """A job that was sent at these minutes."""
    events = [Event(ts=at(minute), type="dispatch", ticket=ticket or f"{name}{minute}") for minute in sent]
    return Record(SimpleNamespace(id=name), tuple(events))


def going(died, minute, *, alive=(), last_claim=None):
    runners = {record.id: RunnerState("ended") for record in died} | {r.id: RunnerState("alive") for r in alive}
    kept = kept_back(died, [*died, *alive], runners, last_claim and at(last_claim), at(minute))
    return "".join(record.id for record in died if record.id not in kept)


def test_the_pause_doubles_up_to_half_an_hour():
    assert [pause_after(n) / timedelta(minutes=1) for n in (1, 2, 3, 4, 7, 5000)] == [0, 1, 2, 4, 30, 30]


@pytest.mark.parametrize(
    ("died", "minute", "world", "expected"),
    [
        ([job("a", 0), job("b", 0), job("c", 0)], 0, {}, "a"),
        ([job("a", 0, ticket="t"), job("b", 0, ticket="t"), job("c", 0)], 0, {}, "ab"),
        ([job("b", 0), job("c", 0)], 60, {"alive": [job("a", 0, 1)]}, ""),
        ([job("a", 0, 1), job("b", 0), job("c", 0)], 1.5, {}, ""),
        ([job("a", 0, 1), job("b", 0), job("c", 0)], 2, {}, "b"),
        ([job("a", 0, 1), job("b", 0, 2), job("c", 0)], 3.5, {}, ""),
        ([job("a", 0, 1), job("b", 0, 2), job("c", 0)], 4, {}, "c"),
        ([job("a", 0, 1), job("b", 0)], 3, {"last_claim": 2}, "ab"),
        ([job("a", 0, 1, 2), job("b", 0)], 3, {"last_claim": 2.5}, "b"),
        ([job("b", 5)], 5, {"last_claim": 2, "alive": [job("a", 1)]}, "b"),
    ],
    ids=[
        "one goes at once",
        "a pack goes together",
        "none goes beside a probe",
        "a second death brings a pause",
        "they take turns",
        "the pause has doubled",
        "and is over",
        "a claim frees all",
        "but not one that keeps dying",
        "a job that waits in a working pack is no probe",
    ],
)
def test_who_is_sent_again(died, minute, world, expected):
    assert going(died, minute, **world) == expected


def poll_after(user, **delta):
    with later(user, **delta) as jobs:
        jobs.poll()


def test_used_up_minutes_cost_a_few_probes_are_named_and_lose_no_job(user, github, state):
    github.minutes_used_up = True
    user.write("batch.yaml", json.dumps(["true"] * 20))
    ids = user.run(
        "spawn", "--kind", "shell", "--batch", "batch.yaml", "--pack", 1, "--substrate", "gha", "--async"
    ).lines

    for _ in range(3):
        user.run("poll")

    assert len(state.runs) == 21
    status = user.run("status", ids[-1])
    assert (status.stdout, "minutes are used up" in status.stderr) == ("queued\n", True)
    assert user.run("wait", *ids, "--timeout", 0, code=8).stderr.count("minutes are used up") == 2  # Per round.

    github.minutes_used_up, github.clock_offset = False, timedelta(minutes=2)
    user.run("poll")
    [probe] = state.runs[21:]
    probe.start().wait()
    assert sorted(run.inputs["jobs"] for run in state.runs[21:]) == sorted(ids)


@pytest.mark.parametrize("polls", [0, 2])
@pytest.mark.in_ci(0)
def test_after_a_day_of_dead_runs_the_job_fails_with_the_cause(user, github, state, polls):
    github.minutes_used_up = True
    job = user.spawn("x", "--substrate", "gha", "--async", kind="codex")
    for hour in range(polls):
        with later(user, hours=1 + hour) as jobs:
            assert "minutes" in jobs.status(job).summary

    poll_after(user, hours=26)

    assert (user.state(job), user.entry(job)["used_tokens"], len(state.runs)) == ("failed/dispatch", 0, 1 + polls)
    assert "minutes" in user.result(job)["summary"]
