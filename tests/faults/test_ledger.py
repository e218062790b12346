"""The ledger survives torn writes, damage, and the loss of its index or of itself."""

import json

from dispatcher.state.ledger.entry import Entry
from dispatcher.state.ledger.file import Ledger
from runner.contract.base import now


def entry(job, status):
    return Entry(format=1, id=job, kind="shell", status=status, ts_utc=now(), title="Zürich 任务")


def test_the_last_line_cut_at_every_byte(tmp_path):
    ledger = Ledger(tmp_path / "tasks.jsonl")
    first, last = entry("a", "queued").to_line(), entry("a", "done").to_line()

    for length in range(len(last) + 1):
        ledger.path.write_bytes(first + last[:length])
        survived = "done" if length >= len(last) - 1 else "queued"
        assert ledger.get("a").status == survived

        ledger.append([entry("b", "queued")])

        assert {job.id: job.status for job in ledger.select()} == {"a": survived, "b": "queued"}
        assert all(json.loads(line) for line in ledger.path.read_bytes().splitlines())
        assert not ledger.has_damage()


def test_damage_is_reported_and_rebuilt_from_the_branches(user):
    kept, removed, other = (user.spawn(word, "--dry-run") for word in ("one", "two", "three"))
    user.run("rm", removed)
    before = user.run("list", "--json").json
    ledger, index = (user.home / "queue" / name for name in ("tasks.jsonl", "tasks.index"))

    index.write_bytes(b"not a database" * 100)
    assert user.run("list", "--json").json == before
    ledger.write_bytes(ledger.read_bytes().replace(f'"id":"{kept}"'.encode(), b"\0\xff"))
    assert "damaged lines" in user.run("poll").stderr
    assert "kept as" in user.run("poll", "--rebuild").stderr
    listed = user.run("list", "--json")
    assert (listed.json, listed.stderr) == (before, "")
    ledger.unlink()
    assert user.run("list", "--json").json == before
    assert other in ledger.read_text()


def test_a_lock_left_by_a_killed_git_does_not_strand_a_job(user):
    job = user.spawn("true", "--hold", "--async")
    (user.home / f"state.git/refs/heads/job/{job}.lock").touch()

    user.run("reject", job)

    assert user.state(job) == "failed/cancelled"


def test_a_reboot_is_not_mistaken_for_a_live_runner_with_the_same_process_id(user):
    from dataclasses import replace
    from os import getpid

    from runner.contract.events import Claim
    from runner.store.jobs import Change

    job = user.spawn("true", "--hold", "--async")
    with user.api() as jobs:
        store = jobs.service.local.store
        claim = Claim(nonce="n", started_at=now(), ticket="0ld71cke7", pid=getpid())
        store.write([Change(replace(store.records([job])[job], claim=claim))])

    user.run("cancel", job, "--force")  # A kill by process id would end this test.

    assert user.state(job) == "failed/cancelled"


def test_a_home_that_another_tool_made(user):
    def line(job, status, time):
        fields = {"id": job, "kind": "writer", "status": status, "budget_tokens": 20000, "async": False, "ts_utc": time}
        return json.dumps(fields | {"workdir": f"/moved/subagents/{job}"})

    today, long_ago = now().strftime("%Y-%m-%dT%H:%M:%SZ"), "2026-01-02T09:15:00Z"
    lines = [
        line("old", "done", long_ago),
        "",
        line("silent", "running", long_ago),
        line("late", "queued", long_ago),
        line("busy", "running", today),
    ]
    user.write(user.home / "queue/tasks.jsonl", "\ufeff" + "\r\n".join(lines))
    user.write(
        user.home / "budget.json",
        '\ufeff{"date_utc":"2026-01-02","daily_limit":200000,"remaining_tokens":1,"spent_by_kind":{}}',
    )
    for job in ("old", "late"):
        user.write(
            user.home / "subagents" / job / "result.json",
            '{"status": "done", "summary": "A draft", "files_changed": []}',
        )
    user.write(user.home / "subagents/old/stdout.log", "its log\n")

    user.run("poll", "--rebuild")
    user.run("gc", "--done-days", 0)

    assert [user.state(job) for job in ("old", "silent", "late", "busy")] == ["done", "failed/lost", "done", "running"]
    assert (user.run("result", "old").stdout, user.run("logs", "old").stdout) == ("A draft\n", "its log\n")
    user.could_run_agents()
    assert (
        "180,000 of 200,000" in user.run("spawn", "--kind", "writer", "--budget-tokens", 190_000, "x", code=77).stderr
    )
