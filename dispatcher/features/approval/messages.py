"""What a notification says: its title, and plain text."""

import shlex
from collections.abc import Mapping, Sequence

from dispatcher.features.approval.news import campaign_of
from dispatcher.jobs import group_words
from dispatcher.jobs.group_table import GroupTable, group_page_path
from dispatcher.state.ledger.entry import Entry
from runner.pages.markdown import clip
from runner.store.jobs import ARCHIVE_BRANCH

MOST_JOBS = 10
NAME_BYTES = 80


def about_jobs(entries: Sequence[Entry], web_url: str | None, issues: Mapping[str, int | None]) -> tuple[str, str]:
    """Tell of holds and failures. `issues` has the issue that asks about each held job."""
    parts = [_about(entry, web_url, issues.get(entry.id)) for entry in entries[:MOST_JOBS]]
    if len(entries) > MOST_JOBS:
        parts.append(f"And {len(entries) - MOST_JOBS} more: `branchrun list` shows them.")
    failing = {group for entry in entries if entry.is_final and not entry.lead and (group := campaign_of(entry))}
    parts += [f"Further failures are left to the group's summary, and to `{_listing(g)}`." for g in sorted(failing)]
    subject = f"job {entries[0].id} {_state(entries[0])}" if len(entries) == 1 else f"{len(entries)} jobs need a look"
    return f"branchrun: {subject}", "\n\n".join(parts)


def about_group(table: GroupTable, web_url: str | None) -> tuple[str, str]:
    """Sum up a group that has ended. The link comes before the rows, since some services cut a long message."""
    lines = [*group_words.totals(table.totals), *group_words.about_the_cap(table)]
    if web_url:
        lines.append(f"{web_url}/blob/{ARCHIVE_BRANCH}/{group_page_path(table.group)}")
    lines.append(f"`{_listing(table.group)}` prints the table.")
    needy = []
    for row, own in zip(table.rows, group_words.own_names(table.rows), strict=True):
        if row.needs:
            name = clip(": ".join(filter(None, (row.repo, own))), NAME_BYTES)
            reason = f" ({row.reason})" if row.needs == "failed" else ""
            needy.append(f"{name} {group_words.NEEDS[row.needs]}{reason}" + (f": `{row.next}`" if row.next else ""))
    if len(needy) > MOST_JOBS:
        needy[MOST_JOBS:] = [f"And {len(needy) - MOST_JOBS} more."]
    text = "\n\n".join("\n".join(part) for part in (lines, needy) if part)
    return f"branchrun: group {clip(table.group, NAME_BYTES)} has ended", text


def _listing(group: str) -> str:
    return f"branchrun list --group {shlex.quote(group)}"


def _state(entry: Entry) -> str:
    words = {"approval": "waits for approval", "budget": "ran out of budget"}
    return words.get(entry.reason or "", f"failed ({entry.reason})")


def _about(entry: Entry, web_url: str | None, issue: int | None) -> str:
    where = f" in {entry.repo}" if entry.repo else ""
    lines = [f"{entry.id} ({entry.kind}{where}) {_state(entry)}: {entry.title}"]
    if entry.is_final:
        lines += [entry.summary or "", f"{web_url}/tree/job/{entry.id}" if web_url else ""]
    else:
        lines += [f"{web_url}/issues/{issue}" if issue else f"`branchrun approve {entry.id}` starts it."]
    return "\n".join(filter(None, lines))
