"""Keeping text that somebody else wrote apart from the user's own, in a prompt and in the ledger."""

import hashlib
import re
from collections.abc import Iterable

from dispatcher.state.ledger.entry import Entry
from runner.pages.markdown import printable

# A job's `name` starts with this when its task holds outside text. The name is on the branch, and a retry keeps it.
UNTRUSTED = "untrusted"
# A model reads these, and the person who approves the job does not see them. Joiners stay: some scripts need them.
_INVISIBLE = re.compile("[\u200b\u2060-\u2064\ufeff\U000e0000-\U000e01ef]")


def spread_distrust(entries: Iterable[Entry], known: set[str]) -> set[str]:
    """The ids and threads whose answers outside text may have shaped: its own jobs', and all that build on those."""
    found = set(known)
    for entry in sorted(entries, key=lambda entry: entry.created or entry.ts_utc):
        is_outside = (entry.name or "").startswith(f"{UNTRUSTED} ")
        if is_outside or not found.isdisjoint((*entry.after, entry.lead, entry.thread)):
            found.update(filter(None, (entry.id, entry.thread)))
    return found


def visible(text: str) -> str:
    """With plain line ends, and nothing that a screen would hide or that UTF-8 cannot hold."""
    return _INVISIBLE.sub("", printable("\n".join(text.splitlines()))).encode(errors="replace").decode()


def quoted(label: str, text: str) -> str:
    """The text between tags that it cannot close, since their name holds its hash and each of its lines is quoted."""
    lines = "\n".join(f"> {line}".rstrip() for line in visible(text).strip("\n").split("\n"))
    # The built-in templates put the task between tags of their own.
    lines = re.sub(r"<(?=\s?/?\s?task\b)", "&lt;", lines, flags=re.IGNORECASE)
    tag = f"{label}-{hashlib.sha256(lines.encode()).hexdigest()[:16]}"
    return f"<{tag}>\n{lines}\n</{tag}>"
