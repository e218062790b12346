"""Three homes with three clocks share one budget and one thread, on a GitHub that fails a fifth of all calls.

    CHAOS_JOBS=150 CHAOS_SEED=1 python3 tests/run.py tests/faults/test_chaos.py -s

The seed fixes the faults' sequence and the users' choices. Which call meets which fault also depends on timing.

One home's clock is two days behind, and one's two days ahead. The homes spawn batches, single capped jobs and rounds,
cancel at random and poll. A call fails before or after doing its work. The runners are real, and each job asks the
scripted model once.

In the run of docs/figures.md, 1,115 of 5,386 calls failed. The 150 printed ids were 130 in batches, 14 single jobs and
6 rounds, and each became final once. One spawn's push was in doubt, and it printed its ids. Of the spawns that failed
and started nothing, 8 lost the race for a round, 7 could not reach GitHub and 3 were over budget. No job ran without a
printed id. Every job's charge equalled what the model served it, and at most 176,300 of 176,570 tokens were charged at
once.
"""

import json
import os
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

from runner.contract.files import PROMPT
from runner.store.branches import Branches
from runner.store.jobs import JobStore
from tests.rig.probe import CAP, USED, check_promises, install_probe, starts

JOBS = int(os.environ.get("CHAOS_JOBS", 9))
SEED = int(os.environ.get("CHAOS_SEED", 1))
RUNNERS = 3
SKEW_DAYS = (0, -2, 2)
# All jobs fit in the end, but only a few caps at a time once most have run.
LIMIT = (JOBS + 1) * USED + 3 * CAP
HOME = (sys.executable, "-P", str(Path(__file__).with_name("chaotic_home.py")))


def charged(store):
    """What the jobs' own branches hold against the budget. 0 if one moved while they were read."""
    tips = store.tips()
    records = store.load(tips).values() if tips == store.tips() else ()
    known = {record.id: record.usage.budget_tokens for record in records if record.result}
    return sum(CAP if known.get(record.id) is None else known[record.id] for record in records if record.released)


@pytest.mark.slow
@pytest.mark.timeout(280 + 10 * JOBS)
def test_the_promises_hold_in_chaos(user, new_user, github, state, model):
    users, store = [user, *(new_user(**github.env()) for _ in SKEW_DAYS[1:])], JobStore(Branches(state.git_dir))
    for each in users:
        install_probe(each, model, github)
    user.run("budget", "--set-limit", LIMIT, "--substrate", "gha")
    thread = user.spawn("true", "--substrate", "gha", "--async", kind="probe")
    state.runs[0].start().wait()
    github.runner_env["BRANCHRUN_POLL_INTERVAL"] = "2"
    github.chaos(0.2, SEED)

    homes, most_charged = [], 0
    for each, days in zip(users, SKEW_DAYS, strict=True):
        with (each.folder / "said").open("w") as said:
            arguments = (f"{SEED}{days}", JOBS // len(users), days * 86400, thread)
            homes.append(each.start(*arguments, program=HOME, stdout=said, stderr=None))
    while any(home.poll() is None for home in homes) or any(run.status != "completed" for run in state.runs):
        free = RUNNERS - sum(run.status == "in_progress" for run in state.runs)
        for run in [run for run in state.runs if run.status == "queued"][: max(0, free)]:
            run.start()
        most_charged = max(most_charged, charged(store))
        time.sleep(0.5 + JOBS / 200)
    failed_calls = sum(request.status is None or request.status >= 500 for request in github.requests)
    calls = len(github.requests)
    github.heal()

    assert [home.returncode for home in homes] == [0] * len(homes)
    lines = [json.loads(line) for each in users for line in (each.folder / "said").read_text().splitlines()]
    printed, records = [line for line in lines if "id" in line], store.load(store.tips())
    for each in users:
        each.run("poll")
        ends = check_promises(each, model, [line["id"] for line in printed])
    assert records.keys() == {thread, *(line["id"] for line in printed)}, "a job ran whose id was not printed"
    for line in printed:
        is_recorded = line["task"].encode() in store.files(records[line["id"]], PROMPT)[PROMPT]
        assert is_recorded or any(f"took the id {line['id']}" in other.get("notice", "") for other in lines)
    for run in state.runs:
        for job in run.inputs["jobs"].split():
            assert run.inputs["ticket"] in [event.ticket for event in records[job].events], "a lost race made a run"
    assert CAP <= most_charged <= LIMIT

    outcomes = Counter(ends[line["id"]].reason or "done" for line in printed)
    print(f"\n{len(printed)} ids: {dict(Counter(line['way'] for line in printed))}; {dict(outcomes)}")
    print(f"{len(starts(model))} agents started; {len(state.runs)} runs; at most {most_charged} of {LIMIT} charged")
    print(f"{failed_calls} of {calls} calls failed; errors: {dict(Counter(x['error'] for x in lines if 'error' in x))}")
    assert failed_calls > calls / 10
    assert outcomes["done"] > JOBS / 2
