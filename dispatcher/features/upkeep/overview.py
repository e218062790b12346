"""The front page of the state repo's `ledger` branch."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import date, timedelta

from dispatcher.features.upkeep.lines import HISTORY, LINES
from dispatcher.jobs.group_table import group_page_path
from dispatcher.jobs.spend import Spend, spend_by_kind
from dispatcher.state.ledger.entry import Entry
from runner.contract.job import QUEUE_GROUP
from runner.pages.markdown import code, page, table
from runner.pages.sections import section
from runner.pages.words import count, dollars, job_link, moment, state, tokens
from runner.store.jobs import archive_folder

PAGE = "README.md"
OPEN_JOBS, RECENT_JOBS, RECENT_GROUPS, DAYS = 100, 50, 20, 14
# Mermaid draws no legend for bars, so the table's heading shows each kind beside a square of its colour.
COLOURS = {"🟦": "#1f77d0", "🟧": "#f59018", "🟩": "#6aaa3c", "🟪": "#a347ba", "🟥": "#e5453a", "🟫": "#a9714b"}


def overview_page(entries: Sequence[Entry], web_url: str | None) -> str:
    """Render the overview. It does not depend on the time of day, so it changes only when a job does."""
    entries = sorted(entries, key=lambda entry: (entry.ts_utc, entry.id), reverse=True)
    unfinished = [entry for entry in entries if not entry.is_final]
    ended = [entry for entry in entries if entry.is_final]
    states = Counter(e.status for e in entries if not e.is_final or entries[0].ts_utc - e.ts_utc < timedelta(DAYS))
    tally = " · ".join(f"{state(s, None)} {states[s]:,}" for s in ("running", "queued", "done", "failed") if states[s])
    return page(
        "# Jobs",
        f"{tally} in the {DAYS} days to {moment(entries[0].ts_utc)}" if entries else "No job has been spawned yet.",
        _groups(entries),
        _jobs("Open", unfinished, OPEN_JOBS, web_url),
        _spend(entries),
        _jobs("Recent", ended, RECENT_JOBS, web_url),
        f"`branchrun poll --publish` writes this page, and adds the changes that it finds to [{LINES}]({LINES}). "
        f"Older lines move to `{HISTORY}/`.",
    )


def _groups(entries: Sequence[Entry]) -> str | None:
    names = dict.fromkeys(entry.group for entry in entries if entry.group and entry.group != QUEUE_GROUP)
    links = [f"[{code(name)}]({group_page_path(name)})" for name in list(names)[:RECENT_GROUPS]]
    return section("Groups", " · ".join(links)) if links else None


def _jobs(title: str, entries: Sequence[Entry], limit: int, web_url: str | None) -> str | None:
    rows = [
        (
            _link(entry, web_url),
            state(entry.status, entry.reason)
            + (f" · [run]({entry.run_url})" if entry.run_url else "")
            + (f" · [pull request]({entry.pr_url})" if entry.pr_url else ""),
            code(entry.kind),
            code(entry.title),
            "" if entry.used_tokens is None else tokens(entry.used_tokens),
            "" if entry.cost_usd is None else dollars(entry.cost_usd),
            moment(entry.ts_utc)[5:-4],
        )
        for entry in entries[:limit]
    ]
    more = f"And {count(len(entries) - limit, 'older job')}." if len(entries) > limit else None
    header = ("Job", "State", "Kind", "Task", "Tokens", "Cost", "UTC")
    limits = {entry.summary for entry in entries if entry.reason == "rate_limit" and not entry.is_final}
    return section(title, table(header, rows), more, *map(code, sorted(filter(None, limits)))) if rows else None


def _link(entry: Entry, web_url: str | None) -> str:
    if entry.commit:
        return job_link(entry.id, web_url)
    return code(entry.id) if entry.reason == "lost" else f"[{code(entry.id)}]({archive_folder(entry.id)})"


def _spend(entries: Sequence[Entry]) -> str | None:
    by_day: defaultdict[date, list[Entry]] = defaultdict(list)
    for entry in entries:
        if entry.budget_day and entry.is_final and entry.used_tokens:
            by_day[entry.budget_day].append(entry)
    if not by_day:
        return None
    days = [day for back in reversed(range(DAYS)) if (day := max(by_day) - timedelta(back)) >= min(by_day)]
    totals = spend_by_kind(entry for day in days for entry in by_day[day])
    kinds = sorted(totals, key=lambda kind: -totals[kind].used_tokens)
    named = kinds if len(kinds) <= len(COLOURS) else kinds[: len(COLOURS) - 1]
    columns = {code(kind): [kind] for kind in named} | ({"others": kinds[len(named) :]} if named != kinds else {})
    spends = {day: spend_by_kind(by_day[day]) for day in days}
    used = {
        day: [sum(spends[day].get(kind, Spend()).used_tokens for kind in members) for members in columns.values()]
        for day in days
    }
    rows = [
        (str(day), *(tokens(number) if number else "" for number in used[day]), _cost(list(spends[day].values())))
        for day in reversed(days)
        if by_day[day]
    ]
    header = ("Day", *(f"{square} {name}" for square, name in zip(COLOURS, columns, strict=False)), "Cost")
    return section("Spend", _chart(used, len(columns)), table(header, rows))


def _cost(spends: Sequence[Spend]) -> str:
    unpriced = sum(spend.unpriced_jobs for spend in spends)
    return dollars(sum(spend.cost_usd for spend in spends)) + (f" and {unpriced} unpriced" if unpriced else "")


def _chart(used: Mapping[date, Sequence[int]], columns: int) -> str:
    """Draw the spend per day.

    Only dates and numbers go into it. Mermaid draws bars over each other, so the running totals look stacked.
    """
    palette = ", ".join(reversed(list(COLOURS.values())[:columns]))
    highest = max(map(sum, used.values())) // 950 + 1
    # Zero lies a little above the axis, so it would get a stub of a bar. A value far below it gets none.
    bars = [[sum(day[:top]) / 1000 or -highest for day in used.values()] for top in range(columns, 0, -1)]
    lines = [
        "---",
        "config:",
        "  xyChart: {width: 900, height: 320}",
        f'  themeVariables: {{xyChart: {{plotColorPalette: "{palette}"}}}}',
        "---",
        "xychart-beta",
        "  x-axis [" + ", ".join(f'"{day:%m-%d}"' for day in used) + "]",
        f'  y-axis "Budget tokens, thousands" 0 --> {highest}',
        *(f"  bar {bar}" for bar in bars),
    ]
    return "\n".join(["```mermaid", *lines, "```"])
