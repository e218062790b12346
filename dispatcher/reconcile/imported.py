"""Jobs that another tool left in this home. They have a ledger line and a folder, but no branch and no runner."""

import json
from datetime import timedelta
from pathlib import Path
from typing import Any

from dispatcher.config.userfiles import MB, read_text
from dispatcher.reconcile.decide import GIVE_UP_AFTER
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.errors import BadInput

USUAL_TIMEOUT = timedelta(seconds=600)


def foreign_folder(service: Service, entry: Entry) -> Path:
    """Its `workdir`, unless the home has been moved since."""
    return Path(entry.workdir) if entry.workdir and Path(entry.workdir).is_dir() else service.home.subagents / entry.id


def foreign_result(service: Service, entry: Entry) -> dict[str, Any]:
    """What its result.json holds, if that is a JSON object."""
    try:
        result = json.loads(read_text(foreign_folder(service, entry) / "result.json", 50 * MB))
    except (BadInput, ValueError):
        return {}
    return result if isinstance(result, dict) else {}


def end_foreign_jobs(service: Service) -> list[Entry]:
    ends = []
    for entry in service.ledger.open():
        if not entry.is_foreign:
            continue
        # `ts_utc` stays, since it says which day's budget the job counts against.
        if (status := foreign_result(service, entry).get("status")) in ("done", "failed"):
            ends.append(entry.model_copy(update={"status": status, "reason": "agent" if status == "failed" else None}))
        elif service.clock() - entry.ts_utc > USUAL_TIMEOUT + GIVE_UP_AFTER:
            summary = "Another tool started it more than a day ago, and it left no result."
            ends.append(entry.model_copy(update={"status": "failed", "reason": "lost", "summary": summary}))
    service.ledger.append(ends)
    return ends
