"""What the dashboard shows: a card for each job and today's budget, again and again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from dispatcher.config.disk import locked
from dispatcher.jobs.find import chosen, records_of
from dispatcher.jobs.follow import progress_of, read_log
from dispatcher.jobs.waiting import SLOWEST, keep_looking
from dispatcher.reconcile.budget.allowance import Allowance, Pool
from dispatcher.reconcile.poll import Polled, poll
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.contract.files import STDOUT
from runner.contract.record import Record
from runner.errors import Unreachable

# Unless jobs are named, an ended one is shown if it is among so many newest, and ended so short a while before.
NEWEST, RECENT = 200, timedelta(hours=1)
LINE_LENGTH = 400
WAITS_FOR = {
    "dependency": "Waits for an earlier step.",
    "slot": "Waits for a free slot in its group.",
    "budget": "Waits for room in today's budget.",
    "variables": "Waits for a command that has the values it was spawned with.",
    "runner": "Waits for its runner.",
}


@dataclass(frozen=True)
class Card:
    job: Entry
    line: str  # What the agent did last, what the job waits for, or how it ended.
    tokens: int | None
    cost_usd: float | None


@dataclass(frozen=True)
class Scene:
    time: datetime
    cards: Sequence[Card]  # Oldest first.
    budgets: Sequence[Pool] = ()
    stale: str | None = None  # Why GitHub's jobs may be out of date.

    @property
    def is_over(self) -> bool:
        return all(card.job.is_final for card in self.cards)


def scenes(service: Service, ids: Sequence[str] = (), group: str | None = None) -> Iterator[Scene]:
    """Yield one a second, without end. Jobs that are spawned meanwhile join in."""
    named = {entry.id for entry in chosen(service, ids, None)} if ids else set()
    if group:
        chosen(service, (), group)  # Refuses an unknown one.
    cards, remote = _Cards(service), Polled()
    shown: list[Entry] = []

    def look(is_due: bool) -> Polled:
        nonlocal remote, shown
        polled = poll(service, remote=is_due)
        if is_due:
            remote = polled
        if group or named:
            shown = [*service.ledger.get_many(named).values(), *(service.ledger.select(group=group) if group else ())]
        else:
            shown = _of_interest(service, shown)
        shown = _in_order(shown)
        return polled

    def slowdown(_: int) -> float:
        is_busy = any(e.state_repo and not e.is_final and e.reason not in ("approval", "rate_limit") for e in shown)
        return 1 if is_busy else SLOWEST

    for _ in filter(None, keep_looking(service, look, slowdown=slowdown)):
        stale = str(remote.stale[0]) if remote.stale else None
        try:
            cards.update(shown)
        except Unreachable as error:  # A long log is a download of its own.
            stale = str(error)
        yield Scene(service.clock(), cards.of(shown), _budgets(service, [] if stale else remote.state_repos), stale)


def _of_interest(service: Service, before: Sequence[Entry]) -> list[Entry]:
    """Return the open and the recent jobs, with the earlier steps of their chains."""
    ledger, since = service.ledger, service.clock() - RECENT
    candidates = [*ledger.get_many(entry.id for entry in before).values(), *ledger.select(limit=NEWEST)]
    recent = [entry for entry in candidates if entry.ts_utc >= since and not entry.dry_run]
    found = {entry.id: entry for entry in (*recent, *ledger.open())}
    while earlier := ledger.get_many({job_id for entry in found.values() for job_id in entry.after} - found.keys()):
        found |= earlier
    return list(found.values())


def _in_order(entries: Sequence[Entry]) -> list[Entry]:
    """Return them oldest first, each once. One that was retried makes way for its retry."""
    retried = {entry.retry_of for entry in entries}
    unique = {entry.id: entry for entry in entries if entry.id not in retried}
    return sorted(unique.values(), key=lambda entry: entry.created or entry.ts_utc)


def _budgets(service: Service, state_repos: Sequence[str]) -> list[Pool]:
    with locked(service.home.locks / "budget"):
        return [Allowance(service, service.substrate(repo)).pools[-1] for repo in (None, *state_repos)]


class _Cards:
    """Reads a job's branch only when it has moved."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._cards: dict[str, Card] = {}
        self._records: dict[str, Record] = {}

    def of(self, entries: Sequence[Entry]) -> list[Card]:
        return [self._cards.get(e.id) or Card(e, "", e.used_tokens, e.cost_usd) for e in entries]

    def update(self, entries: Sequence[Entry]) -> None:
        service = self._service
        moved = {e.id: e for e in entries if e.id not in self._cards or self._cards[e.id].job != e}
        self._records |= records_of(
            service, [entry for entry in moved.values() if entry.status == "running" or entry.reason == "approval"]
        )
        moved |= {entry.id: entry for entry in entries if entry.status == "running" and not entry.state_repo}
        progress = progress_of(service, list(moved.values()))
        for entry in moved.values():
            live = progress.get(entry.id)
            line = self._line(entry, live.timeline[-1].text if live and live.timeline else "")
            used = (live.usage.budget_tokens, live.usage.cost_usd) if live else (entry.used_tokens, entry.cost_usd)
            self._cards[entry.id] = Card(entry, " ".join(line.split())[:LINE_LENGTH], *used)
        self._cards = {entry.id: self._cards[entry.id] for entry in entries}
        self._records = {job_id: record for job_id, record in self._records.items() if job_id in self._cards}

    def _line(self, entry: Entry, last_step: str) -> str:
        record = self._records.get(entry.id)
        if entry.is_final:
            return entry.summary or ""
        if entry.status == "queued":
            hold = record.last("held") if record and entry.reason == "approval" else None
            if entry.reason == "rate_limit":
                return entry.summary or ""
            return (hold and hold.detail) or WAITS_FOR.get(entry.reason or "", "")
        if record and not record.job.kind.adapter:  # A plain program's steps are the lines that it prints.
            tail = read_log(self._service, entry, STDOUT)[-4 * LINE_LENGTH :].decode(errors="replace")
            return (tail.strip().splitlines() or [last_step])[-1]
        return last_step
