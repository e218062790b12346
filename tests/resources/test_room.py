"""How many jobs a runner starts at once."""

import os
from contextlib import ExitStack
from itertools import pairwise

import pytest

from dispatcher.entry import local_runner
from dispatcher.state.substrates.local import Local
from runner.loop.room import Room
from runner.work.resources import machine
from runner.work.resources.rule import Gauge

MB = 10**6


def has_memory(monkeypatch, free):
    monkeypatch.setattr(machine, "memory", lambda **_: Gauge("memory", free * MB, 7000 * MB))


def admitted(room, running, job):
    room.begin_round(running)
    count = 0
    while count < 20 and room.holds(job):
        room.add(job)
        count += 1
    return count


@pytest.mark.parametrize(("agent", "free", "count"), [("codex", 2000, 8), ("gemini", 6000, 6), ("gemini", 100, 1)])
def test_a_pack_starts_as_many_as_the_memory_holds(bare, monkeypatch, agent, free, count):
    has_memory(monkeypatch, free)

    assert admitted(Room(), [], bare.job(binary=agent, agent=agent)) == count


def test_running_jobs_count_with_what_they_will_need_or_have_taken(bare, monkeypatch):
    room, job = Room(), bare.job(binary="codex", agent="codex")
    has_memory(monkeypatch, 2000)
    room.begin_round([])

    assert admitted(room, [job] * 5, job) == 3
    has_memory(monkeypatch, 500)
    assert admitted(room, [job] * 5, job) == 1


@pytest.mark.slow
def test_on_a_full_machine_a_pack_and_a_leads_children_run_one_after_another(user, monkeypatch):
    locks = {}
    monkeypatch.setattr(
        Local, "start", lambda self, ticket, ids: locks.update({ticket.name: os.dup(ticket.file.fileno())})
    )
    spawns = "for n in 1 2; do branchrun spawn --kind shell --async --name child$n true; done"
    user.spawn(f"{spawns}; branchrun wait child1 child2", "--id", "lead", "--max-depth", 1, "--async")
    user.spawn("true", "--id", "last", "--async")
    has_memory(monkeypatch, 260)
    monkeypatch.setattr(local_runner.signal, "signal", lambda *_: None)

    with user.api(), ExitStack() as held:
        for lock in locks.values():
            held.callback(os.close, lock)
        local_runner.main(next(iter(locks)), ["lead", "last"])

    results = {entry["name"] or entry["id"]: user.result(entry["id"]) for entry in user.run("list", "--json").json}
    assert {name: result["status"] for name, result in results.items()} == dict.fromkeys(
        ("lead", "child1", "child2", "last"), "done"
    )
    for one, other in pairwise(("child1", "child2", "last")):
        assert results[one]["finished_at"] < results[other]["started_at"]
