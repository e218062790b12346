"""What a new machine reads of a state repo: its present, and its history only when that is asked about."""

import json
from datetime import timedelta

import pytest

from dispatcher.features.upkeep import lines
from dispatcher.features.upkeep.publishing import publish_and_fold
from dispatcher.state.ledger.entry import Entry
from runner.contract.base import now
from tests.rig.probe import CAP, install_probe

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


def fold(user):
    """Do what the poll workflow does, without starting one."""
    with user.api() as jobs:
        publish_and_fold(jobs.service, has_swept=True)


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
    fold(user)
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
    fold(user)
    fresh = sandbox()
    job = fresh.spawn("true", *HELD)
    [addition] = {name for name in state.branches() if name.startswith("live/")} - {"live/all"}
    state.git("branch", "-D", addition)

    assert fresh.state(job) == "queued/approval"
    assert {line["id"] for line in fresh.ledger()} == {old, job}


def test_charges_are_settled_before_their_jobs_leave_the_list(user, state):
    job = user.spawn("x", "--substrate", "gha", "--async", kind="codex")
    user.run("cancel", job)

    fold(user)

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


def test_a_whole_id_never_stands_for_another_job_that_starts_like_it(user, sandbox):
    ended(user, "--id", "fix")
    fold(user)
    user.spawn("true", *HELD, "--id", "fix-2")
    fresh = sandbox()

    assert [fresh.entry(job)["id"] for job in ("fix-2", "fix")] == ["fix-2", "fix"]


@pytest.mark.whole
def test_a_retry_from_a_new_sandbox_starts_what_failed_for_want_of_the_job(user, sandbox):
    first = user.spawn("true", *HELD)
    user.spawn("echo next", "--substrate", "gha", "--async", "--after", first)
    user.run("reject", first)
    fold(user)
    user.run("continue", first, "true", "--hold", "--async")

    assert len(sandbox().run("retry", first, "--async").lines) == 2


@pytest.mark.whole
def test_a_sandboxs_own_limit_counts_the_jobs_that_it_has_not_read(user, model, github, state, sandbox):
    install_probe(user, model, github)
    fresh, limit = sandbox(), {"BRANCHRUN_DAILY_TOKEN_LIMIT": str(CAP + 1000)}
    user.spawn("true", "--substrate", "gha", "--async", kind="probe")
    state.runs[0].start().wait()
    fold(user)
    user.write("batch.yaml", "- echo more\n")
    [job] = user.run(
        "spawn", "--kind", "probe", "--batch", "batch.yaml", "--substrate", "gha", "--async", env=limit
    ).lines

    assert fresh.run("status", job, "--json", env=limit).json["reason"] == "budget"


def test_only_a_workflow_takes_a_job_off_the_list(user, state):
    job = ended(user)

    user.run("poll", "--publish")

    assert any(job in state.read(name, "live.json") for name in state.branches() if name.startswith("live/"))
