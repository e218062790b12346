"""Pushes that lose a race, get no answer, are refused, or are slow."""

import json
import os
from contextlib import nullcontext
from unittest import mock

import pytest

from dispatcher import Unconfirmed
from runner.contract.files import PROMPT
from runner.errors import PushRefused
from runner.store.branches import Conflict, Update
from runner.store.remote import RemoteBranches
from tests.rig.probe import later

GHA = ("--substrate", "gha", "--async")
TIMEOUT = "Unable to determine if workflow can be created or updated due to timeout"


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr("runner.store.remote.FIRST_PAUSE_SECONDS", 0.01)


def clone(github, folder):
    return RemoteBranches(folder, github.url, "octo/state", lambda: github.token)


@pytest.mark.parametrize("own_branch", [True, False])
def test_of_two_writers_who_decide_the_same_in_one_second_one_loses(github, tmp_path, own_branch):
    repo = github.create_repo("octo/state")
    first, second = clone(github, tmp_path / "a"), clone(github, tmp_path / "b")

    def updates(task):
        job = [Update("job/a", None, "Queue", {"task": task})] * own_branch
        return [*job, Update("budget", None, "Reserve", {"budget.json": b"{}"}, keep_history=False)]

    with mock.patch("runner.store.branches.time", mock.Mock(time=lambda: 1_800_000_000)):
        won = first.write(updates(b"first"))
        with pytest.raises(Conflict):
            second.write(updates(b"second"))

    assert {branch: repo.tip(branch) for branch in won} == won


@pytest.mark.parametrize("trouble", ["moved", "moved during the push", "refused", "lost reply", "none"])
def test_deletions_go_with_their_commit_or_not_at_all(github, tmp_path, trouble):
    repo, branches = github.create_repo("octo/state"), clone(github, tmp_path / "a")
    tips = branches.write([Update(name, None, "Add", {"name": name.encode()}) for name in ("job/a", "job/b", "ledger")])
    updates = [Update(name, tip, "Archive", {"a": b""}, delete=name != "ledger") for name, tip in tips.items()]

    def move_first(request, is_done):
        if not is_done and (trouble == "moved" or request.kind == "push") and repo.tip("job/b") == tips["job/b"]:
            repo.commit({"late": ""}, "job/b")

    error = {"moved": Conflict, "moved during the push": Conflict, "refused": PushRefused}.get(trouble)
    if error is Conflict:
        github.meddle = move_first
    elif error:
        github.refuse_pushes("push declined due to repository rule violations")
    elif trouble == "lost reply":
        github.fail("POST", "git-receive-pack", after=True, drop=True)
    with pytest.raises(error) if error else nullcontext():
        branches.write(updates)

    assert branches.tips("") == repo.branches()
    assert set(repo.branches()) == (set(tips) if error else {"ledger"})
    assert (repo.tip("ledger") == tips["ledger"]) == bool(error)


def spawn_in_doubt(user, github, monkeypatch, *args, arrives):
    """The push is sent, and from then on GitHub answers nothing."""
    push = RemoteBranches._push

    def push_into_an_outage(*arguments):
        github.fail("POST", "git-receive-pack", 502, after=arrives)
        try:
            push(*arguments)
        finally:
            github.fail("*", ".", 503, times=None)

    with monkeypatch.context() as patch:
        patch.setattr(RemoteBranches, "_push", push_into_an_outage)
        ran = user.run("spawn", *args, *GHA, code=8)
    assert "Do not spawn it again" in ran.stderr
    [job] = [ran.json["id"]] if "--json" in args else ran.lines
    assert user.state(job) == "queued/runner"
    github.heal()
    return job


@pytest.mark.parametrize("arrives", [True, False])
def test_a_spawn_whose_push_may_have_arrived_prints_its_id_and_the_job_runs_once(
    user, github, state, monkeypatch, arrives
):
    job = spawn_in_doubt(user, github, monkeypatch, "--kind", "codex", "x", arrives=arrives)

    user.run("poll")
    user.run("poll")

    assert [run.inputs["jobs"] for run in state.runs] == [job]
    assert user.run("budget", "--json").json["limits"][-1]["remaining_tokens"] == 4_000_000
    with user.api() as jobs:
        assert jobs.service.local.store.branches.git("for-each-ref").stdout == b""


def test_a_push_that_never_arrived_starts_nothing_a_day_later_but_can_be_retried(user, github, state, monkeypatch):
    job = spawn_in_doubt(user, github, monkeypatch, "--kind", "shell", "--json", "echo late", arrives=False)

    with later(user, hours=25) as jobs:
        jobs.poll()

    assert (user.state(job), state.runs) == ("failed/dispatch", [])
    again = user.run("retry", job, "--async").lines[0]
    assert "echo late" in state.git("show", f"job/{again}:{PROMPT}")


@pytest.mark.whole
def test_a_job_in_doubt_whose_id_another_machine_has_taken_is_told_of(user, new_user, github, state, monkeypatch):
    spawn_in_doubt(user, github, monkeypatch, "--kind", "shell", "--id", "same", "echo mine", arrives=False)
    new_user(**github.env()).spawn("echo theirs", "--id", "same", *GHA)

    for _ in range(2):
        assert "yours never started" in user.run("wait", "same", code=1).stderr
    assert (len(state.runs), (user.home / "unsent/same").read_text()) == (1, "echo mine")


@pytest.mark.parametrize("end", ["cancelled", "dispatch"])
@pytest.mark.in_ci("cancelled")
def test_a_job_that_cannot_be_delivered_stops_no_other_and_ends(user, github, state, monkeypatch, end):
    other = user.spawn("true", *GHA)
    stuck = spawn_in_doubt(user, github, monkeypatch, "--kind", "shell", "true", arrives=False)
    github.refuse_pushes("pre-receive hook declined", times=None, when=stuck)
    state.runs[0].cancel()

    assert (user.state(other), user.state(stuck)) == ("failed/cancelled", "queued/runner")

    if end == "cancelled":
        user.run("cancel", stuck)
    with later(user, hours=25) as jobs:
        jobs.poll()
    github.heal()
    user.run("poll")
    assert (user.state(stuck), state.tip(f"job/{stuck}")) == (f"failed/{end}", None)


def test_a_spawn_that_never_got_to_push_prints_no_id_and_leaves_nothing(user, github, state):
    github.fail("GET", "info/refs", 503, times=None)

    assert user.run("spawn", "--kind", "shell", "true", *GHA, code=1).stdout == ""

    github.heal()
    assert (user.run("list", "--json").json, state.runs) == ([], [])


def test_a_job_that_is_recorded_before_the_disk_fills_has_its_id_in_the_error(user):
    with user.api() as jobs, pytest.raises(Unconfirmed, match="No space") as raised:
        jobs.service.ledger.append = mock.Mock(side_effect=OSError(28, "No space left on device"))
        jobs.spawn("echo hi", kind="shell")

    [job] = raised.value.ids
    user.run("wait", job)
    assert user.result(job)["output"] == "hi\n"


def test_a_passing_refusal_costs_no_output(user, github, state):
    job = user.spawn("echo kept > $BRANCHRUN_OUTPUT/file", *GHA)
    hook = github.folder / "pre-receive"
    hook.write_text(
        "#!/bin/sh\nread old new ref\ngit cat-file -e $new:result.json 2>/dev/null || exit 0\n"
        f"echo >> {hook}.count; [ $(wc -l < {hook}.count) -gt 5 ] || {{ echo {TIMEOUT} >&2; exit 1; }}\n"
    )

    log = state.runs[0].start().wait().log

    assert TIMEOUT in log
    assert (user.state(job), state.git("show", f"job/{job}:output/file")) == ("done", "kept")


def test_what_a_rule_refuses_of_one_job_keeps_no_result_back(user, github, state):
    (github.folder / "pre-receive").write_text(
        "#!/bin/sh\nwhile read old new ref; do ! git grep -q FORBIDDEN $new || { echo GH013 >&2; exit 1; }; done\n"
    )
    tasks = ["echo fine", "printf FORBID%s DEN > $BRANCHRUN_OUTPUT/key; echo kept", "printf FORBID%s DEN"]
    user.write("batch.yaml", json.dumps(tasks))
    ids = user.run("spawn", "--kind", "shell", "--batch", "batch.yaml", "--pack", 3, *GHA).lines

    state.runs[0].start().wait()

    results = [user.result(job) for job in ids]
    assert [(result["reason"], result["output"]) for result in results] == [
        (None, "fine\n"),
        ("output", "kept\n"),
        ("output", ""),
    ]
    assert "output/key" in results[1]["withheld"]


@pytest.mark.whole
def test_a_push_that_drains_slowly_is_not_taken_for_stalled(github, tmp_path, monkeypatch):
    monkeypatch.setattr("runner.git.SILENT_SECONDS", 1)
    repo = github.create_repo("octo/state")
    github.upload_rate = 20_000

    tips = clone(github, tmp_path / "a").write([Update("job/a", None, "Finish", {"patch": os.urandom(300_000)})])

    assert repo.tip("job/a") == tips["job/a"]
    assert sum(request.kind == "push" for request in github.requests) == 1
