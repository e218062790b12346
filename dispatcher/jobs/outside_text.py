"""Keeping text that somebody else wrote apart from the user's own, in a prompt and in the ledger."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import replace

from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.contract.record import Record
from runner.contract.upgrade import TYPED
from runner.pages.markdown import printable

# A model reads these, and the person who approves the job does not see them. Joiners stay: some scripts need them.
_INVISIBLE = re.compile("[\u200b\u2060-\u2064\ufeff\U000e0000-\U000e01ef]")


def spread_distrust(entries: Iterable[Entry], known: set[str]) -> set[str]:
    """Return the ids and threads that outside text may have shaped: its own jobs, and all that build on those."""
    found = set(known)
    for entry in sorted(entries, key=lambda entry: entry.created or entry.ts_utc):
        if entry.outside_text or not found.isdisjoint((*entry.after, entry.lead, entry.thread)):
            found.update(filter(None, (entry.id, entry.thread)))
    return found


def with_outside_text(service: Service, record: Record) -> Record:
    """Return the record with its `outside_text` set. Before format 3, only the ledger shows what a job builds on."""
    job = record.job
    if job.format >= TYPED or job.outside_text or job.id not in spread_distrust(service.ledger.select(), set()):
        return record
    return replace(record, job=job.model_copy(update={"outside_text": "earlier"}))


def visible(text: str) -> str:
    """Return the text with plain line ends, and nothing that a screen would hide or that UTF-8 cannot hold."""
    return _INVISIBLE.sub("", printable("\n".join(text.splitlines()))).encode(errors="replace").decode()


def quoted(label: str, text: str) -> str:
    """Put the text between tags that it cannot close: their name holds its hash, and each of its lines is quoted."""
    lines = "\n".join(f"> {line}".rstrip() for line in visible(text).strip("\n").split("\n"))
    # The built-in templates put the task between tags of their own.
    lines = re.sub(r"<(?=\s?/?\s?task\b)", "&lt;", lines, flags=re.IGNORECASE)
    tag = f"{label}-{hashlib.sha256(lines.encode()).hexdigest()[:16]}"
    return f"<{tag}>\n{lines}\n</{tag}>"
