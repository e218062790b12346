"""A group's page on the `ledger` branch."""

from collections.abc import Collection, Mapping, Sequence
from urllib.parse import quote

from dispatcher.jobs import group_words
from dispatcher.jobs.group_table import PullNow, Row, group_table
from dispatcher.reconcile.budget.groups import Account
from dispatcher.state.ledger.entry import Entry
from runner.pages.markdown import clip, code, page, table
from runner.pages.sections import section
from runner.pages.words import count, job_link, moment, state
from runner.store.jobs import ARCHIVE_BRANCH, archive_folder

ROOM = 380_000  # For the rows, in bytes. GitHub renders no Markdown file of more than 512 KB.
TEXT_BYTES = 200
HEADER = ("Item", "Job", "State", "Verdict", "Change", "Cost", "Pull request")


def group_page(
    group: str,
    entries: Sequence[Entry],
    web_url: str | None,
    account: Account | None = None,
    pulls: Mapping[str, PullNow] | None = None,
    taken: Collection[str] = (),
) -> str:
    """Render the group's table. It does not depend on the time of day, so it changes only when its arguments do."""
    whole = group_table(group, entries, account, pulls, taken)
    title = f"# Group {_text(group)}"
    if not whole.rows:
        return page(title, "It has no jobs.")
    by_id = {entry.id: entry for entry in entries}
    needy: list[list[str]] = []
    others: list[list[str]] = []
    room = ROOM
    for row, own_name in zip(whole.rows, group_words.own_names(whole.rows), strict=True):
        cells = _cells(row, own_name, _link(by_id[row.id], web_url))
        room -= len(table((), [cells]).encode(errors="replace"))
        if room < 0:
            break
        (needy if row.needs else others).append(cells)
    left_out = len(whole.rows) - len(needy) - len(others)
    changed = moment(max(entry.ts_utc for entry in entries))
    return page(
        title,
        # Between two dollar signs GitHub sees a formula.
        "\n".join(f"- {line}".replace("$", "<span>$</span>") for line in group_words.totals(whole.totals)),
        *map(code, group_words.about_the_cap(whole)),
        section("Needs a person", table((*HEADER, "Why", "Next"), needy)) if needy else None,
        section("The others" if needy else "Items", table(HEADER, others)) if others else None,
        f"And {count(left_out, 'more item')}." if left_out else None,
        f"The last change to a job was at {changed}. Pull requests are as they were when this page was written. "
        "`branchrun list --group` asks GitHub again.",
    )


def _text(text: str) -> str:
    return code(clip(text, TEXT_BYTES))


def _link(entry: Entry, web_url: str | None) -> str:
    if entry.commit:
        return job_link(entry.id, web_url)
    if not web_url or entry.reason == "lost" or entry.is_foreign:
        return _text(entry.id)
    return f"[{code(entry.id)}]({web_url}/tree/{ARCHIVE_BRANCH}/{archive_folder(entry.id)})"


def _cells(row: Row, own_name: str, link: str) -> list[str]:
    cells = [
        " ".join(map(_text, filter(None, (row.repo, own_name)))),
        link,
        state(row.status, row.reason),
        row.verdict or "",
        group_words.size(row.size),
        group_words.cost(row.cost),
        f"[{group_words.pull_state(row)}]({quote(row.pr_url, safe=':/')})" if row.pr_url else "",
    ]
    if row.needs:
        cells += [f"{group_words.NEEDS[row.needs]} {_text(row.why or '')}".strip(), code(row.next or "")]
    return cells
