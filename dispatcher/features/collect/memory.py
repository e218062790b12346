"""A line for each finished job in the file of its day, and a checklist of the others.

Each job is written once. The receipts in the home's `collected/` keep a line deleted once the user has deleted it. An
answer that stems from outside text gets no summary, since an agent takes these files for its own memory.
"""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from urllib.parse import quote

from dispatcher.config.disk import expand, locked
from dispatcher.features.collect.notes import Notes
from dispatcher.jobs.outside_text import spread_distrust, visible
from dispatcher.reconcile.imported import imported
from dispatcher.reconcile.poll import poll
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.ledger.projection import SUMMARY_LENGTH
from dispatcher.state.service import Service
from runner.pages.markdown import code

FINISHED, PENDING = "Dispatched Tasks", "Pending spawns"
# It ends its line, so one that stands in a task or an answer is never taken for it.
MARK = re.compile(r"<!-- branchrun (job|pending) (\S+) -->\s*$")


@dataclass(frozen=True)
class Collected:
    files: dict[Path, list[str]]  # The ids that were added to each.
    heartbeat_file: Path
    pending: list[str]


def collect(service: Service, *, today: bool = False, group: str | None = None) -> Collected:
    poll(service, search=True)
    return write_down(service, since=service.clock() if today else None, group=group)


def write_down(service: Service, *, since: datetime | None = None, group: str | None = None) -> Collected:
    """Write down what the ledger knows now. `since` leaves out the jobs that ended before that UTC day."""
    settings, home, ledger = service.settings, service.home.path, service.ledger
    folder = (service.project.top / expand(settings.memory_folder or home / "memory")).resolve()
    checklist = service.project.top / expand(settings.heartbeat_file or service.home.checklist)
    # The marks say what a file holds. The receipts also remember the lines that the user has since taken out.
    receipts = home / "collected" / hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]
    # The lock is in the folder, since several homes may write to it.
    with locked(folder / ".collect.lock"):
        written = set(receipts.read_text().split()) if receipts.exists() else set()
        known = {_key(job_id): job_id for job_id in ledger.ids()}
        candidates = ledger.get_many(job_id for key, job_id in known.items() if key not in written).values()
        days: dict[date, list[Entry]] = defaultdict(list)
        for entry in sorted(candidates, key=lambda entry: entry.ts_utc):
            day = _day(entry.ts_utc)
            if entry.is_final and group in (None, entry.group) and (not since or day >= _day(since)):
                days[day].append(entry)
        pending = ledger.open()
        files, untrusted = {}, spread_distrust(ledger.select() if days or pending else (), set())
        for day, entries in days.items():
            if added := _add_finished(service, folder / f"{day}.md", entries, untrusted):
                files[folder / f"{day}.md"] = added
        if days:
            receipts.parent.mkdir(exist_ok=True)
            with receipts.open("a") as file:
                # A line break comes first, in case the last writer was killed in the middle of an id.
                file.writelines(f"\n{_key(entry.id)}" for entries in days.values() for entry in entries)

        if checklist == service.home.checklist and not checklist.exists():
            checklist.touch(0o600)  # The home may be a folder that others use too.
        notes = Notes(checklist)
        lines = [
            f"- [ ] {_describe(entry, entry.id in untrusted)} <!-- branchrun pending {_key(entry.id)} -->"
            for entry in pending
        ]
        notes.update(PENDING, lines, lambda line: _marked(line, "pending") in known)
        notes.save()
    return Collected(files, checklist, [entry.id for entry in pending])


def _add_finished(service: Service, path: Path, entries: Sequence[Entry], untrusted: set[str]) -> list[str]:
    notes = Notes(path)
    there = {_marked(line, "job") for line in notes.lines}
    # Another tool may have collected its own jobs, in a format of its own.
    words = {word for line in notes.lines for word in re.findall(r"[\w-]+", line)}
    new = [entry for entry in entries if not (_key(entry.id) in there or (entry.is_foreign and entry.id in words))]
    notes.update(FINISHED, [_finished_line(service, entry, entry.id in untrusted) for entry in new])
    notes.save()
    return [entry.id for entry in new]


def _finished_line(service: Service, entry: Entry, is_untrusted: bool) -> str:
    said = entry.summary or (imported(service, entry).fields.get("summary") if entry.is_foreign else None)
    # An answer to outside text may pass on that text's orders, and an agent takes this file for its own memory.
    summary = "" if is_untrusted else code(visible(str(said or "")[:SUMMARY_LENGTH]))
    used = f" ({entry.used_tokens:,} tokens)" if entry.used_tokens else ""
    if entry.dry_run:
        used = " (dry run)"
    what = _describe(entry, is_untrusted)
    line = f"{entry.ts_utc.astimezone(UTC):%H:%M} {what}{f' → {summary}' if summary else ''}{used}"
    return f"- {line} <!-- branchrun job {_key(entry.id)} -->"


def _describe(entry: Entry, is_untrusted: bool) -> str:
    state = f"{entry.status}/{_key(entry.reason)}" if entry.reason else entry.status
    label = entry.name if is_untrusted else entry.title  # The title would be a stranger's own words.
    title = f": {code(label)}" if label else ""
    return f"{code(entry.id)} {state}, {code(entry.kind)} on {entry.substrate}{title}"


def _marked(line: str, what: str) -> str | None:
    match = MARK.search(line)
    return match[2] if match and match[1] == what else None


def _key(word: str) -> str:
    """Make the word safe for a mark. Another tool's ledger may hold any text."""
    return quote(word, safe="", errors="replace")


def _day(time: datetime) -> date:
    return time.astimezone(UTC).date()
