"""A group's table, in a terminal and on its page."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from dispatcher.features.upkeep.group_page import group_page
from dispatcher.jobs import group_words
from dispatcher.jobs.group_table import Cost, Size, group_page_path, group_table
from dispatcher.reconcile.budget.groups import Account
from dispatcher.state.ledger.entry import Entry
from tests.pages.reader import HOSTILE, Page

WEB = "https://github.com/octo/branchrun-state"
PULL = "https://github.com/octo/app/pull/7"
NOON = datetime(2026, 3, 20, 12, tzinfo=UTC)
CHANGED = {"files_changed": 2, "lines_added": 5, "lines_removed": 1}


def job(number, **fields):
    time = NOON + timedelta(minutes=number)
    usual = {"format": 9, "status": "done", "used_tokens": 1000, "cost_usd": 0.25, "commit": "c", "repo": "octo/app"}
    times = {"ts_utc": time, "created": time, "started_at": time}
    return Entry(id=f"j{number}", kind="coder", group="g", **(usual | times | fields))


def failed(number, reason, **fields):
    return job(number, status="failed", reason=reason, **fields)


def held(number, **fields):
    return job(number, status="queued", reason="approval", started_at=None, used_tokens=None, cost_usd=None, **fields)


@pytest.mark.parametrize(
    ("jobs", "command"),
    [
        ([held(1)], "approve j1"),
        ([job(1), held(2, checks="j1")], "approve j2"),
        ([job(1, status="running"), held(2, lead="j1")], "approve j2"),
        ([failed(1, "question")], "continue j1 ANSWER"),
        ([failed(1, "question"), job(2, thread="j1", round=2)], None),
        ([failed(1, "agent"), failed(2, "budget", retry_of="j1")], "resume j2"),
        ([failed(1, "cancelled")], None),
        ([failed(1, "agent", commit=None)], None),
        ([failed(1, "verify", verdict="tests_changed")], "verify j1 --may-edit-tests"),
        ([failed(1, "verify", verdict="failed", **CHANGED), job(2, checks="j1", verdict="proven")], "pr j2"),
        ([failed(1, "timeout", **CHANGED), job(2, checks="j1", verdict="proven")], "resume j1"),
        ([job(1, verdict="proven", **CHANGED), failed(2, "verify", checks="j1", verdict="failed")], "result j2"),
        ([job(1, verdict="tests_changed", pr_url=PULL, **CHANGED)], "diff j1"),
        ([job(1, verdict="tests_changed", pr_url=PULL, pr_state="merged", **CHANGED)], None),
        ([job(1, pr_error="No token.", **CHANGED)], "pr j1"),
        ([job(1, due=True, **CHANGED)], None),
        ([job(1, repo="/home/me/app", **CHANGED)], "apply j1"),
        ([job(1, **CHANGED), job(2, after=("j1",), **CHANGED)], "pr j2"),
        ([job(1, format=8, repo=None, verdict="proven")], "apply j1"),
    ],
)
def test_what_needs_a_person_comes_first_with_its_command(jobs, command):
    table = group_table("g", [job(0, repo="octo/other"), *jobs])

    assert table.rows[0].next == (command and f"branchrun {command}")
    assert table.totals.need_a_person == bool(command)


def test_an_item_sums_its_tries_and_rounds_and_takes_its_last_verdict():
    jobs = [
        failed(1, "agent"),
        job(2, retry_of="j1"),
        job(3, lead="j2"),
        job(4, thread="j2", round=2, verdict="still_passes", **CHANGED),
        job(5, checks="j4", verdict="proven", used_tokens=0, cost_usd=0),
        failed(6, "cancelled", checks="j4", used_tokens=0, cost_usd=0),
    ]
    [row] = group_table("g", jobs).rows

    assert (row.id, row.status, row.verdict) == ("j4", "done", "proven")
    assert (row.cost, row.size) == (Cost(0.75, 0, 3000), Size(2, 5, 1))
    assert [row.id for row in group_table("j2", jobs[2:3]).rows] == ["j3"]  # A lead's own group lacks the lead.


def test_what_is_unknown_is_never_shown_as_nothing():
    old = job(4, format=8, repo=None, pr_url=PULL, pr_state="open")
    jobs = [held(0), job(1, cost_usd=None), failed(2, "lost", used_tokens=None, cost_usd=None), job(3, retry_of="j2")]
    table = group_table("g", [*jobs, old], Account(group="g", cap_usd=20))

    assert [group_words.cost(row.cost) for row in table.rows] == ["$0.00", "unknown", "$0.25 + unknown", "$0.25"]
    assert "Cost: $0.50 + unknown of $20.00 (2 jobs unpriced), 3,000 tokens." in group_words.totals(table.totals)
    assert group_table("g", jobs[2:3]).totals.cost == Cost(None, 1, None)
    last = table.rows[-1]
    assert (last.repo, last.size, group_words.pull_state(last)) == ("octo/app", None, "last seen open")
    assert group_table("g", [old], pulls={PULL: "closed"}).totals.pull_requests == {"closed": 1}


def test_rows_of_one_repo_are_told_apart_by_name_or_task():
    jobs = [job(1, repo="octo/lib"), job(2, name="lint"), job(3, title="Fix A"), job(4, name="x", title="Fix B")]
    rows = group_table("g", [*jobs, job(5, name="x", title="Fix C")]).rows

    assert group_words.own_names(rows) == ["", "lint", "Fix A", "x: Fix B", "x: Fix C"]


@pytest.mark.parametrize("text", HOSTILE, ids=range(len(HOSTILE)))
def test_hostile_text_stays_text_on_the_page(text):
    def rendered(text):
        jobs = [failed(1, "agent", title=text, summary=text, repo=None), job(2, repo=text, pr_url=PULL)]
        return Page(group_page(text, jobs, WEB))

    hostile, harmless = rendered(text), rendered("plain")
    assert (hostile.tags, hostile.live_text) == (harmless.tags, harmless.live_text)
    assert hostile.links == [f"{WEB}/tree/job/j1", f"{WEB}/tree/job/j2", PULL]


def test_a_huge_group_has_a_bounded_page_that_keeps_what_needs_a_person():
    jobs = [job(number, title="任" * 300) for number in range(3000)]
    page = group_page("g", [*jobs, failed(3000, "agent")], WEB)

    assert len(page.encode()) < 400_000 and "branchrun retry j3000" in page
    assert "3,001 items" in page and re.search(r"And [\d,]+ more items", page)


def test_each_group_has_a_safe_path_of_its_own():
    names = ["bump", "Bump", "bump!", "../bump", ".git", "任务", "x" * 500, "x" * 501, "a b\n"]
    paths = [group_page_path(name) for name in names]

    assert len(set(paths)) == len(names) and "/bump-" in paths[0]
    assert all(re.fullmatch(r"groups/[0-9a-f]{2}/[a-z0-9][a-z0-9-]{,80}\.md", path) for path in paths)


def test_list_prints_the_table_and_its_json_is_still_the_jobs(user):
    jobs = [
        job(1, **CHANGED),
        failed(2, "agent", repo="octo/lib"),
        failed(4, "timeout", repo="octo/lib", retry_of="j2"),
    ]
    removed = [each.model_copy(update={"commit": None}) for each in (*jobs, failed(5, "lost", repo="octo/web"))]
    user.write(user.home / "queue/tasks.jsonl", b"".join(each.to_line() for each in removed))

    def listed(*args):
        return [
            line.split()[:3] for line in user.run("list", "--group", "g", *args).stdout.split("\n\n")[0].split("\n")
        ]

    assert listed() == [
        ["ID", "REPO", "STATE"],
        ["j5", "octo/web", "failed/lost"],
        ["j1", "octo/app", "done"],
        ["j4", "octo/lib", "failed/timeout"],
    ]
    assert [row[0] for row in listed("--status", "FAILED", "--kind", "Coder", "--limit", "2")] == ["ID", "j5", "j4"]
    assert "3 items: 1 done, 2 failed. 1 needs a person." in user.run("list", "--group", "g", "--kind", "x").stdout
    entries = user.run("list", "--group", "g", "--json").json
    assert [(each["id"], each["row"] and each["row"]["position"]) for each in entries] == [
        ("j1", 2),
        ("j2", None),
        ("j4", 3),
        ("j5", 1),
    ]
    assert entries[0]["totals"]["cost"] == {"usd": 1.0, "unpriced": 0, "tokens": 4000}
    assert user.run("list", "--group", "none", "--json").json == []
    assert "REPO" in user.run("list").lines[0]
