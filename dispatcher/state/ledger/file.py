"""Appending to the ledger, and asking it questions."""

import os
import sqlite3
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

from dispatcher.config.disk import locked, replace_file, use_cache
from dispatcher.state.ledger import index
from dispatcher.state.ledger.entry import Entry

LONGEST_LINE = 1_000_000


class Ledger:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = path.with_suffix(".lock")
        self._index = path.with_suffix(".index")

    def append(self, entries: Sequence[Entry]) -> None:
        if not entries:
            return
        with locked(self._lock), self.path.open("a+b") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - 1))
            if file.read() not in (b"", b"\n"):
                file.seek(max(0, size - LONGEST_LINE))
                tail = file.read().rpartition(b"\n")[2]
                if index.parse_line(tail):
                    file.write(b"\n")
                else:  # A writer died here. Its branch has moved, so the next look writes the line again.
                    file.truncate(size - len(tail))
            file.write(b"".join(entry.to_line() for entry in entries))
            file.flush()
            os.fsync(file.fileno())

    def drop_damage(self) -> Path | None:
        """Keep only the readable lines. Return where the file as it was is saved, if anything was dropped."""
        with locked(self._lock):
            lines = self._lines()
            good = [line for line in lines if index.parse_line(line)]
            self._index.unlink(missing_ok=True)
            if len(good) == len([line for line in lines if line.strip()]):
                return None
            saved = self.path.with_suffix(f".damaged-{int(self.path.stat().st_mtime)}")
            replace_file(saved, self.path.read_bytes(), sync=True)
            replace_file(self.path, b"".join(line + b"\n" for line in good), sync=True)
            return saved

    def damaged_lines(self) -> list[int]:
        """Read the whole file, and return the numbers of its damaged lines. A torn last line is no damage."""
        with locked(self._lock):
            lines = self._lines()[:-1]
        return [number for number, line in enumerate(lines, 1) if line.strip() and not index.parse_line(line)]

    def has_damage(self) -> bool:
        return bool(self._query("SELECT damaged FROM position")[0][0])

    def get(self, job_id: str) -> Entry | None:
        return self.get_many([job_id]).get(job_id)

    def get_many(self, ids: Iterable[str]) -> dict[str, Entry]:
        ids, found = list(ids), dict[str, Entry]()
        for start in range(0, len(ids), 10_000):
            chunk = ids[start : start + 10_000]
            found |= {entry.id: entry for entry in self._entries(f"id IN ({','.join('?' * len(chunk))})", *chunk)}
        return found

    def starting_with(self, prefix: str, limit: int, projects: Sequence[str] = ()) -> list[Entry]:
        """Return the jobs whose ids start like this, in the order of their ids, so an exact match comes first."""
        where = f"id >= ? AND id < ? AND {_among('project', projects)} ORDER BY id LIMIT ?"
        return self._entries(where, prefix, prefix + "\U0010ffff", *projects, limit)

    def select(
        self,
        *,
        status: Sequence[str] = (),
        kind: str | None = None,
        group: str | None = None,
        thread: str | None = None,
        projects: Sequence[str] = (),
        since: datetime | None = None,
        limit: int | None = None,
    ) -> list[Entry]:
        """Return the jobs that match, oldest first. A limit keeps the newest of them."""
        if not all(name.isprintable() for name in (kind, group, thread) if name):  # Such as bytes that are no text.
            return []
        equal = {"kind = ? COLLATE NOCASE": kind, "grp = ?": group, "thread = ?": thread}
        conditions = {**equal, "created >= ?": since and since.timestamp()}
        clauses = [clause for clause, value in conditions.items() if value is not None]
        clauses += [_among("status", status), _among("project", projects)]
        values = [*(value for value in conditions.values() if value is not None), *status, *projects, limit or -1]
        return self._entries(f"{' AND '.join(clauses)} ORDER BY created DESC LIMIT ?", *values)[::-1]

    def open(self) -> list[Entry]:
        return self.select(status=("queued", "running"))

    def heartbeats(self) -> list[Entry]:
        """Return the latest round of each thread that repeats."""
        rows = self._query("SELECT line, max(created) FROM jobs WHERE every IS NOT NULL GROUP BY thread")
        return [entry for row in rows if (entry := index.parse_line(row[0]))]

    def due(self) -> list[Entry]:
        return self._entries("due ORDER BY created")

    def listening(self) -> list[Entry]:
        """Return the latest job of each thread, if a poll may start a round after it."""
        later = "later.thread = coalesce(jobs.thread, jobs.id)"
        later += " AND (later.round, later.created) > (jobs.round, jobs.created)"
        return self._entries(f"listens AND NOT EXISTS (SELECT 1 FROM jobs later WHERE {later}) ORDER BY created")

    def without_branch(self) -> list[Entry]:
        return self._entries("tip IS NULL ORDER BY created")

    def unconfirmed(self, state_repo: str) -> list[Entry]:
        """Return the open jobs whose first push to this state repo has not been seen to arrive."""
        return self._entries("status = 'queued' AND tip IS NULL AND state_repo = ?", state_repo)

    def last_start(self, state_repo: str | None) -> datetime | None:
        """Return when a runner last claimed a job of this state repo."""
        sql = "SELECT max(started) FROM jobs WHERE state_repo = ? AND started IS NOT NULL"
        [(started,)] = self._query(sql, state_repo or "")
        return datetime.fromtimestamp(started, UTC) if started else None

    def charged_on(self, day: date) -> list[Entry]:
        return self._entries("day = ?", str(day))

    def tips(self, state_repo: str | None) -> dict[str, str]:
        """Return the commit last seen of each job that has a branch in this state repo."""
        return dict(self._query("SELECT id, tip FROM jobs WHERE state_repo = ? AND tip IS NOT NULL", state_repo or ""))

    def ids(self) -> set[str]:
        return {row[0] for row in self._query("SELECT id FROM jobs")}

    def projects(self) -> set[str]:
        return {row[0] for row in self._query("SELECT DISTINCT project FROM jobs WHERE project IS NOT NULL")}

    def ids_without_branch(self) -> set[str]:
        return {row[0] for row in self._query("SELECT id FROM jobs WHERE tip IS NULL")}

    def archive_seen(self, state_repo: str | None) -> str | None:
        """Return the last commit of this state repo's archive whose jobs are all in the ledger."""
        return dict(self._query("SELECT * FROM archives")).get(state_repo or "")

    def see_archive(self, state_repo: str | None, tip: str) -> None:
        self._query("REPLACE INTO archives VALUES (?, ?)", state_repo or "", tip)

    def _lines(self) -> list[bytes]:
        return self.path.read_bytes().split(b"\n") if self.path.exists() else []

    def _entries(self, where: str, *values: object) -> list[Entry]:
        rows = self._query(f"SELECT line FROM jobs WHERE {where}", *values)
        return [entry for row in rows if (entry := index.parse_line(row[0]))]

    def _query(self, sql: str, *values: object) -> list[Any]:
        def ask(connection: sqlite3.Connection) -> list[Any]:
            with self.path.open("a+b") as file:
                index.catch_up(connection, file)
            return connection.execute(sql, values).fetchall()

        with locked(self._lock):
            return use_cache(self._index, index.SCHEMA, ask, "Free some disk space, then try again.")


def _among(column: str, values: Sequence[str]) -> str:
    """Return a condition with a placeholder for each value. With no values, every row meets it."""
    return f"{column} IN ({','.join('?' * len(values))})" if values else "1"
