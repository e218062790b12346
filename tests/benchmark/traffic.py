"""How many runs, requests and pushes a lot of work takes."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

from tests.benchmark.stage import SPAWN, Row, add_ended_runs, seconds, spawn_running
from tests.rig.model import ScriptedModel
from tests.rig.probe import CAP, install_probe, starts

JOBS = int(os.environ.get("THOUSAND_JOBS", 1000))
RUNS_AT_ONCE = int(os.environ.get("THOUSAND_RUNS", 20))  # A Free plan's.
WATCH_SECONDS = int(os.environ.get("WATCH_SECONDS", 120))
START_UP_SECONDS = 12
CROWD = int(os.environ.get("CROWD", 16))


def thousand(stage):
    """Run 1,000 agent jobs with default options, a raised daily limit and no dispatcher.

    The workflow steps are real, without their set-up, and the agent is a script that asks the model once through the
    gateway. The 20 runs share the machine's cores, so the time says little.

    Measured: 17.9 minutes, 1,043 pushes tried and no refusal. Of the runs' 428 REST calls, 271 count against the limit.
    """
    user, github = stage.user("ours"), stage.github
    repo = stage.repo(user)
    with ScriptedModel() as model:
        install_probe(user, model)
        repo.secrets["OPENAI_API_KEY"] = user.env["OPENAI_API_KEY"]
        github.runner_env["OPENAI_BASE_URL"] = user.env["OPENAI_BASE_URL"]
        user.run("budget", "--substrate", "gha", "--set-limit", 2 * CAP * JOBS)
        batch = _batch(user, (f"echo {number}" for number in range(JOBS)))
        github.requests.clear()
        started = time.perf_counter()
        seconds(user, "spawn", "--kind", "probe", "--substrate", "gha", "--batch", batch, "--async")
        _give_machines(repo)
        minutes = (time.perf_counter() - started) / 60
        assert set(starts(model).values()) <= {1}
    traffic, runs, refusals = github.traffic(), len(repo.runs), len(github.limits.refusals)
    with stage.no_latency():
        user.run("poll")
        done = sum(entry["status"] == "done" for entry in user.run("list", "--json").json)
    calls = traffic.calls["run"]
    yield Row(
        f"{JOBS:,} agent jobs with default options, no dispatcher",
        f"{done:,} done in {minutes:.1f} minutes, {RUNS_AT_ONCE} runs at once; {traffic.push_attempts:,} pushes tried",
        "",
        f"{refusals} refusals; {runs} runs; {calls} REST calls from the runs, of which {traffic.counted['run']} count",
        "no limit is hit; 150 runs; 500 calls",
        done == JOBS and not refusals and runs <= 150 and calls <= 500,
    )


def _give_machines(repo):
    """Start the queued runs as machines come free, until no run is left."""
    with repo.github.runs_changed:
        while unfinished := [run for run in list(repo.runs) if run.status != "completed"]:
            queued = [run for run in unfinished if run.status == "queued"]
            for run in queued[: RUNS_AT_ONCE - (len(unfinished) - len(queued))]:
                run.start()
            repo.github.runs_changed.wait(0.5)


def waiting(stage):
    """Count the runs that 24 jobs of 2 to 25 s take while someone waits. Measured: 1 run, and 90 s."""
    user = stage.user("ours")
    batch = _batch(user, (f"sleep {2 + number * 7 % 24}" for number in range(24)))
    stage.github.mode = "direct"
    options = ("--substrate", "gha", "--pack", 8, "--max-parallel", 8)
    taken = seconds(user, "spawn", "--kind", "shell", "--batch", batch, *options)
    stage.github.wait_idle()
    assert [entry["status"] for entry in user.run("list", "--json").json] == ["done"] * 24
    runs = len(stage.repo(user).runs)
    work = "24 jobs of 2 to 25 s, `--pack 8 --max-parallel 8`, someone waiting"
    yield Row(work, f"{taken:.0f} s", "", f"{runs} runs", "4 runs", runs <= 4)


def watch(stage):
    """Count the requests of `watch` on 4 open jobs among 900 newer ended runs, scaled up from two minutes.

    Measured: 2,524 an hour. Only 4 count against the limit, all of them at the start.
    """
    user, github = stage.user("ours"), stage.github
    with stage.no_latency():
        spawn_running(stage, user, 4)
        add_ended_runs(stage.repo(user), 900)
    github.requests.clear()
    with user.start("watch", "--json") as process:
        try:
            assert process.stdout.readline(), process.stderr.read()
            time.sleep(START_UP_SECONDS)
            at_first = github.traffic()
            time.sleep(WATCH_SECONDS)
            in_all = github.traffic()
            assert process.poll() is None, process.stderr.read()
        finally:
            process.kill()

    def an_hour(first, total):
        return first.total() + (total - first).total() * (3600 - START_UP_SECONDS) / WATCH_SECONDS

    counted = an_hour(at_first.counted, in_all.counted)
    yield Row(
        "`watch` on 4 open jobs among 900 newer ended runs",
        f"{an_hour(at_first.calls, in_all.calls):,.0f} requests an hour, scaled from {WATCH_SECONDS} s",
        "",
        f"{counted:,.0f} count against the limit, {at_first.counted.total()} of them at the start",
        "under 500",
        counted < 500,
    )


def crowd(stage):
    """Count the pushes when 16 new sandboxes each spawn an agent job at once.

    A spawn that loses the race for the budget waits up to 15 s, which saves pushes and costs time.

    Measured: 33 attempts, and 29.6 s until the last id. Another run had 37 attempts.
    """
    user = stage.user("ours")
    seconds(user, *SPAWN, "An earlier task")
    sandboxes = [stage.sandbox(user) for _ in range(CROWD)]
    stage.github.requests.clear()
    started = time.perf_counter()

    def spawn(sandbox):
        with sandbox.start(*SPAWN, "A task") as process:
            job, taken = process.stdout.readline().strip(), time.perf_counter() - started
            errors = process.stderr.read()
        assert process.returncode == 0 and stage.repo(user).tip(f"job/{job}"), errors
        return taken

    with ThreadPoolExecutor(CROWD) as pool:
        last = max(pool.map(spawn, sandboxes))
    attempts = stage.github.traffic().push_attempts
    assert len(stage.repo(user).runs) == CROWD + 1
    work = f"{CROWD} new sandboxes spawn an agent job at once"
    yield Row(work, f"{last:.1f} s until the last id", "", f"{attempts} push attempts", "40 attempts", attempts <= 40)


def _batch(user, tasks):
    return user.write("batch.jsonl", "".join(json.dumps({"task": task}) + "\n" for task in tasks))
