"""What `list --group` prints."""

import sys
from collections.abc import Sequence
from itertools import takewhile

from pydantic_core import to_jsonable_python

from dispatcher import Entry
from dispatcher.api.views import GroupTable, Row, group_words
from dispatcher.cli.output import print_json, print_table, print_text, state

TASK_WIDTH = 36


def print_group_json(entries: Sequence[Entry], table: GroupTable) -> None:
    """Print the jobs as every `list` does, each with the totals, and with the row that it stands for, if any."""
    rows, totals = {row.id: row for row in table.rows}, to_jsonable_python(table.totals)
    print_json([to_jsonable_python(entry) | {"row": rows.get(entry.id), "totals": totals} for entry in entries])


def print_group(table: GroupTable) -> None:
    """Print the rows, without the columns that none of them fills, and then the totals."""
    rows, is_narrow = table.rows, sys.stdout.isatty()
    tasks = group_words.own_names(rows)
    columns: dict[str, list[str]] = {
        "ID": [row.id for row in rows],
        "REPO": [row.repo or "" for row in rows],
        "TASK": _shortened(tasks) if is_narrow else tasks,
        "STATE": [state(row) + (" (removed)" if row.is_removed else "") for row in rows],
        "VERDICT": [row.verdict or "" for row in rows],
        "CHANGE": [group_words.size(row.size) if row.size else "" for row in rows],
        "COST": [group_words.cost(row.cost) for row in rows],
        "PULL REQUEST": [_pull(row, is_narrow) for row in rows],
        "NEXT": [row.next or "" for row in rows],
    }
    filled = {name: [cell or "-" for cell in cells] for name, cells in columns.items() if any(cells)}
    if rows:
        print_table(list(filled), zip(*filled.values(), strict=True), may_cut=False)
        print()
    print_text("\n".join([*group_words.totals(table.totals), *group_words.about_the_cap(table)]))


def _shortened(tasks: Sequence[str]) -> list[str]:
    """Show long tasks from the first word in which they differ."""
    distinct = [task.split(" ") for task in {*tasks} - {""}]
    alike = takewhile(lambda words: len(set(words)) == 1, zip(*distinct, strict=False))
    shared = " ".join(words[0] for words in alike) if len(distinct) > 1 else ""
    tasks = [task.replace(shared, "…", 1) if shared and len(task) > TASK_WIDTH else task for task in tasks]
    return [task if len(task) <= TASK_WIDTH else f"{task[: TASK_WIDTH - 1]}…" for task in tasks]


def _pull(row: Row, is_narrow: bool) -> str:
    parts = []
    if row.pr_url:
        parts += [f"#{row.pr_url.rpartition('/')[2]}" if is_narrow else row.pr_url, group_words.pull_state(row)]
    if row.needs == "undelivered":
        parts.append("(undelivered)")
    return " ".join(parts)
