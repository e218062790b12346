"""What the tools answer. All of it lands in a model's context, so everything has a bound."""

from collections.abc import Sequence
from typing import Any

from pydantic_core import to_jsonable_python

from dispatcher import Dispatcher, Entry
from dispatcher.api.views import GroupTable

Reply = dict[str, Any]

ANSWER_LENGTH = 20_000
MOST_JOBS = 100
MOST_FILES = 50
JOB_FIELDS = {
    *("id", "kind", "status", "reason", "verdict"),
    *("title", "summary", "repo", "group", "name", "used_tokens", "cost_usd", "pr_url", "pr_error"),
}
# A row's `next` is a command for a person, and may be `approve`.
NOT_FOR_AGENTS = {"next", "jobs", "position", "created"}


def job(entry: Entry) -> Reply:
    return entry.model_dump(include=JOB_FIELDS, exclude_none=True)


def jobs(entries: Sequence[Entry]) -> Reply:
    """Return the newest of them, and what to do about those that are open."""
    reply: Reply = {"jobs": [job(entry) for entry in entries[-MOST_JOBS:]]}
    if len(entries) > MOST_JOBS:
        reply["left_out"] = len(entries) - MOST_JOBS
    return reply | _advice(entries)


def table(whole: GroupTable, entries: Sequence[Entry], status: str | None, limit: int) -> Reply:
    """Return the first rows that `list --group` shows, and the totals of all."""
    rows = whole.only([status] if status else ()).rows
    shown = [
        {name: value for name, value in row.items() if value is not None and name not in NOT_FOR_AGENTS}
        for row in to_jsonable_python(rows[:limit])
    ]
    reply: Reply = {"jobs": shown, "totals": to_jsonable_python(whole.totals)}
    if len(rows) > limit:
        reply["left_out"] = len(rows) - limit
    return reply | _advice(entries)


def _advice(entries: Sequence[Entry]) -> Reply:
    reply: Reply = {}
    if held := [entry.id for entry in entries if entry.reason == "approval"]:
        reply["next"] = (
            f"Held for a person: {' '.join(held[:MOST_JOBS])}. Tell your owner, who decides with `branchrun approve`. "
            "Do not approve it yourself, and do not reword the task to avoid the hold."
        )
    elif asking := [entry.id for entry in entries if entry.reason == "question"]:
        reply["next"] = f"These ask a question, which `subagent_continue` answers: {' '.join(asking[:MOST_JOBS])}."
    elif not all(entry.is_final for entry in entries):
        reply["next"] = "Still under way. `subagent_wait` waits for the end."
    return reply


def result(dispatcher: Dispatcher, entry: Entry, offset: int = 0) -> Reply:
    """Return the result with one page of the answer."""
    whole, end = dispatcher.result(entry), offset + ANSWER_LENGTH
    reply = job(entry) | {"output": whole.output[offset:end], "output_length": len(whole.output)}
    extras = {
        "next_offset": end < len(whole.output) and end,
        "files_changed": whole.files_changed[:MOST_FILES],
        "files_changed_count": len(whole.files_changed),
        "output_files": whole.output_files[:MOST_FILES],
        "notes": whole.notes,
        "would_invoke": " ".join(whole.would_invoke or ())[:ANSWER_LENGTH],
        "folder": entry.commit and str(dispatcher.files(entry)),
    }
    return reply | {name: value for name, value in extras.items() if value}


def diff(whole: bytes, offset: int) -> Reply:
    """Return one page of a patch, or of its summary."""
    text, end = whole.decode(errors="replace"), offset + ANSWER_LENGTH
    reply: Reply = {"diff": text[offset:end], "diff_length": len(text)}
    if end < len(text):
        reply["next_offset"] = end
    return reply
