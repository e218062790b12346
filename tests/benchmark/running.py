"""What the runner, its box and its gateway add."""

import math
import subprocess
import sys
import time
from contextlib import suppress

import psutil

from tests.benchmark.stage import EMPTY_TYPER, Row, medians, seconds
from tests.rig.layout import ROOT
from tests.rig.model import ScriptedModel, delay, say
from tests.rig.probe import install_probe
from tests.rig.tools import clean_path
from tests.rig.user import until

FIRST_BYTE = """
import http.client, json, os, statistics, time, urllib.parse
url = urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"])
body = json.dumps({"model": "gpt-5", "stream": True, "messages": [{"role": "user", "content": "x" * 20_000}]})
headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
connection, times = http.client.HTTPConnection(url.netloc), []
for _ in range(300):
    started = time.perf_counter()
    connection.request("POST", url.path + "/chat/completions", body, headers)
    reply = connection.getresponse()
    reply.read(1)
    times.append(time.perf_counter() - started)
    assert reply.status == 200 and reply.read()
    time.sleep(0.005)
print(statistics.median(times) * 1000)
"""


def shell(stage):
    """Time a job from spawn to result, against an empty typer program that imports pydantic too. Medians of 15.

    Measured: 1.37 s against 0.33 s.
    """
    user = stage.user("ours", on_github=False)

    def job():
        taken = seconds(user, "spawn", "--kind", "shell", "true")
        until(lambda: not user.processes())
        return taken

    ours, empty = medians(job, lambda: seconds(user, program=EMPTY_TYPER))
    yield Row(
        "a local `shell` job, spawn to result",
        f"{ours:.2f} s",
        f"{empty:.2f} s",
        f"{ours / empty:.1f}x the time",
        "5x",
        ours <= 5 * empty,
    )


def proof(stage):
    """The job's check and set-up each run twice: before the agent, and on the patched tree.

    The baseline runs both twice with no box. The repo is branchrun's own, the set-up compiles it, and the check takes 5
    s. The job may take a set-up from the cache. Medians of 5.

    Measured: 13.4 s against 12.1 s.
    """
    user = stage.user("ours", on_github=False)
    subprocess.run(["git", "clone", "--quiet", ROOT, user.project], check=True)
    setup, check = "python3 -m compileall -qf runner dispatcher", "sleep 5; test -e fixed"

    def job():
        taken = seconds(
            user, "spawn", "--kind", "shell", "--repo", ".", "--setup", setup, "--verify", check, "touch fixed"
        )
        assert user.ledger()[-1]["verdict"] == "proven"
        until(lambda: not user.processes())
        return taken

    def bare():
        return sum(seconds(user, f"{command}; true", program=("bash", "-c")) for command in (setup, check) * 2)

    ours, alone = medians(job, bare, times=5)
    yield Row(
        "a proven job with a 5 s check",
        f"{ours:.1f} s",
        f"{alone:.1f} s",
        f"{ours / alone:.2f}x the time",
        "1.2x",
        ours <= 1.2 * alone,
    )


def gateway(stage):
    """Time the first byte from inside the box, against the same client going straight to the model server.

    Both are medians of 300 requests of 20 KB on a kept connection. Measured: 3.9 ms against 1.1 ms.
    """
    user = stage.user("ours", on_github=False)
    with ScriptedModel() as model:
        install_probe(user, model)
        job = user.spawn(f"echo; python3 - <<'END'\n{FIRST_BYTE}\nEND", "--budget-tokens", 1_000_000, kind="probe")
        ours = float(user.result(job)["output"].split()[-1])
        direct = float(subprocess.run([sys.executable, "-c", FIRST_BYTE], env=user.env, capture_output=True).stdout)
    yield Row(
        "first byte, from inside the box",
        f"{ours:.1f} ms",
        f"{direct:.1f} ms",
        f"{ours - direct:.1f} ms more",
        "5 ms more",
        ours - direct <= 5,
    )


def pack(stage):
    """Time a run of eight real codex processes that each wait 20 s for the model, against a run of one.

    The run's set-up steps and the install of codex, which a pack pays for once, are left out.

    Measured: 27.8 s against 24.6 s, which is 1 billed minute in place of 8.
    """
    user = stage.user("ours")
    with ScriptedModel() as model:
        model.script(delay(20, say("done")))
        stage.repo(user).secrets["OPENAI_API_KEY"] = model.env()["OPENAI_API_KEY"]
        stage.github.runner_env |= {"OPENAI_BASE_URL": model.env()["OPENAI_BASE_URL"]}
        stage.github.runner_env["PATH"] = clean_path("python3", "bwrap", "node", "codex")
        (alone, _), (packed, memory) = (_run_codex(stage, user, count) for count in (1, 8))
    minutes = f"{math.ceil(packed / 60)} billed minute for {8 * math.ceil(alone / 60)}"
    outcome = f"{packed / alone:.2f}x the time; {minutes}; {memory / 1e9:.2f} GB"
    yield Row(
        "8 codex jobs in one run",
        f"{packed:.1f} s",
        f"{alone:.1f} s for one",
        outcome,
        "1.3x; 2 GB",
        packed <= 1.3 * alone and memory < 2e9,
    )


def _run_codex(stage, user, count):
    """The run's time, without its set-up steps, and the peak of its processes' summed resident memory."""
    with user.api() as jobs:
        entries = jobs.spawn_many([{"task": "Say done", "kind": "codex", "pack": 8, "budget_tokens": 100_000}] * count)
    started, peak = time.perf_counter(), 0
    run = stage.repo(user).runs[-1].start()
    while run.status != "completed":
        with suppress(psutil.Error):
            peak = max(peak, sum(child.memory_info().rss for child in psutil.Process().children(recursive=True)))
        time.sleep(0.2)
    taken = time.perf_counter() - started
    assert {user.state(entry.id) for entry in entries} == {"done"}
    return taken, peak
