"""Submitting to GitHub, and polling it.

The baseline is `naive.py`. To submit, it clones a nearly empty repo, commits, pushes and dispatches for each job. We
also reserve budget, and ask for GitHub's time through git while we load. Our side mostly computes and the script mostly
waits, so the ratios move with the machine's speed.
"""

import json
import os

from tests.benchmark.stage import NAIVE, SPAWN, Row, add_finished, medians, seconds, spawn_running
from tests.rig.layout import ROOT

# The baseline takes minutes for all 1,000 jobs. While tuning, POLL_SAMPLE=50 times that many and scales up.
POLL_SAMPLE = int(os.environ.get("POLL_SAMPLE", 1000))


def naive_user(stage):
    """Its repo holds only the workflow, so that its clones are as cheap as they can be."""
    user = stage.user("naive", on_github=False)
    path = ".github/workflows/branchrun-job.yml"
    stage.github.create_repo("octo/naive").commit({path: (ROOT / path).read_text()})
    user.env |= stage.github.env() | {"BRANCHRUN_STATE_REPO": "octo/naive"}
    return user


def batch(stage):
    """Time 100 jobs with `--pack 10`, once.

    Measured: 2.29 s with 1 push, against 49.3 s. Other runs have been 20x to 31x faster.
    """
    user = stage.user("ours")
    user.write("batch.jsonl", "".join(json.dumps({"task": f"Task {n}"}) + "\n" for n in range(100)))
    stage.github.requests.clear()
    ours = seconds(user, *SPAWN, "--batch", "batch.jsonl", "--pack", 10)
    pushes = stage.requests("push")
    with stage.no_limits():  # It would be refused at its 81st dispatch.
        naive = seconds(naive_user(stage), "submit", 100, program=NAIVE)
    outcome = f"{naive / ours:.1f}x faster; {pushes} push"
    yield Row(
        "submit 100 gha jobs, `--pack 10`",
        f"{ours:.2f} s",
        f"{naive:.1f} s",
        outcome,
        "25x; 1 push",
        naive >= 25 * ours and pushes == 1,
    )


def single(stage):
    """Time one spawn, as the median of 15.

    A home's first spawn also reads the state repo's default branch, and one with code asks whether that repo is
    private.

    Measured: 0.89 s with 1 push and 1 REST call, against 0.75 s. The ratio has been 1.04x to 1.20x as the shared
    machine's speed varied, and 1.02x with 100 ms for each request.
    """
    user, other = stage.user("ours"), naive_user(stage)
    ours, naive = medians(lambda: seconds(user, *SPAWN, "A task"), lambda: seconds(other, "submit", 1, program=NAIVE))
    stage.github.requests.clear()
    seconds(user, *SPAWN, "A task")
    pushes, calls = stage.requests("push"), stage.requests("rest")
    outcome = f"{ours / naive:.2f}x the time; {pushes} push, {calls} REST call"
    met = ours <= 1.1 * naive and pushes == 1 and calls <= 2
    yield Row("submit one gha job", f"{ours:.2f} s", f"{naive:.2f} s", outcome, "1.1x; 1 push, 2 calls", met)


def poll(stage):
    """Time a poll of 1,000 open jobs among 5,000 when nothing has changed, as the median of 5.

    The baseline fetches each job and looks up its run. Logs under 16 KB arrive with their commits, so this row's are 30
    KB.

    Measured: 2.67 s with 13 requests and no log, against 289 s scaled from 50 jobs.
    """
    user = stage.user("ours")
    with stage.no_latency():
        add_finished(user, 4000, "gha")
        runs = {record.id: run.id for record, run in spawn_running(stage, user, 1000)}
        stage.repo(user).git("pack-refs", "--all")
        poller = stage.sandbox(user)  # A home that has never held a log.
        poller.run("poll")

    [ours] = medians(lambda: seconds(poller, "poll"), times=5)
    stage.github.requests.clear()
    seconds(poller, "poll")
    requests = stage.requests("rest", "fetch", "push")
    with poller.api() as jobs:
        sizes = (
            jobs.service.gha()
            .branches.git("cat-file", "--batch-all-objects", "--batch-check=%(objectsize)")
            .stdout.split()
        )
    logs = sizes.count(b"30000")
    sample = poller.write("naive/jobs.json", json.dumps(dict(list(runs.items())[:POLL_SAMPLE])))
    with stage.no_limits():
        naive = seconds(poller, "poll", sample, program=NAIVE) * 1000 / POLL_SAMPLE
    yield Row(
        "poll 1,000 open jobs among 5,000, nothing changed",
        f"{ours:.2f} s",
        f"{naive:.0f} s" + (f", scaled from {POLL_SAMPLE}" if POLL_SAMPLE < 1000 else ""),
        f"{naive / ours:.0f}x faster; {requests} requests, {logs} logs",
        "100x; 15 requests, no log",
        naive >= 100 * ours and requests <= 15 and not logs,
    )
