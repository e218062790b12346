"""A SQLite cache of each job's last ledger line. It may be deleted at any time."""

import hashlib
import sqlite3
from collections.abc import Iterator
from datetime import MAXYEAR, MINYEAR
from typing import BinaryIO

from pydantic import ValidationError

from dispatcher.state.ledger.entry import Entry

SCHEMA = """
CREATE TABLE jobs (
    id TEXT PRIMARY KEY, status TEXT, kind TEXT, project TEXT, grp TEXT, thread TEXT, created REAL,
    state_repo TEXT, tip TEXT, day TEXT, every INTEGER, started REAL, round INTEGER, due INTEGER, listens INTEGER,
    line BLOB
);
CREATE INDEX by_status ON jobs (status);
CREATE INDEX by_group ON jobs (grp) WHERE grp IS NOT NULL;
CREATE INDEX by_thread ON jobs (thread, created) WHERE thread IS NOT NULL;
CREATE INDEX beats ON jobs (thread, created) WHERE every IS NOT NULL;
CREATE INDEX by_age ON jobs (created);
CREATE INDEX by_start ON jobs (state_repo, started) WHERE started IS NOT NULL;
CREATE INDEX by_day ON jobs (day);
CREATE INDEX with_branch ON jobs (state_repo, id, tip) WHERE tip IS NOT NULL;
CREATE INDEX deliveries ON jobs (created) WHERE due;
CREATE INDEX listeners ON jobs (created) WHERE listens;
CREATE TABLE archives (state_repo TEXT PRIMARY KEY, tip TEXT);
CREATE TABLE position (bytes INTEGER, mark TEXT, damaged INTEGER);
INSERT INTO position VALUES (0, '', 0);
"""


def parse_line(line: bytes) -> Entry | None:
    try:
        entry = Entry.model_validate_json(line.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError:
        return None
    fits_sqlite = max(abs(entry.round), abs(entry.every or 0)) < 2**63
    has_a_day_in_utc = MINYEAR < entry.ts_utc.year < MAXYEAR
    return entry if fits_sqlite and has_a_day_in_utc else None


def _mark(ledger: BinaryIO, position: int) -> str:
    """Hash the bytes before this position.

    The hash changes when the file was cut, replaced or edited before there, unless an edit kept its length.
    """
    ledger.seek(max(0, position - 512))
    return hashlib.sha256(ledger.read(min(position, 512))).hexdigest()


def catch_up(index: sqlite3.Connection, ledger: BinaryIO) -> None:
    """Add the lines that the index has not seen. The caller holds the ledger's lock."""
    position, mark, damaged = index.execute("SELECT * FROM position").fetchone()
    same = _mark(ledger, position) == mark
    if same and not ledger.read(1):
        return

    def rows() -> Iterator[tuple[object, ...]]:
        nonlocal position, damaged
        ledger.seek(position)
        for line in ledger:
            entry = parse_line(line)
            if entry or line.endswith(b"\n"):  # Else it is a torn tail, which the next append removes.
                position += len(line)
                damaged += bool(line.strip() and not entry)
            if entry:
                age = (entry.created or entry.ts_utc).timestamp()
                names = (entry.id, entry.status, entry.kind, entry.project, entry.group, entry.thread)
                yield (
                    *names,
                    age,
                    entry.state_repo or "",
                    entry.commit,
                    str(entry.budget_day or ""),
                    entry.every,
                    entry.started_at and entry.started_at.timestamp(),
                    0 if entry.dry_run else entry.round,
                    bool(entry.due and entry.commit),
                    bool(entry.follow_up and entry.commit),
                    line,
                )

    with index:
        if not same:
            index.execute("DELETE FROM jobs")
            index.execute("DELETE FROM archives")
            position = damaged = 0
        index.executemany(f"REPLACE INTO jobs VALUES ({', '.join('?' * 16)})", rows())
        index.execute(
            "UPDATE position SET bytes = ?, mark = ?, damaged = ?", (position, _mark(ledger, position), damaged)
        )
