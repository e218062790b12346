"""What GitHub can do to a job, and how the reconciler answers."""

import json
import shutil
import time
from dataclasses import replace

import pytest

from runner.contract.base import now
from runner.contract.events import Claim
from runner.store.jobs import Change
from tests.rig.probe import later
from tests.rig.user import until

GHA = ("--substrate", "gha", "--async")
pytestmark = pytest.mark.usefixtures("state")


def state_after(user, job, **delta):
    with later(user, **delta) as jobs:
        entry = jobs.status(job)
    return "/".join(filter(None, (entry.status, entry.reason)))


def claimed(user, state):
    """A job whose run has claimed it and has then gone silent."""
    job = user.spawn("x", *GHA, kind="codex")
    run = state.runs[-1].set("in_progress")
    with user.api() as jobs:
        store = jobs.service.gha().store
        claim = Claim(nonce="n", started_at=now(), ticket=run.inputs["ticket"], run_id=run.id, run_attempt=1)
        store.write([Change(replace(store.records([job])[job], claim=claim))])
    return job, run


@pytest.mark.parametrize(("has_run", "drop"), [(False, False), (True, True)])
def test_a_dispatch_with_no_answer_is_repeated_at_once_unless_its_run_shows(user, github, state, has_run, drop):
    github.fail("POST", "/dispatches$", 502, after=has_run, drop=drop)

    job = user.spawn("true", *GHA)

    assert [run.inputs["jobs"] for run in state.runs] == [job]
    assert (state_after(user, job, minutes=2), len(state.runs)) == ("queued/runner", 1)


def test_an_outage_costs_three_dispatches_and_leaves_the_jobs_for_a_later_poll(user, github, state):
    github.fail("POST", "/dispatches$", 502, times=None)
    github.fail("GET", "/runs$", 404)
    user.write("batch.yaml", "- a\n- b\n")

    ran = user.run("spawn", "--kind", "shell", "--batch", "batch.yaml", "--pack", 1, *GHA)

    assert "stays queued" in ran.stderr
    assert sum(request.path.endswith("/dispatches") for request in github.requests) == 3
    github.heal()
    assert state_after(user, ran.lines[0], minutes=2) == "queued/runner"
    assert [run.inputs["jobs"] for run in state.runs] == ran.lines


def test_a_502_on_a_runs_last_dispatch_does_not_stall_the_batch(user, github, state):
    user.write("batch.yaml", "- echo a\n- {task: echo b, timeout: 21000}\n")  # Too long for the first run to take.
    ids = user.run("spawn", "--kind", "shell", "--batch", "batch.yaml", "--max-parallel", 1, *GHA).lines
    github.fail("POST", "/dispatches$", 502)

    state.runs[0].start().wait()

    assert [run.inputs["jobs"] for run in state.runs] == ids


def test_a_404_leaves_the_job_queued_only_while_the_workflow_is_there(user, github, state):
    github.fail("POST", "/dispatches$", 404)
    ran = user.run("spawn", "--kind", "shell", *GHA, "true")
    assert "not registered" in ran.stderr and state.runs == []
    assert (user.state(ran.lines[0]), len(state.runs)) == ("queued/runner", 1)

    state.commit({".github/workflows/branchrun-job.yml": None})

    ran = user.run("spawn", "--kind", "shell", *GHA, "true", code=1)
    assert (user.state(ran.lines[0]), "branchrun init" in ran.stderr) == ("failed/dispatch", True)


def test_a_home_may_go_over_to_a_state_repos_new_name(user, github, state):
    ended, queued = user.spawn("true", *GHA), user.spawn("true", *GHA)
    user.run("cancel", ended)
    github.rename(state.full_name, "octo/jobs")
    user.env["BRANCHRUN_STATE_REPO"] = "octo/jobs"

    assert user.run("poll").stderr == ""

    assert [user.entry(job)["state_repo"] for job in (ended, queued)] == ["octo/jobs"] * 2
    assert len(state.runs) == 2


@pytest.mark.parametrize("quirk", ["returns_run_id", "refuses_run_details"])
def test_a_server_that_returns_no_run_id(user, github, state, quirk):
    setattr(github, quirk, not getattr(github, quirk))
    job = user.spawn("true", *GHA)
    assert (state_after(user, job, hours=1), len(state.runs)) == ("queued/runner", 1)

    state.runs[0].cancel()

    assert user.state(job) == "failed/cancelled"


@pytest.mark.parametrize("status", [("queued",), ("waiting",), ("completed", "action_required"), ("hibernating",)])
def test_a_run_that_does_not_start_is_waited_for_until_a_day_after_the_timeout(user, state, status):
    job = user.spawn("true", *GHA, "--timeout", 3600)
    state.runs[0].set(*status)

    assert ("approves" in user.run("poll").stderr) == (status[-1] in ("waiting", "action_required"))
    assert (state_after(user, job, hours=24, minutes=50), len(state.runs)) == ("queued/runner", 1)
    assert state_after(user, job, hours=25, minutes=10) == "failed/lost"
    assert user.entry(job)["used_tokens"] == 0


@pytest.mark.parametrize(
    ("conclusion", "reason"), [("success", "lost"), ("timed_out", "lost"), ("cancelled", "cancelled")]
)
def test_a_claimed_job_is_never_started_again(user, state, conclusion, reason):
    job, run = claimed(user, state)
    assert user.state(job) == "running"

    run.set("completed", conclusion)

    assert (user.state(job), len(state.runs)) == (f"failed/{reason}", 1)
    assert user.run("budget", "--json").json["limits"][-1]["remaining_tokens"] == 4_000_000


def test_an_expired_run_and_a_silent_one(user, state):
    expired, run = claimed(user, state)
    silent, _ = claimed(user, state)
    run.set("completed", "success").expire()

    assert state_after(user, expired, minutes=5) == "running"
    assert (state_after(user, expired, hours=2), state_after(user, silent, hours=2)) == ("failed/lost", "running")
    assert state_after(user, silent, hours=25) == "failed/lost"


def test_a_deleted_branch(user, state):
    job = user.spawn("true", *GHA)

    state.git("branch", "-D", f"job/{job}")

    assert (user.state(job), "deleted" in user.result(job)["summary"]) == ("failed/lost", True)
    assert state.runs[0].start().wait().conclusion == "success"
    assert state.git("branch", "--list", "job/*") == ""


@pytest.mark.parametrize(("path", "status"), [("/api/", 500), ("info/refs", 503), (".", 401)])
def test_not_knowing_is_not_failing(user, github, state, path, status):
    job, run = claimed(user, state)
    assert user.state(job) == "running"
    run.set("completed", "failure")
    github.fail("*", path, status, times=None)

    ran = user.run("status", job)

    assert (ran.stdout, "stale" in ran.stderr) == ("running\n", True)
    github.heal()
    assert user.state(job) == "failed/lost"


def test_a_stale_list_proves_nothing(user, new_user, github, state):
    jobs = [claimed(user, state)[0] for _ in range(4)] + [user.spawn("true", *GHA)]
    github.stale_lists = True

    with later(new_user(**github.env()), minutes=20) as stranger:
        assert [entry.status for entry in stranger.list()] == ["running"] * 4 + ["queued"]

    for run in state.runs[4:]:  # The stranger could not see the queued run, and asked for another.
        run.start().wait()
    assert user.state(jobs[-1]) == "done"
    assert state.git("log", "--format=%H", f"job/{jobs[-1]}", "--", "claim.json").count("\n") == 0


def test_a_rate_limit_is_obeyed_by_every_command(user, github, state):
    limited = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(int(time.time()) + 600)}
    github.fail("POST", "/dispatches$", 403, headers=limited, message="API rate limit exceeded")
    job = user.spawn("true", *GHA)
    github.requests.clear()

    assert "rate limit" in user.run("wait", job, "--timeout", 1, code=8).stderr
    assert [request.path for request in github.requests if request.kind == "rest"] == []

    [pause] = user.home.glob("remotes/*/paused-until")
    assert 500 < float(pause.read_text()) - time.time() <= 600
    pause.write_text("0")
    user.run("poll")
    assert [run.inputs["jobs"] for run in state.runs] == [job]


def test_jobs_that_wait_are_never_lost(user):
    user.run("budget", "--set-limit", 600_000, "--substrate", "gha")
    held = user.spawn("true", *GHA, "--hold")
    dependent = user.spawn("true", *GHA, "--after", held)

    assert [state_after(user, job, days=40) for job in (held, dependent)] == ["queued/approval", "queued/dependency"]


def test_a_result_that_comes_late_is_kept_and_counted(user, github, state, model):
    from tests.rig.probe import USED, install_probe, starts

    install_probe(user, model, github)
    job = user.spawn("sleep 600", *GHA, kind="probe")
    state.runs[0].start()
    until(lambda: starts(model))

    assert state_after(user, job, hours=25) == "failed/lost"

    state.runs[0].wait()
    user.run("poll")
    assert json.loads(state.git("show", f"job/{job}:late-result.json"))["usage"]["budget_tokens"] == USED
    assert (user.state(job), user.entry(job)["used_tokens"]) == ("failed/lost", USED)


def test_pollers_at_once_agree(user, new_user, github, state):
    retried = [user.spawn("true", *GHA) for _ in range(3)]
    for run in list(state.runs):
        run.set("completed", "failure")
    lost, run = claimed(user, state)
    run.set("completed", "failure")
    other = new_user(**github.env())

    for poller in [one.start("poll") for one in (user, other, user, other)]:
        assert (poller.communicate()[1], poller.returncode) == ("", 0)

    assert sorted(run.inputs["jobs"] for run in state.runs[4:]) == sorted(retried)
    assert user.result(lost) == other.result(lost)


def test_a_queued_job_is_cancelled_with_its_run_and_a_silent_one_by_force(user, state):
    queued = user.spawn("x", *GHA, kind="codex")
    user.run("cancel", queued)
    assert (user.state(queued), user.entry(queued)["used_tokens"], state.runs[0].conclusion) == (
        "failed/cancelled",
        0,
        "cancelled",
    )

    silent, _ = claimed(user, state)
    user.run("cancel", silent, "--force")
    assert user.state(silent) == "failed/cancelled"


def test_a_newer_or_damaged_record_is_reported_and_harms_no_other(user, state):
    newer, damaged, fine = (user.spawn("true", *GHA) for _ in range(3))
    job = json.loads(state.git("show", f"job/{newer}:job.json"))
    state.commit({"job.json": json.dumps({"format": 99, "id": job["id"]})}, branch=f"job/{newer}")
    state.commit({"events.jsonl": "oops"}, branch=f"job/{damaged}")
    state.runs[2].cancel()

    said = user.run("poll").stderr

    assert f"Job {newer} was written by a branchrun newer" in said and "upgrade branchrun" in said
    assert f"job/{damaged} is not a readable job" in said
    assert user.state(fine) == "failed/cancelled"
    assert "upgrade branchrun" in state.runs[0].start().wait().log


def test_rate_limits_in_other_homes_do_not_use_up_the_dispatches(user, new_user, github, state):
    github.fail("POST", "/dispatches$", 429, times=None)
    job = user.spawn("true", *GHA)
    for minutes in (2, 6, 12, 24, 48):
        assert state_after(new_user(**github.env()), job, minutes=minutes) == "queued/runner"
    github.heal()

    assert (state_after(new_user(**github.env()), job, hours=3), len(state.runs)) == ("queued/runner", 1)


def test_a_fresh_home_ends_a_job_whose_predecessor_was_deleted_but_not_one_it_cannot_see(user, new_user, github, state):
    remote, local = user.spawn("true", *GHA), user.spawn("true", "--hold", "--async")
    orphan, patient = (user.spawn("true", *GHA, "--after", earlier) for earlier in (remote, local))

    state.git("branch", "-D", f"job/{remote}")

    stranger = new_user(**github.env())
    assert (stranger.state(orphan), stranger.state(patient)) == ("failed/dependency", "queued/dependency")


def test_a_local_job_gets_a_remote_answer_after_the_clone_was_deleted(user, state):
    first = user.spawn("echo far", *GHA)
    held = user.spawn("echo got $INPUT", "--after", first, "--hold", "--async")
    state.runs[0].start().wait()
    user.run("wait", first)
    shutil.rmtree(user.home / "remotes")

    user.run("approve", held)
    user.run("wait", held, "--timeout", 60)

    assert user.result(held)["output"] == "got far\n"


def test_a_large_fan_out_is_dispatched_in_rounds(user, github, state, monkeypatch):
    monkeypatch.setattr("dispatcher.reconcile.plan.MOST_LAUNCHES", 2)
    user.write("batch.yaml", "- a\n- b\n- c\n- d\n- e\n")

    ids = user.run("spawn", "--kind", "shell", "--batch", "batch.yaml", "--pack", 1, *GHA).lines

    assert [run.inputs["jobs"] for run in state.runs] == ids
    assert sum(request.kind == "push" for request in github.requests) == 3


def test_a_batch_that_is_refused_in_part_starts_nothing(user, state):
    user.could_run_agents()
    user.write(
        "batch.yaml", "- {task: x, kind: shell, substrate: gha}\n- {task: x, kind: writer, budget_tokens: 9000000}\n"
    )

    user.run("spawn", "--batch", "batch.yaml", code=77)

    assert (user.run("list", "--json").json, state.runs) == ([], [])
