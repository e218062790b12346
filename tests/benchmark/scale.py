"""How commands grow with the number of jobs."""

import sys

from dispatcher.state.ledger.entry import Entry
from runner.contract.job import new_id
from tests.benchmark.stage import EMPTY_TYPER, Row, add_finished, medians, seconds
from tests.rig.user import BRANCHRUN

USUAL = 500
# A small process of its own, because a child's peak memory starts at its parent's.
PEAK = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000)
"""


def status(stage):
    def home_with(count):
        user = stage.user(str(count), on_github=False)
        job = user.spawn("true")
        like = Entry.model_validate(user.entry(job))
        with user.api() as jobs:
            jobs.service.ledger.append(
                [like.model_copy(update={"id": new_id(), "commit": None}) for _ in range(count - 1)]
            )
        return lambda: seconds(user, "status", job)

    user = stage.user("empty", on_github=False)
    large, small, empty = medians(
        home_with(100_000), home_with(10), lambda: seconds(user, program=EMPTY_TYPER), times=31
    )
    yield Row(
        "`status` with 100,000 jobs in the ledger",
        f"{large * 1000:.0f} ms",
        f"{small * 1000:.0f} ms with 10; {empty * 1000:.0f} ms empty",
        f"{large / small:.2f}x; {large / empty:.2f}x",
        "1.2x; 2x",
        large <= 1.2 * small and large <= 2 * empty,
    )


def growth(stage):
    usual, tenfold = _commands(stage, USUAL), _commands(stage, 10 * USUAL)
    for name, (time, memory) in tenfold.items():
        times, memories = time / usual[name][0], memory / usual[name][1]
        yield Row(
            f"`{name}`, {10 * USUAL:,} jobs",
            f"{time:.1f} s, {memory:.0f} MB",
            f"{usual[name][0]:.1f} s, {usual[name][1]:.0f} MB with {USUAL}",
            f"{times:.1f}x the time, {memories:.1f}x the memory",
            "10x",
            max(times, memories) <= 10,
        )


def _commands(stage, count):
    """Half of the jobs are local, half on gha. `poll` meets them for the first time, and `gc` removes them all."""
    user = stage.user(f"with{count}")
    with stage.no_latency():
        for substrate in ("local", "gha"):
            add_finished(user, count // 2, substrate)

    def measure(who, *args):
        output, errors = who.start(*args, program=(sys.executable, "-c", PEAK, BRANCHRUN)).communicate()
        assert output, errors
        return tuple(map(float, output.split()))

    figures = {name: measure(user, name) for name in ("poll", "list", "collect")}
    user.run("backup")
    heir = stage.user(f"heir{count}", on_github=False)
    heir.env |= {
        name: value for name, value in user.env.items() if name.startswith(("GH_", "GITHUB_", "BRANCHRUN_STATE"))
    }
    figures["restore"] = measure(heir, "restore")
    figures["gc"] = measure(user, "gc", "--done-days", 0)
    assert len(heir.run("list", "--json").json) == count
    assert not any(entry["commit"] for entry in user.run("list", "--json").json)
    return figures
