"""Kill the process, and fail the write, at every step in turn. Then see that polling keeps the promises."""

import json
import re
import shlex
import subprocess
from itertools import count

import pytest

from tests.faults import saboteur
from tests.rig.probe import check_promises, install_probe, later, starts
from tests.rig.tools import tool
from tests.rig.user import BRANCHRUN, STATE_REPO

pytestmark = pytest.mark.slow
SPAWN = ["spawn", "--kind", "probe", "--async", "true"]
FAULTS = pytest.mark.parametrize("fault", ["kill", "full disk"])


def printed_ids(user):
    return re.findall(r"^[0-9a-f]{12}$", (user.project / "stdout").read_text(), re.MULTILINE)


def runner_env(user, github, run, **changes):
    return user.env | {
        "GITHUB_TOKEN": github.token,
        "GITHUB_REPOSITORY": STATE_REPO,
        "GITHUB_RUN_ID": str(run.id),
        "RUNNER_TEMP": str(user.folder / f"run-{run.id}"),
        "BRANCHRUN_JOBS": run.inputs["jobs"],
        "BRANCHRUN_TICKET": run.inputs["ticket"],
        **changes,
    }


def let_runs_finish(user, github, state):
    """Poll, two minutes on, and run whatever that starts."""
    with later(user, minutes=2) as jobs:
        jobs.poll()
    for run in state.runs:
        if run.status == "queued":
            saboteur.strike("runner", ["run"], runner_env(user, github, run), user.project)
            run.set("completed", "success")
    user.run("poll")


@FAULTS
@pytest.mark.in_ci("kill")
def test_every_step_of_a_local_spawn_claim_finish_and_poll(user, model, fault):
    install_probe(user, model)

    for step in count():
        struck = saboteur.strike("branchrun", SPAWN, user.env, user.project, step, fault)
        if open_ids := [
            entry["id"] for entry in user.run("list", "--json", "--status", "queued", "--status", "running").json
        ]:
            user.run("wait", *open_ids, code=None)
        if not struck:
            break

    ends = check_promises(user, model, printed_ids(user))
    assert step >= 15
    assert {entry.reason for entry in ends.values()} <= {None, "lost"}
    assert sum(entry.status == "done" for entry in ends.values()) >= step // 2


@FAULTS
@pytest.mark.in_ci("kill")
def test_every_step_of_a_spawn_on_gha(user, github, state, model, fault):
    install_probe(user, model, github)

    step = next(
        n
        for n in count()
        if not saboteur.strike("branchrun", [*SPAWN, "--substrate", "gha"], user.env, user.project, n, fault)
    )
    let_runs_finish(user, github, state)

    ends = check_promises(user, model, printed_ids(user))
    assert step >= 9
    # Only a kill can come between the push and the printing of the id. Such a job is adopted all the same.
    assert (len(ends) > len(printed_ids(user))) == (fault == "kill")
    assert {entry.reason for entry in ends.values()} <= {None}


@FAULTS
@pytest.mark.in_ci("kill")
def test_every_step_of_a_runner_on_gha(user, github, state, model, fault):
    install_probe(user, model, github)
    ids = []

    for step in count():
        ids.append(user.spawn("true", "--substrate", "gha", "--async", kind="probe"))
        # A checkpoint would be one more step, and whether it comes depends on the machine's speed.
        env = runner_env(user, github, state.runs[-1], BRANCHRUN_POLL_INTERVAL="15")
        struck = saboteur.strike("runner", ["run"], env, user.project, step, fault)
        saboteur.strike("runner", ["publish"], env, user.project)
        state.runs[-1].set("completed", "failure" if struck else "success")
        if not struck:
            break
    let_runs_finish(user, github, state)

    ends = check_promises(user, model, ids)
    assert step >= 6
    # Only a runner killed between its claim and its agent's start loses the job.
    assert [entry.reason for entry in ends.values() if entry.reason] == (["lost"] if fault == "kill" else [])


@FAULTS
@pytest.mark.in_ci("full disk")
def test_every_step_of_a_poll_on_gha(user, github, state, model, fault):
    install_probe(user, model, github)
    ids = []

    for step in count():
        ids.append(user.spawn("true", "--substrate", "gha", "--async", kind="probe"))
        state.runs[-1].set("completed", "startup_failure")
        if not saboteur.strike("branchrun", ["poll"], user.env, user.project, step, fault):
            break
        let_runs_finish(user, github, state)
    let_runs_finish(user, github, state)

    assert step >= 9
    assert {entry.status for entry in check_promises(user, model, ids).values()} == {"done"}


def test_pushes_that_succeed_and_lose_their_reply(user, github, state, model):
    install_probe(user, model, github)
    github.mode = "direct"
    github.fail("POST", "git-receive-pack", after=True, drop=True, times=None)

    held = user.spawn("true", "--substrate", "gha", "--hold", "--async", kind="probe")
    user.run("approve", held)
    user.run("wait", held)
    user.run("rm", held)

    assert check_promises(user, model, [held])[held].status == "done"
    assert {request.status for request in github.requests if request.kind == "push"} == {None}


def test_twenty_staggered_runners_start_one_agent(user, github, state, model):
    install_probe(user, model, github)
    job = user.spawn("true", "--substrate", "gha", "--async", kind="probe")
    envs = [
        runner_env(user, github, state.runs[0], GITHUB_RUN_ID=str(n), RUNNER_TEMP=str(user.folder / str(n)))
        for n in range(20)
    ]

    racers = [
        saboteur.start("runner", ["run"], env, user.project, delay=(20 - n) * 0.02)[0] for n, env in enumerate(envs)
    ]
    for racer in racers:
        racer.join()

    assert [racer.exitcode for racer in racers] == [0] * 20
    assert (user.state(job), starts(model)) == ("done", {job: 1})
    assert (user.project / "stdout").read_text().count("not for this runner") == 19


def test_a_really_full_disk_gives_a_clear_error_and_damages_nothing(user):
    run = shlex.quote(BRANCHRUN)
    script = f"""
        {run} spawn --kind shell --id before 'echo safe' 2>/dev/null
        for free in 0 8 16 24 32 48; do
          head -c ${{free}}k /dev/zero > "$BRANCHRUN_HOME/spare"
          cat /dev/zero > "$BRANCHRUN_HOME/filler" 2>/dev/null
          rm "$BRANCHRUN_HOME/spare"
          {run} spawn --kind shell --hold --async true
          rm "$BRANCHRUN_HOME/filler"
        done
        echo ---; {run} doctor >&2 && {run} result before && {run} list --json
    """
    small = (tool("bwrap"), "--dev-bind", "/", "/", "--size", "2000000", "--tmpfs", str(user.home), "bash", "-c")

    done = subprocess.run([*small, script], env=user.env, cwd=user.project, capture_output=True, text=True)

    printed, _, after = done.stdout.partition("---\nsafe\n")
    assert done.returncode == 0, done.stderr
    assert set(printed.split()) <= {entry["id"] for entry in json.loads(after)}
    errors = [line for line in done.stderr.splitlines() if line.startswith("branchrun:")]
    assert len(errors) >= 2 and all("disk space" in line for line in errors), done.stderr
    assert "Traceback" not in done.stderr
