"""How a group's table is put into words: the same in a terminal, on its page and in a notification."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence

from dispatcher.jobs.group_table import Cost, GroupTable, Need, Row, Size, Totals
from runner.pages.words import count, dollars, tokens

NEEDS: Mapping[Need, str] = {
    "approval": "waits for approval",
    "question": "has a question",
    "variables": "waits for its variables",
    "failed": "failed",
    "undelivered": "has not reached GitHub",
    "tests_changed": "passes only with changed tests",
    "changes": "has changes to take",
}


def own_names(rows: Sequence[Row]) -> list[str]:
    """Return for each row what tells it from the others of its repo: nothing, its name, or its task too."""
    per_repo = Counter(row.repo for row in rows)
    per_name = Counter((row.repo, row.name) for row in rows)

    def own_name(row: Row) -> str:
        if row.repo and per_repo[row.repo] == 1:
            return ""
        if row.name and per_name[row.repo, row.name] == 1:
            return row.name
        is_named = row.name and not row.title.lower().startswith(row.name.lower())
        return f"{row.name}: {row.title}" if is_named else row.title

    return [own_name(row) for row in rows]


def size(change: Size | None) -> str:
    if change is None:
        return "-"
    return f"{count(change.files, 'file')} +{change.added:,} -{change.removed:,}" if change.files else "none"


def cost(used: Cost) -> str:
    return dollars(used.usd) + (" + unknown" if used.unpriced and used.usd is not None else "")


def pull_state(row: Row) -> str:
    return str(row.pr_state) if row.pr_state_is_current else f"last seen {row.pr_state or 'open'}"


def totals(sums: Totals) -> list[str]:
    """Return the totals, a sentence for each thing that is counted."""
    needy = sums.need_a_person
    attention = f"{needy:,} {'needs' if needy == 1 else 'need'} a person." if needy else "None needs a person."
    spent = cost(sums.cost) + (f" of {dollars(sums.cap_usd)}" if sums.cap_usd is not None else "")
    spent += f" ({count(sums.cost.unpriced, 'job')} unpriced)" if sums.cost.unpriced else ""
    cap = f" of {sums.cap_tokens:,}" if sums.cap_tokens is not None else ""
    lines = [
        f"{count(sums.items, 'item')}: {_tally(sums.statuses)}. {attention}",
        f"Verdicts: {_tally(sums.verdicts)}." if sums.verdicts else "",
        f"Changes: {size(sums.size)}." if sums.size.files else "",
        f"Pull requests: {_tally(sums.pull_requests)}." if sums.pull_requests else "",
        f"Cost: {spent}, {tokens(sums.cost.tokens)}{cap} tokens.",
    ]
    return list(filter(None, lines))


def about_the_cap(table: GroupTable) -> list[str]:
    """Return how to go on, if jobs have run out of a budget that their group's cap has set."""
    sums = table.totals
    if not ((sums.cap_usd or sums.cap_tokens) and any(row.needs and row.reason == "budget" for row in table.rows)):
        return []
    option = "--group-budget-usd USD" if sums.cap_usd else "--group-budget-tokens TOKENS"
    return [f"To go on under a higher cap: branchrun resume --group {shlex.quote(table.group)} {option}"]


def _tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{number:,} {word}" for word, number in counts.items())
