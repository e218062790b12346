"""A heartbeat is moved by polls alone."""

import json
from datetime import timedelta

import pytest

from dispatcher.features.queue import heartbeat
from runner.contract.base import now
from tests.rig.user import STATE_REPO

POLL = "branchrun-poll.yml"


def add_earlier(user, minutes, task, *, reversible=True, **fields):
    """An hourly heartbeat called `pulse` that was added so long ago."""
    with user.api() as jobs:
        jobs.service.clock = lambda: now() - timedelta(minutes=minutes)
        options = {"kind": "shell", **fields}
        return jobs.queue.add(task, reversible=reversible, every="1h", thread="Pulse", **options).job.id


def rounds(user, minutes_later=0):
    with user.api() as jobs:
        jobs.service.clock = lambda: now() + timedelta(minutes=minutes_later)
        jobs.poll()
        return jobs.service.ledger.select(thread="pulse")


def test_a_local_heartbeat_beats_when_due_until_it_is_stopped(user):
    add = ("queue", "add", "--kind", "shell", "--reversible", "--every", "60 min", "--thread", "pulse")
    first = user.run(*add, "echo $BRANCHRUN_JOB_ID").stdout.strip()
    user.run("wait", first)
    assert "exists" in user.run(*add, "true", code=2).stderr
    assert user.run("gc", "--done-days", 0, "--json").json == []
    report = user.home / "threads/pulse/report.md"

    assert (len(rounds(user, 55)), report.read_text()) == (1, f"{first}\n")
    one, two = rounds(user, 5 * 60 + 30)
    assert (two.round, two.created - one.created) == (2, timedelta(hours=5))
    user.run("wait", two.id)
    assert "pulse, every 60m, next" in user.run("queue", "list").stdout
    assert report.read_text() == f"{two.id}\n"

    user.run("queue", "stop", "pulse")

    assert [entry.reason for entry in rounds(user, 9999)] == [None, None, "cancelled"]
    assert (user.run("queue", "list", "--json").json, report.read_text()) == ([], f"{two.id}\n")


@pytest.mark.whole
def test_the_poll_workflow_starts_a_round_with_none_of_the_users_files(user, github, state, new_user):
    user.write(user.config / "kinds/own.yaml", "binary: cat\nprompt_template: '{{task}} {{task_id}}'\nsubstrate: gha\n")
    first = add_earlier(user, 0, "beat", kind="own")
    state.runs[0].start().wait()
    job = json.loads(state.read(f"job/{first}", "job.json")) | {"created": str(now() - timedelta(minutes=90))}
    state.commit({"job.json": json.dumps(job)}, f"job/{first}")
    assert len(state.runs) == 1
    github.mode = "direct"

    run = github.trigger(state, POLL, "workflow_dispatch").wait()
    github.wait_idle()

    assert run.conclusion == "success", run.log
    other = new_user(**github.env(), BRANCHRUN_STATE_REPO=STATE_REPO)
    one, two = rounds(other)
    assert (one.id, two.status) == (first, "done")
    assert (other.home / "threads/pulse/report.md").read_text() == f"beat {two.id}"
    other.run("queue", "stop", "pulse")
    assert [entry.reason for entry in rounds(user, 9999)] == [None, None, "cancelled"]


def test_two_pollers_start_a_round_once(user, github, state, new_user):
    add_earlier(user, 30, "true", substrate="gha")
    state.runs[0].start().wait()
    pollers = [user, new_user(**github.env(), BRANCHRUN_STATE_REPO=STATE_REPO)]
    [before] = {tuple(entry.id for entry in rounds(poller)) for poller in pollers}

    for poller in [*pollers, user]:  # Each acts on what it saw before any of them had pushed.
        with poller.api() as jobs:
            jobs.service.clock = lambda: now() + timedelta(minutes=40)
            heartbeat.tend(jobs.service, list(jobs.service.ledger.get_many(before).values()))

    assert len(state.runs) == 2
    assert [[entry.round for entry in rounds(poller)] for poller in pollers] == [[1, 2], [1, 2]]


def test_each_round_passes_the_gate_and_a_stopped_name_can_be_used_again(user):
    first = add_earlier(user, 90, "true", reversible=False)
    assert [entry.reason for entry in rounds(user)] == ["approval"]
    assert user.run("queue", "run", "--json").json == []
    user.run("approve", first)
    user.run("wait", first)
    assert [entry.reason for entry in rounds(user)] == [None, "approval"]

    user.run("queue", "stop", "PULSE")
    third = add_earlier(user, 0, "echo anew")
    user.run("wait", third)

    user.env["BRANCHRUN_HOLD_KINDS"] = "shell"
    assert [entry.reason for entry in rounds(user, 61)] == [None, "cancelled", None, "approval"]


def test_a_bad_heartbeat_is_refused(user):
    for args, cause in [
        (("--every", "1h"), "--thread"),
        (("--every", "soon", "--thread", "a"), "is not a time"),
        (("--every", "5", "--thread", "a"), "no interval"),
        (("--every", "0m", "--thread", "a"), "no interval"),
        (("--every", "1 month", "--thread", "a"), "is not a time"),
        (("--every", "1h", "--thread", "../a"), "cannot name a thread"),
    ]:
        assert cause in user.run("queue", "add", "task", *args, code=2).stderr
    assert "no heartbeat" in user.run("queue", "stop", "absent", code=2).stderr
    assert user.ledger() == []
