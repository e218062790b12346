"""The `ledger` branch."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from dispatcher.features.upkeep.overview import overview_page
from dispatcher.state.ledger.entry import Entry
from tests.pages.reader import HOSTILE, Page

WEB = "https://github.com/octo/branchrun-state"
NOON = datetime(2026, 3, 20, 12, tzinfo=UTC)


def entry(number, kind="coder", days_ago=0, **fields):
    time = NOON - timedelta(days_ago)
    usual = {"status": "done", "used_tokens": 1000, "cost_usd": 0.25, "reserved_on": time.date(), "commit": "c"}
    return Entry(format=1, id=f"j{number}", kind=kind, ts_utc=time, **(usual | fields))


@pytest.mark.parametrize("text", HOSTILE, ids=range(len(HOSTILE)))
def test_hostile_titles_stay_text(text):
    hostile, harmless = (
        Page(overview_page([entry(1, title=title), entry(2, title=title, status="running")], WEB))
        for title in (text, "plain")
    )
    assert (hostile.tags, hostile.live_text) == (harmless.tags, harmless.live_text)


def test_spend_is_stacked_by_day_and_kind():
    entries = [entry(1), entry(2), entry(3, "writer", cost_usd=None), entry(4, days_ago=2), entry(5, days_ago=14)]
    page = overview_page(entries, WEB)
    assert '"03-06"' not in page and '"03-18", "03-19", "03-20"]' in page
    assert [line[-13:] for line in page.split("\n") if " bar " in line] == ["1.0, -4, 3.0]", "1.0, -4, 2.0]"]
    assert "| Day | 🟦 `coder` | 🟧 `writer` | Cost |" in page
    assert "| 2026-03-20 | 2,000 | 1,000 | $0.50 and 1 unpriced |" in page

    crowded = overview_page([entry(number, f"kind{number % 10}") for number in range(500)], WEB)
    assert "🟫 others" in crowded and "| 250,000 | $125.00 |" in crowded and "And 450 older jobs." in crowded


def test_fresh_homes_keep_one_growing_ledger(user, new_user, github, state):
    def publish():
        new_user(**github.env(), BRANCHRUN_STATE_REPO=state.full_name).run("poll", "--publish")
        return state.git("show", "ledger:tasks.jsonl"), state.git("show", "ledger:README.md")

    user.spawn("only here", "--dry-run")
    kept, removed, deleted = (user.spawn("true", "--substrate", "gha", "--hold", "--async") for _ in range(3))
    first, page = publish()
    assert [json.loads(line)["id"] for line in first.split("\n")] == [kept, removed, deleted]
    assert f"/tree/job/{kept})" in page and "queued (approval)" in page
    assert "/tree/ledger" in state.git("show", "main:README.md")

    user.run("rm", removed)
    state.git("branch", "-D", f"job/{deleted}")
    lines, page = publish()
    news = [json.loads(line) for line in lines.removeprefix(first + "\n").split("\n")]
    assert [(line["id"], line["reason"]) for line in news] == [(removed, "cancelled"), (deleted, "lost")]
    assert str(user.folder.parent) not in lines + page
    [archive] = [link for link in Page(page).links if link.startswith("archive/")]
    assert state.read("ledger", f"{archive}/result.json")

    tip = state.tip("ledger")
    publish()
    user.run("poll", "--publish")
    assert state.tip("ledger") == tip
