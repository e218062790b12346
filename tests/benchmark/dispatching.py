"""Submitting to GitHub, and polling it."""

import json
import os
from dataclasses import replace

from runner.contract.base import now
from runner.contract.events import Claim
from runner.store.jobs import Change
from tests.benchmark.stage import NAIVE, Row, add_finished, medians, seconds
from tests.rig.layout import ROOT

SPAWN = ("spawn", "--kind", "codex", "--budget-tokens", 1000, "--async")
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
    user = stage.user("ours")
    user.write("batch.jsonl", "".join(json.dumps({"task": f"Task {n}"}) + "\n" for n in range(100)))
    stage.github.requests.clear()
    ours = seconds(user, *SPAWN, "--batch", "batch.jsonl", "--pack", 10)
    pushes = stage.requests("push")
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
    user, other = stage.user("ours"), naive_user(stage)
    ours, naive = medians(lambda: seconds(user, *SPAWN, "A task"), lambda: seconds(other, "submit", 1, program=NAIVE))
    stage.github.requests.clear()
    seconds(user, *SPAWN, "A task")
    pushes, calls = stage.requests("push"), stage.requests("rest")
    outcome = f"{ours / naive:.2f}x the time; {pushes} push, {calls} REST call"
    met = ours <= 1.1 * naive and pushes == 1 and calls <= 2
    yield Row("submit one gha job", f"{ours:.2f} s", f"{naive:.2f} s", outcome, "1.1x; 1 push, 2 calls", met)


def poll(stage):
    user = stage.user("ours")
    with stage.no_latency():
        add_finished(user, 4000, "gha")
        with user.api() as jobs:
            ids = [e.id for e in jobs.spawn_many([{"task": "A task", "kind": "codex", "budget_tokens": 1000}] * 1000)]
            runs = {run.inputs["jobs"]: run.set("in_progress") for run in stage.repo(user).runs}
            store, claims = jobs.service.gha().store, []
            for record in store.records(ids).values():
                claim = Claim(nonce=record.id, started_at=now(), ticket=record.ticket, run_id=runs[record.id].id)
                claims.append(Change(replace(record, claim=claim), {"stdout.log": record.id.encode() * 2500}))
            store.write(claims)
        stage.repo(user).git("pack-refs", "--all")
        poller = stage.user("poller", on_github=False)  # A home that has never held a log.
        poller.env |= {
            name: value for name, value in user.env.items() if name.startswith(("GH_", "GITHUB_", "BRANCHRUN_STATE"))
        }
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
    sample = poller.write("naive/jobs.json", json.dumps({job: runs[job].id for job in ids[:POLL_SAMPLE]}))
    naive = seconds(poller, "poll", sample, program=NAIVE) * 1000 / POLL_SAMPLE
    yield Row(
        "poll 1,000 open jobs among 5,000, nothing changed",
        f"{ours:.2f} s",
        f"{naive:.0f} s" + (f", scaled from {POLL_SAMPLE}" if POLL_SAMPLE < 1000 else ""),
        f"{naive / ours:.0f}x faster; {requests} requests, {logs} logs",
        "100x; 15 requests, no log",
        naive >= 100 * ours and requests <= 15 and not logs,
    )
