"""The lines on the `ledger` branch. `tasks.jsonl` has the newest, and full parts of it move to `history/`."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

from pydantic import ValidationError

from dispatcher.state.ledger.entry import Entry
from runner.store.sparse import SparseBranch

LINES, HISTORY = "tasks.jsonl", "history"
PART_BYTES = 500_000  # GitHub advises at most 1 MB for a file.
PARTS_IN_A_FOLDER = 1000  # And 3,000 entries for a folder.


def part_path(number: int) -> str:
    """Return a name that sorts like its number."""
    return f"{HISTORY}/{number // PARTS_IN_A_FOLDER:03}/{number:06}.jsonl"


def cut(lines: Sequence[bytes]) -> list[bytes]:
    """Return the lines as full parts, and last what is left for `tasks.jsonl`."""
    parts = [bytearray()]
    for line in lines:
        if parts[-1] and len(parts[-1]) + len(line) >= PART_BYTES:
            parts.append(bytearray())
        parts[-1] += line + b"\n"
    return list(map(bytes, parts))


def latest_of(lines: Sequence[bytes]) -> dict[str, Entry]:
    entries = {}
    for line in lines:
        with suppress(ValidationError):  # A line that somebody has damaged stays, and a good one follows it.
            entry = Entry.model_validate_json(line)
            entries[entry.id] = entry
    return entries


class Lines:
    """As they are in the branch's tip."""

    def __init__(self, branch: SparseBranch) -> None:
        self._branch = branch
        found = branch.find([LINES, HISTORY])
        self._newest = branch.contents([found[LINES]])[0].splitlines() if LINES in found else []
        folders = branch.folders([found[HISTORY]])[0] if HISTORY in found else {}
        numbered = [tree for name, tree in folders.items() if name.isdecimal()]
        parts = {name.removesuffix(".jsonl"): blob for held in branch.folders(numbered) for name, blob in held.items()}
        self._parts = dict(sorted((int(name), blob) for name, blob in parts.items() if name.isdecimal()))

    def all(self) -> dict[str, Entry]:
        """Return each job's last line."""
        parts = self._branch.contents([*self._parts.values()])
        return latest_of([*(line for part in parts for line in part.splitlines()), *self._newest])

    def recent(self, span: timedelta) -> dict[str, Entry]:
        """Return those of the parts that reach into this span before the newest line."""
        entries = latest_of(self._newest)
        for blob in reversed(self._parts.values()):
            older = latest_of(self._branch.contents([blob])[0].splitlines())
            times = [max(entry.ts_utc for entry in some.values()) for some in (entries, older) if some]
            entries = older | entries
            if times and times[0] - times[-1] > span:
                break
        return entries

    def with_added(self, entries: Sequence[Entry]) -> dict[str, bytes]:
        """Return the files to write."""
        *full, newest = cut([*self._newest, *(entry.to_line().rstrip(b"\n") for entry in entries)])
        first = max(self._parts, default=-1) + 1
        return {part_path(number): part for number, part in enumerate(full, first)} | {LINES: newest}
