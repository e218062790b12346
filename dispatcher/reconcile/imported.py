"""Jobs that another tool left in this home. They have a ledger line and a folder, but no branch and no runner."""

import json
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

from dispatcher.config.json_reader import measure
from dispatcher.config.parsed import Allowance
from dispatcher.config.userfiles import MB, read_text
from dispatcher.reconcile.decide import GIVE_UP_AFTER
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.contract.files import RESULT
from runner.errors import BadInput

USUAL_TIMEOUT = timedelta(seconds=600)
MAX_VALUES = 1_000_000


class Imported(NamedTuple):
    folder: Path
    status: str | None  # Once it has ended.
    fields: dict[str, Any]  # Those of a Result that it has left.


def imported(service: Service, entry: Entry) -> Imported:
    """Read what another tool has left of its job. Nothing else knows that tool's files."""
    has_workdir = entry.workdir and Path(entry.workdir).is_dir()  # The home may have been moved since.
    folder = Path(str(entry.workdir)) if has_workdir else service.home.subagents / entry.id
    try:
        text = read_text(folder / RESULT, 50 * MB)
        measure(text, Allowance(RESULT, MAX_VALUES))
        # A tool that shortens text may leave half of an emoji.
        left = json.loads(json.dumps(json.loads(text), ensure_ascii=False).encode(errors="replace"))
    except (BadInput, ValueError):
        left = None
    if not (isinstance(left, dict) and left):
        return Imported(folder, None, {})
    fields: dict[str, Any] = {"data": left, "output": str(left.get("output") or left.get("summary") or "")}
    if left.get("summary"):
        fields["summary"] = str(left["summary"])
    if isinstance(left.get("files_changed"), list):
        fields["files_changed"] = [str(name) for name in left["files_changed"]]
    return Imported(folder, left["status"] if left.get("status") in ("done", "failed") else None, fields)


def end_foreign_jobs(service: Service) -> list[Entry]:
    ends = []
    for entry in service.ledger.open():
        if not entry.is_foreign:
            continue
        # `ts_utc` stays, since it says which day's budget the job counts against.
        if status := imported(service, entry).status:
            ends.append(entry.model_copy(update={"status": status, "reason": "agent" if status == "failed" else None}))
        elif service.clock() - entry.ts_utc > USUAL_TIMEOUT + GIVE_UP_AFTER:
            summary = "Another tool started it more than a day ago, and it left no result."
            ends.append(entry.model_copy(update={"status": "failed", "reason": "lost", "summary": summary}))
    service.ledger.append(ends)
    return ends
