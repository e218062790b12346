"""A SQLite full-text index of answers and pages. It is a cache, and may be deleted at any time."""

import sqlite3
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from dispatcher.config.disk import locked, use_cache
from dispatcher.config.userfiles import read_text
from dispatcher.features.brain import pages
from dispatcher.features.brain.answers import answers_of, has_answer
from dispatcher.features.brain.words import indexed, passage
from dispatcher.jobs.outside_text import spread_distrust
from dispatcher.state.service import Service
from runner.errors import BadInput

SCHEMA = """
CREATE TABLE texts (
    source TEXT, id TEXT, title TEXT, day TEXT, project TEXT, state_repo TEXT, untrusted INTEGER, stamp TEXT, body TEXT,
    UNIQUE (source, id)
);
CREATE INDEX stamps ON texts (source, stamp, id);
CREATE VIRTUAL TABLE words USING fts5(
    title, body, content='', tokenize="porter unicode61 remove_diacritics 2 categories 'L* N* M*'"
);
CREATE TABLE seen (id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE distrusted (id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE ledger (stamp TEXT);
INSERT INTO ledger VALUES ('');
"""
LONGEST_ANSWER = 50_000
PASSAGE_LENGTH = 1500
CANDIDATES = 50
# Jobs whose records are in memory at once.
BATCH = 200


@dataclass(frozen=True)
class Match:
    source: Literal["job", "page"]
    id: str  # The job's id, or the page's name.
    title: str
    date: str
    untrusted: bool  # Outside text may have shaped it.
    text: str


@dataclass(frozen=True)
class Search:
    terms: list[str]
    limit: int
    projects: Sequence[str]  # The names of the one project whose answers may match. Pages belong to all.
    at_least: int = 1  # How many of the terms a match must hold.
    for_prompt: bool = False  # Stays off the network, and leaves out what is untrusted.
    state_repo: str = "*"  # A glob for the state repos whose jobs may match. The home's own is the empty name.


def find_matches(service: Service, search: Search) -> list[Match]:
    """Bring the index up to date, and return the matches, best first."""
    if not search.terms:
        return []

    def update_and_search(index: sqlite3.Connection) -> list[Match]:
        index.execute("PRAGMA secure_delete = ON")
        _add_pages(service, index)
        _add_answers(service, index, offline=search.for_prompt)
        return _best(index, search)

    path = service.home.brain_index
    with locked(service.home.brain_lock):
        path.parent.mkdir(exist_ok=True)
        return use_cache(path, SCHEMA, update_and_search, "It needs free disk space, and a SQLite with FTS5.")


def _add(index: sqlite3.Connection, match: Match, project: str | None, state_repo: str, stamp: str | None) -> None:
    title, body = (text.encode(errors="replace").decode() for text in (match.title, match.text))
    values = (match.source, match.id, title, match.date, project, state_repo, match.untrusted, stamp, body)
    row = index.execute("INSERT INTO texts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", values).lastrowid
    index.execute("INSERT INTO words (rowid, title, body) VALUES (?, ?, ?)", (row, indexed(title), indexed(body)))


def _drop(index: sqlite3.Connection, rows: Iterable[int]) -> None:
    for row in rows:
        title, body = index.execute("SELECT title, body FROM texts WHERE rowid = ?", (row,)).fetchone()
        words = (row, indexed(title), indexed(body))
        index.execute("INSERT INTO words (words, rowid, title, body) VALUES ('delete', ?, ?, ?)", words)
        index.execute("DELETE FROM texts WHERE rowid = ?", (row,))


def _forget(index: sqlite3.Connection, rows: Collection[int]) -> None:
    """Drop these texts, and leave no word of them in the file. FTS5 only marks words as deleted until it merges."""
    if rows:
        _drop(index, rows)
        index.execute("INSERT INTO words (words) VALUES ('optimize')")


def _add_pages(service: Service, index: sqlite3.Connection) -> None:
    now = {f"{stamp} {name}": name for name, stamp in pages.stamps(service).items()}
    before = dict(index.execute("SELECT stamp, rowid FROM texts WHERE source = 'page'"))
    with index:
        _forget(index, [row for stamp, row in before.items() if stamp not in now])
        for stamp in now.keys() - before.keys():
            name = now[stamp]
            path = pages.folder(service) / f"{name}.md"
            try:
                text = read_text(path, pages.PAGE_LIMIT)
            except BadInput as error:
                service.tell(f"The brain passes over a page. {error}")
                continue
            day = str(datetime.fromtimestamp(path.stat().st_mtime, UTC).date())
            _add(index, Match("page", name, name, day, False, text), None, "", stamp)


def _add_answers(service: Service, index: sqlite3.Connection, *, offline: bool) -> None:
    """Index the answers of newly ended jobs, and forget those of removed ones.

    A kill loses one batch at most. The ledger's stamp saves each job of a batch from looking again.
    """
    if not service.home.ledger.exists():
        return
    stat = service.home.ledger.stat()
    stamp = f"{stat.st_mtime_ns} {stat.st_size}"
    if offline and index.execute("SELECT stamp FROM ledger").fetchone() == (stamp,):
        return
    seen, distrusted = ({row[0] for row in index.execute(f"SELECT id FROM {t}")} for t in ("seen", "distrusted"))
    known = service.ledger.ids()
    kept = known - service.ledger.ids_without_branch()
    rows = dict(index.execute("SELECT id, rowid FROM texts WHERE source = 'job'"))
    with index:
        _forget(index, [row for job_id, row in rows.items() if job_id not in kept])
        index.executemany("DELETE FROM seen WHERE id = ?", zip(seen - known, strict=True))  # It may come back.
    new = service.ledger.get_many(known - seen).values()
    untrusted = spread_distrust(new, distrusted)
    index.executemany("INSERT INTO distrusted VALUES (?)", zip(untrusted - distrusted, strict=True))
    ended = sorted((entry for entry in new if entry.is_final), key=lambda entry: entry.ts_utc)
    for start in range(0, len(ended), BATCH):
        batch = ended[start : start + BATCH]
        answers = answers_of(service, [entry for entry in batch if has_answer(entry)], offline=offline)
        with index:
            for entry in batch:
                if (answer := answers.get(entry.id)) and answer.project:
                    # A heartbeat's rounds would crowd out all else, so each takes the place of the one before.
                    if beat := entry.thread if entry.every else None:
                        earlier = index.execute("SELECT rowid FROM texts WHERE source = 'job' AND stamp = ?", (beat,))
                        _drop(index, [row for (row,) in earlier])
                    day, text = str(entry.ts_utc.date()), answer.text[:LONGEST_ANSWER]
                    match = Match("job", entry.id, entry.title, day, entry.id in untrusted, text)
                    _add(index, match, answer.project, entry.state_repo or "", beat)
                if entry.id in answers or not has_answer(entry):
                    index.execute("INSERT INTO seen VALUES (?)", (entry.id,))
    with index:
        index.execute("UPDATE ledger SET stamp = ?", (stamp,))


def _best(index: sqlite3.Connection, search: Search) -> list[Match]:
    phrases = [f'"{term.rstrip("*")}"{"*" * term.endswith("*")}' for term in search.terms]
    is_ours = f"project IN ({','.join('?' * len(search.projects))}) AND state_repo GLOB ?"
    limit = max(CANDIDATES, 2 * search.limit)
    ranked = index.execute(
        "SELECT words.rowid FROM words JOIN texts ON texts.rowid = words.rowid "
        f"WHERE words MATCH ? AND (source = 'page' OR {is_ours}) AND NOT (untrusted AND ?) "
        "ORDER BY bm25(words, 3, 1), words.rowid DESC LIMIT ?",
        (" OR ".join(phrases), *search.projects, search.state_repo, search.for_prompt, limit),
    )
    rows = [row for (row,) in ranked]
    holding = f"SELECT rowid FROM words WHERE words MATCH ? AND +rowid IN ({','.join(map(str, rows))})"
    held = Counter(row for phrase in phrases if rows for (row,) in index.execute(holding, (phrase,)))
    matches: dict[str, Match] = {}
    for row in sorted(rows, key=lambda row: -held[row]):
        if held[row] < search.at_least or len(matches) == search.limit:
            break
        columns = "source, id, title, day, untrusted, body"
        source, name, title, day, untrusted, body = index.execute(
            f"SELECT {columns} FROM texts WHERE rowid = ?", (row,)
        ).fetchone()
        if body not in matches:
            text = passage(body, search.terms, PASSAGE_LENGTH)
            matches[body] = Match(source, name, title, day, bool(untrusted), text)
    return list(matches.values())
