"""Few runs for many jobs: a batch packs by default, and a run that has room takes further jobs."""

import json
from datetime import timedelta
from types import SimpleNamespace

import pytest

from dispatcher.reconcile.packs import OwnRun, kept_places
from dispatcher.state.ledger.entry import Entry
from runner.contract.base import now
from tests.rig.user import until

NOW = now()
OWN = OwnRun(id=1, ticket="t", group="g", busy=0, room=8, seconds_left=1000)


def batch(user, tasks, *options):
    user.write("batch.jsonl", "".join(json.dumps(task) + "\n" for task in tasks))
    return user.run(
        "spawn", "--kind", "shell", "--substrate", "gha", "--batch", "batch.jsonl", "--async", *options
    ).lines


@pytest.mark.parametrize(
    ("ended", "seconds_ago", "running", "own", "kept"),
    [
        ([2, 2, 2], 5, [2] * 5, None, 3),
        ([2, 2, 2], 5, [2] * 7, None, 1),
        ([2, 2, 2], 90, [2] * 5, None, 0),
        ([2, 2], 5, [], None, 0),
        ([2, 2], 5, [], OWN, 2),
        ([1, 1], 5, [1], OWN, 0),
    ],
)
def test_places_are_kept_only_while_somebody_is_sure_to_look_again(ended, seconds_ago, running, own, kept):
    facts = {"id": "j", "kind": "k", "status": "done", "ts_utc": NOW - timedelta(seconds=seconds_ago)}
    entries = [Entry(**facts, run_url=f"https://x/runs/{run}") for run in ended]
    job = SimpleNamespace(lead=None)
    records = [SimpleNamespace(claim=SimpleNamespace(run_id=run), ticket="t", job=job) for run in running]

    assert kept_places(entries, records, 8, own, NOW) == kept


def test_a_batch_asks_for_at_most_twenty_runs_of_eight(user, state):
    ids = batch(user, [f"echo {number}" for number in range(170)])

    assert [run.inputs["jobs"].split() for run in state.runs] == [ids[at : at + 8] for at in range(0, 160, 8)]
    assert [line["reason"] for line in user.ledger()[160:]] == ["slot"] * 10


def test_one_run_works_through_its_group_with_nobody_online(user, state):
    ids = batch(user, ["true", "true", "true", "false", "echo last"], "--pack", 2, "--max-parallel", 2)

    [run] = state.runs
    run.start().wait()

    assert len(state.runs) == 1
    assert [json.loads(state.read(f"job/{job}", "claim.json"))["run_id"] for job in ids] == [run.id] * 5
    assert run.conclusion == "failure" and all(job in run.summary for job in ids)
    [page] = state.git("ls-tree", "-r", "--name-only", "ledger", "groups").split()
    assert all(job in state.read("ledger", page) for job in ids)


def test_a_job_whose_timeout_outlasts_the_run_gets_a_new_one(user, state):
    batch(user, ["true", {"task": "echo long", "timeout": 350 * 60}], "--max-parallel", 1)

    state.runs[0].start().wait()

    assert [len(run.inputs["jobs"].split()) for run in state.runs] == [1, 1]


@pytest.mark.whole
def test_cancelling_a_job_does_not_cancel_the_run_that_takes_the_next(user, state):
    first, second = batch(user, ["sleep 600", "true"], "--max-parallel", 1)
    run = state.runs[0].start()
    until(lambda: user.state(first) == "running")

    user.run("cancel", first)

    assert run.wait().conclusion == "success"
    assert user.state(second) == ("done" if len(state.runs) == 1 else "queued/runner")


@pytest.mark.whole
def test_jobs_that_are_left_to_runs_which_have_ended_start_all_the_same(user, github, state):
    def spawn(task, *options):
        return user.spawn(task, "--group", "g", "--substrate", "gha", "--async", *options)

    after = [word for number in range(2) for word in ("--after", spawn(f"echo {number}"))]
    later = [spawn(f"sleep 600 # {number}", *after) for number in range(2)]
    state.runs[0].start().wait()
    state.runs[1].start()
    until(lambda: "claim.json" in state.git("ls-tree", "--name-only", f"job/{later[0]}"))
    github.clock_offset = timedelta(minutes=2)

    until(lambda: len(state.runs) == 3)

    assert state.runs[2].inputs["jobs"] == later[1]


@pytest.mark.whole
def test_a_job_that_a_run_was_given_and_never_heard_of_gets_another_run(user, state):
    code = state.read("main", path := "branchrun/code/dispatcher/entry/refill.py")
    state.commit({path: code.replace("ids=ours", "ids=[]")})
    ids = batch(user, ["echo 1", "echo 2"], "--max-parallel", 1)

    state.runs[0].start().wait()

    assert [run.inputs["jobs"] for run in state.runs] == ids
