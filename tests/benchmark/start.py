"""From a run's start to its agent's first request, under act, on a machine where nothing is installed.

The shipped workflows of this version and of 0.1.0 run in turns, and the times are medians of 5. Wheels come from a
folder, codex from a loopback registry, and bubblewrap is there already.

Measured: 11.2 s against 19.9 s. Installing codex takes 4.8 s, half of that to inflate 400 MB. pip takes 3.2, imports
and the claim 1.7, the agent's own start 0.7 and the fetch 0.6. pip and npm do not overlap.
"""

import shutil
import subprocess
import time

from tests.benchmark.stage import Row, medians, seconds
from tests.rig.layout import ROOT
from tests.rig.model import ScriptedModel, say
from tests.rig.npm import NpmRegistry
from tests.rig.tools import clean_path
from tests.rig.user import STATE_REPO

RELEASED = "f6d7c16"  # 0.1.0
AGENT = "codex"
ANSWER = '{"status": "done", "summary": "Done."}'
TIMES = 5


def start(stage):
    github = stage.github
    with ScriptedModel() as model, NpmRegistry() as registry:
        github.runner_env |= {
            "PATH": clean_path("python3", "bwrap", "node", "npm"),
            "npm_config_registry": registry.url,
            "OPENAI_BASE_URL": model.env()["OPENAI_BASE_URL"],
        }
        released = {"PYTHONPATH": str(_released_code(stage.folder / "released-code"))}
        ours, theirs = medians(
            _measure(stage, model, "current", {}), _measure(stage, model, "released", released), times=TIMES
        )
    work = f"a run's start to the first request of {AGENT}, nothing installed"
    yield Row(work, f"{ours:.1f} s", f"{theirs:.1f} s in 0.1.0", f"{ours / theirs:.2f}x", "0.5x", ours <= theirs / 2)


def _released_code(folder):
    archive = subprocess.run(["git", "archive", RELEASED], cwd=ROOT, capture_output=True, check=True).stdout
    folder.mkdir()
    subprocess.run(["tar", "-xf", "-"], cwd=folder, input=archive, check=True)
    return folder


def _measure(stage, model, name, env):
    """Install a version in a state repo of its own, and return a function that times one run there."""
    user = stage.user(name, on_github=False)
    user.env |= stage.github.env() | env | {"BRANCHRUN_STATE_REPO": f"{STATE_REPO}-{name}"}
    with stage.no_latency():
        seconds(user, "init")
    repo = stage.repo(user)
    repo.secrets["OPENAI_API_KEY"] = model.env()["OPENAI_API_KEY"]

    def measure():
        asked = []
        model.script(lambda _: asked.append(time.perf_counter()) or say(ANSWER))
        seconds(user, "spawn", "--kind", AGENT, "--substrate", "gha", "--async", "Say that you are done")
        run, started = repo.runs[-1], time.perf_counter()
        assert run.start("act").wait().conclusion == "success" and asked, run.log
        shutil.rmtree(run.machine.home)  # It holds the agent.
        return asked[0] - started

    return measure
