"""The set-up cache, on real projects with their inferred set-ups."""

import shutil
import time
from dataclasses import replace

from runner.work.execute import execute
from tests.benchmark.stage import Row, medians
from tests.projects.catalog import PROJECTS
from tests.projects.checkout import Checkout
from tests.projects.registries import npm_pages, pypi_pages
from tests.rig.internet import Internet
from tests.work.bench import Bench

NAMES = ("itsdangerous", "json-schema-ref-resolver")
PACK = 8


def setups(stage):
    """Time a cached set-up against the same one with an empty cache, from a loopback registry. Medians of 5.

    For the pack, the registry counts how often one wheel is downloaded.

    Measured: 0.19 s against 14.0 s for itsdangerous, and 0.06 s against 2.1 s for json-schema-ref-resolver.
    """
    with Internet(stage.folder / "internet") as internet:
        internet.pages |= pypi_pages() | npm_pages()
        for name in NAMES:
            yield warm(stage, internet, name)
        yield packed(stage, internet, NAMES[0])


def warm(stage, internet, name):
    user = stage.user(name, on_github=False)
    user.install("node", "npm")
    Checkout(PROJECTS[name], user, {}, "local")
    bench = Bench(user.folder, "bubblewrap")
    bench.environ |= {"PATH": user.env["PATH"], **internet.env()}
    with user.api() as jobs:
        entry = jobs.spawn("true", kind="shell", repo=".", setup="auto", dry_run=True)
        job = jobs.service.local.store.records([entry.id])[entry.id].job

    def seconds():
        """From the step that announces the set-up to the one that starts the agent."""
        steps = []
        assignment = bench.assignment("true")
        timed = replace(assignment, job=job, say=lambda line: steps.append((line.split()[0], time.perf_counter())))
        result = execute(timed)
        assert result.status == "done" and not result.notes, result
        return dict(steps)["Running"] - dict(steps)["Setting"]

    def cold():
        shutil.rmtree(bench.folder / "tools", ignore_errors=True)
        return seconds()

    slow, fast = medians(cold, seconds, times=5)
    outcome = f"{slow / fast:.0f}x faster"
    return Row(f"a warm set-up of {name}", f"{fast:.2f} s", f"{slow:.1f} s cold", outcome, "10x", slow >= 10 * fast)


def packed(stage, internet, name):
    user, github = stage.user("packed"), stage.github
    github.mode = "direct"
    github.runner_env |= internet.env() | {"NO_PROXY": "127.0.0.1,localhost", "PATH": user.env["PATH"]}
    Checkout(PROJECTS[name], user, {}, "gha").publish(github)
    batch = user.write(user.folder / "batch.yaml", "".join(f"- pytest --version; echo {n}\n" for n in range(PACK)))
    internet.requests.clear()

    options = ("--substrate", "gha", "--repo", ".", "--setup", "auto", "--pack", PACK, "--batch", batch)
    jobs = user.run("spawn", "--kind", "shell", *options).lines

    assert len(jobs) == PACK and all("pytest" in user.result(job)["output"] for job in jobs)
    installs = sum("/pluggy-" in each.target and each.target.endswith(".whl") for each in internet.requests)
    return Row(
        f"{PACK} packed jobs on {name}",
        f"{installs} download of each package",
        "",
        f"{installs} install",
        "1",
        installs == 1,
    )
