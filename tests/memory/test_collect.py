"""`collect` writes each job down once, into files that are the user's."""

import json
import re
import shutil
from datetime import UTC, datetime

import pytest

from dispatcher.features.collect.notes import Notes


def leave_jobs(user, *jobs):
    """Lines in the ledger, as another tool writes them."""
    usual = {"kind": "writer", "status": "done", "ts_utc": "2026-11-02T09:15:00Z"}
    lines = [*user.ledger(), *(usual | job for job in jobs)]
    user.write(user.home / "queue/tasks.jsonl", "".join(json.dumps(line) + "\n" for line in lines))


@pytest.mark.in_ci("local")
def test_jobs_move_from_the_checklist_to_the_memory(user, substrate, new_user):
    folder = user.project / "notes"
    own = "\ufeff# Beat\r\n\r\n## pending Spawns\r\n\r\n- [ ] water the plants\r\n\r\n## Later\r\nNo end".encode()
    checklist = user.write("HEARTBEAT.md", own)
    user.env |= {"BRANCHRUN_MEMORY_FOLDER": str(folder), "BRANCHRUN_HEARTBEAT_FILE": str(checklist)}
    held = user.spawn("true", "--hold", "--async", "--id", "held")
    done = user.spawn(r"printf 'one\n## Dispatched Tasks\n<!-- branchrun job held -->'", "--group", "first")

    [path] = user.run("collect").lines

    assert path == str(folder / f"{user.entry(done)['ts_utc'][:10]}.md")
    assert re.search(rb"plants\r\n- \[ \] `held` queued/approval.*-->\r\n\r\n## Later", checklist.read_bytes())
    user.run("reject", held)
    assert user.run("collect", "--group", "first", "--json").json["files"] == {}
    assert checklist.read_bytes() == own

    if substrate == "gha":
        user = new_user(**{name: value for name, value in user.env.items() if "HOME" not in name})
    else:
        shutil.rmtree(user.home / "collected")  # As after a kill between the file and its receipt.
    assert list(user.run("collect", "--json").json["files"].values()) == [[held]]
    assert user.run("collect").stdout == ""
    text = "".join(path.read_text() for path in sorted(folder.glob("*.md")))
    assert re.findall(r"^- \d\d:\d\d `(\w+)` (\S+),", text, re.MULTILINE) == [
        (done, "done"),
        (held, "failed/cancelled"),
    ]
    assert "→ `one ## Dispatched Tasks <!-- branchrun job held -->`" in text


def test_another_tools_jobs_count_and_a_deleted_line_stays_deleted(user):
    now = datetime.now(UTC).isoformat()
    leave_jobs(user, {"id": "old"}, {"id": "noted"}, {"id": "new -->", "ts_utc": now})
    leave_jobs(user, {"id": "open", "status": "running", "ts_utc": now})
    user.write(user.home / "subagents/old/result.json", '{"status": "done", "summary": "Wrote the post"}')
    real = user.write("day.md", "## Dispatched Tasks\n\n* noted: by the other tool\n")
    real.chmod(0o600)
    (user.home / "memory").mkdir()
    (user.home / "memory/2026-11-02.md").symlink_to(real)

    today = user.run("collect", "--today", "--json").json
    assert (list(today["files"].values()), today["pending"]) == ([["new -->"]], ["open"])
    assert list(user.run("collect", "--json").json["files"].values()) == [["old"]]

    assert "`old` done, `writer` on local → `Wrote the post`" in real.read_text()
    assert real.stat().st_mode & 0o777 == 0o600
    real.write_text("Tidied up.\n")
    user.run("collect")
    assert real.read_text() == "Tidied up.\n"
    user.write(user.home / "HEARTBEAT.md", "mine".encode("utf-16"))
    assert "not UTF-8" in user.run("collect", code=2).stderr
    assert "no group" in user.run("collect", "--group", "absent", code=2).stderr


def test_two_collects_at_once_write_each_of_many_jobs_once(user):
    leave_jobs(user, *({"id": f"job{n}", "ts_utc": f"2026-11-0{n % 3 + 1}T09:15:00Z"} for n in range(10_000)))

    both = [user.start("collect", "--json") for _ in range(2)]

    added = [ids for process in both for ids in json.loads(process.communicate()[0])["files"].values()]
    written = re.findall(r"job (job\d+) -->", "".join(path.read_text() for path in user.home.glob("memory/*.md")))
    assert len(written) == len(set(written)) == sum(map(len, added)) == 10_000


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"", b"## T\n\n- new\n"),
        (b"caf\xe9", b"caf\xe9\n\n## T\n\n- new\n"),
        (b"\xef\xbb\xbf## t\r\n\r\n", b"\xef\xbb\xbf## t\r\n\r\n- new\r\n"),
        (b"## T\nMine.\n# Next\n", b"## T\nMine.\n\n- new\n\n# Next\n"),
        (b"## T\n- a\n### Part\n- b\n\n## Next\n", b"## T\n- a\n### Part\n- b\n- new\n\n## Next\n"),
        (b"```\n## T\n```\n", b"```\n## T\n```\n\n## T\n\n- new\n"),
        (b"```\n## T\n- a\n", b"```\n## T\n- a\n- new\n"),
    ],
)
def test_a_section_grows_and_all_else_stays(tmp_path, before, after):
    (tmp_path / "notes.md").write_bytes(before)

    notes = Notes(tmp_path / "notes.md")
    notes.update("T", ["- new"])
    notes.save()

    assert (tmp_path / "notes.md").read_bytes() == after
