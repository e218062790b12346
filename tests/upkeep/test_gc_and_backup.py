"""`gc`, `backup` and `restore`."""

import pytest

from dispatcher.features.upkeep.removal import collect_garbage
from runner.git import git
from tests.rig.probe import USED, install_probe, later


def gc_after(user, days, **options):
    with later(user, days=days) as jobs:
        return {entry.id for entry in collect_garbage(jobs.service, **options)}


@pytest.mark.in_ci("gha")
def test_gc_removes_old_jobs_and_nothing_else(user, new_user, substrate):
    done, needed = user.spawn("echo kept", "--id", "old"), user.spawn("true", "--workdir", "mine")
    failed = user.spawn("false", code=1)
    held = user.spawn("true", "--hold", "--async", "--after", needed)
    notes = user.write(user.home / "missions/m/decisions.jsonl", "{}\n")

    assert gc_after(user, 6) == set()
    assert gc_after(user, 8, dry_run=True) == {done}
    assert (user.home / "subagents" / done).exists()
    assert gc_after(user, 8) == {done}
    assert gc_after(user, 400) == {failed}

    assert {folder.name for folder in (user.home / "subagents").iterdir()} == {held}
    assert (user.run("result", done).stdout, user.state(held)) == ("kept\n", "queued/approval")
    assert "removed" in user.run("retry", done, code=2).stderr
    assert "is open and needs" in user.run("rm", needed, code=2).stderr
    user.run("reject", held)
    assert {entry["id"] for entry in user.run("gc", "--done-days", 0, "--json").json} == {needed}
    assert (user.project / "mine/result.json").exists() and notes.exists()
    if substrate == "gha":
        stranger = new_user(**{name: value for name, value in user.env.items() if name.startswith(("GH", "GITHUB"))})
        assert stranger.run("result", done).stdout == "kept\n"
        assert (
            "never used twice"
            in stranger.run("spawn", "--kind", "shell", "--substrate", "gha", "--id", done, "x", code=2).stderr
        )


@pytest.mark.in_ci("local")
@pytest.mark.slow
def test_gc_keeps_the_only_copy_of_work_until_it_is_taken(user, new_user, substrate):
    git("init", "--quiet", user.project)
    report = 'echo x > "$BRANCHRUN_OUTPUT/report"'
    patch, output = user.spawn("touch a", "--repo", "."), user.spawn(report)
    both, unwanted = user.spawn(f"touch b; {report}", "--repo", "."), user.spawn("touch c; false", code=1)
    first = user.spawn("touch d", "--repo", ".")
    second = user.run("continue", first, "touch e").stdout.strip()
    copied = user.spawn(f"touch f; {report}", "--workdir", user.folder / "mine")

    assert "Kept 5 old jobs" in user.run("gc", "--done-days", 0, "--failed-days", 0, "--dry-run").stderr
    assert gc_after(user, 400) == {first, copied}
    user.run("diff", patch)
    assert gc_after(user, 400) == set()

    user.run("apply", patch, both, second)
    user.run("result", output, "--out", user.folder / "saved")
    # On GitHub it is the poll workflow that collects, with a home of its own.
    collector = (
        user
        if substrate == "local"
        else new_user(**{k: v for k, v in user.env.items() if k.startswith(("GH", "GITHUB"))})
    )
    assert gc_after(collector, 400) == {patch, output, second}
    user.run("rm", both, unwanted)
    assert [entry["commit"] for entry in user.run("list", "--json").json] == [None] * 7


def test_gc_spares_the_latest_round_of_a_lasting_thread(user):
    user.run("ask", "diary", "--kind", "shell", "echo one > notes")
    user.run("ask", "diary", "echo two >> notes")
    first, _ = user.run("list", "--json").json

    assert gc_after(user, 400) == {first["id"]}
    assert user.run("ask", "diary", "cat notes").lines == ["one", "two"]


def test_a_restored_home_has_every_job_result_and_todays_spend(user, new_user, github, state, model):
    install_probe(user, model)
    user.write(
        user.home / "queue/tasks.jsonl",
        '{"id":"theirs","kind":"writer","status":"done","ts_utc":"2026-01-02T09:15:00Z"}\n',
    )
    user.write(user.home / "subagents/theirs/result.json", '{"status": "done", "summary": "From another tool"}')
    user.run("budget", "--set-limit", 50_000)
    done, removed = (user.spawn("echo answer", kind="probe") for _ in range(2))
    held, running = user.spawn("true", "--hold", "--async"), user.spawn("sleep 600", "--async")
    user.write(user.home / "memory/2026-01-02.md", "my notes")
    user.write(user.home / "memory/leak.md", user.env["OPENAI_API_KEY"])
    user.run("backup")
    user.run("rm", removed)
    assert "leak.md is left out" in user.run("backup").stderr

    heir = new_user(**github.env())
    assert heir.run("list", "--json").json == []  # No other home runs or judges them.
    heir.run("restore")

    assert [heir.result(job) for job in (done, removed, "theirs")] == [
        user.result(job) for job in (done, removed, "theirs")
    ]
    assert heir.run("logs", done).stdout == user.run("logs", done).stdout
    assert (heir.state(held), heir.state(running)) == ("queued/approval", "failed/lost")
    assert heir.run("budget", "--json").json["limits"][0]["remaining_tokens"] == 50_000 - 2 * USED
    assert [path.name for path in (heir.home / "memory").iterdir()] == ["2026-01-02.md"]
    assert "not fetched again" in heir.run("restore").stderr
    heir.spawn("true", "--hold", "--async")
    assert "already has local jobs" in heir.run("restore", code=2).stderr

    github.refuse_pushes("push declined due to repository rule violations", "error: GH013: Secrets found")
    assert "GH013: Secrets found" in heir.run("backup", code=1).stderr
    heir.run("backup")
    assert "Nothing was overwritten" in user.run("backup", code=1).stderr
    (user.home / "state.git/home-id").unlink()
    second = user.run("backup", "--json").json["home_id"]
    assert second in new_user(**github.env()).run("restore", code=2).stderr
    assert state.runs == []
