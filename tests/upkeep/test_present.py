"""What a new machine reads of a state repo: its present, and its history only when that is asked about."""

import json
from datetime import timedelta

import pytest

from dispatcher.features.upkeep import lines
from dispatcher.state.ledger.entry import Entry
from runner.contract.base import now

HELD = ("--substrate", "gha", "--hold", "--async")


@pytest.fixture
def sandbox(new_user, github, state):
    return lambda: new_user(**github.env(), BRANCHRUN_STATE_REPO=state.full_name)


def ended(user, *options):
    job = user.spawn("true", *HELD, *options)
    user.run("reject", job)
    return job


def listed(state):
    assert [name for name in state.branches() if name.startswith("live/")] == ["live/all"]
    return set(json.loads(state.read("live/all", "live.json"))["jobs"])


def hourly(github, state):
    """Run the poll workflow, and return the jobs that it has read."""
    github.mode = "direct"
    run = github.trigger(state, "branchrun-poll.yml", "schedule").wait()
    github.mode = "manual"
    assert run.conclusion == "success", run.log
    ledger = run.machine.temp / "home/queue/tasks.jsonl"
    return {json.loads(line)["id"] for line in ledger.read_text().splitlines()}


def test_a_new_sandbox_reads_a_job_and_its_relatives_and_no_others(user, state, sandbox):
    old, removed, sibling, gone = ended(user), ended(user), *(ended(user, "--group", "g", "--id", i) for i in "xy")
    user.run("rm", removed, gone)
    user.run("poll", "--publish")
    assert listed(state) == set()
    held = user.spawn("echo more", *HELD, "--group", "g")

    for job in (old, removed):
        fresh = sandbox()
        assert (fresh.state(job), fresh.ledger()) == ("failed/cancelled", [])
    assert fresh.state(held) == "queued/approval"
    assert {line["id"] for line in fresh.ledger()} == {held, sibling, gone}
    assert fresh.result(gone)["reason"] == "cancelled"

    assert sandbox().state(old[:6]) == "failed/cancelled"
    assert len(fresh.run("list", "--json").json) == 5


def test_the_hourly_poll_reads_everything_once_a_day_and_after_a_removal(user, github, state):
    old, held = ended(user), user.spawn("true", *HELD)
    assert hourly(github, state) == {old, held}

    before = state.branches()
    assert hourly(github, state) == {held} == listed(state)
    assert state.branches() == before

    user.run("reject", held)
    assert hourly(github, state) == {held}
    assert (listed(state), json.loads(state.read("ledger", "tasks.jsonl").splitlines()[-1])["status"]) == (
        set(),
        "failed",
    )

    user.run("rm", old)
    assert hourly(github, state) == {old, held}
    github.clock_offset = timedelta(hours=25)
    assert hourly(github, state) == {old, held}


def test_a_home_that_finds_its_job_unlisted_reads_everything(user, state, sandbox):
    old = ended(user)
    user.run("poll", "--publish")
    fresh = sandbox()
    job = fresh.spawn("true", *HELD)
    [addition] = {name for name in state.branches() if name.startswith("live/")} - {"live/all"}
    state.git("branch", "-D", addition)

    assert fresh.state(job) == "queued/approval"
    assert {line["id"] for line in fresh.ledger()} == {old, job}


def test_charges_are_settled_before_their_jobs_leave_the_list(user, state):
    job = user.spawn("x", "--substrate", "gha", "--async", kind="codex")
    user.run("cancel", job)

    user.run("poll", "--publish")

    [charges] = json.loads(state.read("budget", "budget.json"))["days"].values()
    assert (listed(state), charges[job]["tokens"]) == (set(), 0)


def test_a_large_ledger_file_is_cut_into_parts_and_loses_no_byte(user, state, monkeypatch):
    monkeypatch.setattr(lines, "PARTS_IN_A_FOLDER", 2)
    facts = {"format": 8, "kind": "shell", "status": "done", "ts_utc": now() - timedelta(100), "summary": "é" * 400}
    text = b"damaged\n" + b"".join(Entry(id=f"j{number}", **facts).to_line() for number in range(1800))
    state.commit({"tasks.jsonl": text.decode()}, branch="ledger")

    jobs = []
    for _ in range(2):
        jobs.append(ended(user))
        user.run("poll", "--publish")

    paths = [*state.git("ls-tree", "-r", "--name-only", "ledger", "history").split(), "tasks.jsonl"]
    assert paths[:3] == ["history/000/000000.jsonl", "history/000/000001.jsonl", "history/001/000002.jsonl"]
    assert max(int(state.git("cat-file", "-s", f"ledger:{path}")) for path in paths) <= lines.PART_BYTES
    whole = "".join(state.git("show", f"ledger:{path}") + "\n" for path in paths).encode()
    assert [json.loads(line)["id"] for line in whole.removeprefix(text).splitlines()] == jobs
