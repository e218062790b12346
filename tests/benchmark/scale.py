"""How commands grow with the number of jobs."""

import json
import os
import random

from dispatcher.state.ledger.entry import Entry
from runner.contract.job import new_id
from tests.benchmark.stage import EMPTY_TYPER, Row, add_finished, medians, seconds, usage
from tests.rig.user import until

USUAL = int(os.environ.get("SCALE_JOBS", 500))


def status(stage):
    """Time `status` against a small ledger, and against an empty typer program that imports pydantic too.

    Measured, as medians: 315 ms, against 312 ms with 10 jobs and 295 ms for the empty program (1.07x).
    """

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
    """Run each command once with 5,000 jobs, and once with 500.

    In a push, git compares each ref with each branch of the repo. That is half of `gc`'s time with 5,000 jobs, and
    makes a push of 1,000 jobs beside 5,000 branches take over 20 s. On a busy machine `gc` has taken 11.7x.

    Measured   with 5,000       with 500
    poll       17.4 s, 105 MB   2.9 s, 52 MB
    list        1.1 s,  67 MB   0.8 s, 42 MB
    collect     1.2 s,  87 MB   0.8 s, 44 MB
    restore    26.4 s, 117 MB   4.0 s, 52 MB
    gc         27.3 s, 207 MB   3.1 s, 62 MB
    """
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
        used = usage(who, *args)
        return used.seconds, used.megabytes

    figures = {name: measure(user, name) for name in ("poll", "list", "collect")}
    user.run("backup")
    heir = stage.sandbox(user)
    figures["restore"] = measure(heir, "restore")
    figures["gc"] = measure(user, "gc", "--done-days", 0)
    assert len(heir.run("list", "--json").json) == count
    assert not any(entry["commit"] for entry in user.run("list", "--json").json)
    return figures


def attachment(stage):
    """Measure the peak memory of a spawn whose 50 items share a 4 MB attachment, against one with 5 items.

    Measured: locally 74 MB and 1.6 s against 74 MB and 1.2 s, and on gha 75 MB and 2.9 s against 74 MB and 2.4 s.
    """
    data = random.Random(1).randbytes(4_000_000)

    def spawn(substrate, count):
        user = stage.user(f"{substrate}{count}", on_github=substrate == "gha")
        user.write("data.bin", data)
        user.write("batch.jsonl", "".join(json.dumps({"task": f"echo {number}"}) + "\n" for number in range(count)))
        options = ("--kind", "shell", "--substrate", substrate, "--group", "shared", "--async")
        used = usage(user, "spawn", "--batch", "batch.jsonl", "--attach", "data.bin", *options)
        assert len(user.run("list", "--json").json) == count
        until(lambda: not user.processes(), 600)
        return used

    for substrate in ("local", "gha"):
        many, few = spawn(substrate, 50), spawn(substrate, 5)
        yield Row(
            f"50 {substrate} items that share a 4 MB attachment",
            f"{many.megabytes:.0f} MB, {many.seconds:.1f} s",
            f"{few.megabytes:.0f} MB, {few.seconds:.1f} s with 5",
            f"{round(many.megabytes - few.megabytes)} MB more",
            "50 MB more",
            many.megabytes - few.megabytes <= 50,
        )
