"""A run's events. They are derived from its jobs, so none is lost while nobody is listening."""

import math
import time
from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from dispatcher.features.missions.runs import Damaged, Run
from dispatcher.features.missions.status import LEAD, MissionStatus, look
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.contract.base import Model
from runner.contract.mission import DECISIONS

LOCAL_SECONDS = 1.0

EventType = Literal[
    "child_started", "turn_completed", "child_idle", "child_failed", "budget_warn", "budget_breach", "state_corrupt"
]


class Event(Model):
    ts: datetime
    type: EventType
    run: str
    child: str | None = None
    job: str | None = None
    round: int | None = None
    reason: str | None = None
    detail: str | None = None
    tokens: int | None = None
    cost_usd: float | None = None


def events(service: Service, run: Run, *, follow: bool = False, timeout: float | None = None) -> Iterator[Event]:
    """Those so far, oldest first. With `follow`, also new ones, until the run is over or the time is up."""
    deadline, told = time.monotonic() + (math.inf if timeout is None else timeout), set()
    while True:
        try:
            standing = look(service, run)
        except Damaged as error:
            yield Event(ts=service.clock(), type="state_corrupt", run=run.id, detail=str(error))
            raise
        for event in _so_far(standing, run):
            if (key := (event.type, event.job, event.reason)) not in told:
                told.add(key)
                yield event
        if not follow or standing.is_over or time.monotonic() >= deadline:
            return
        remote = any(entry.state_repo for entry in standing.entries)
        pause = service.settings.poll_interval if remote else min(LOCAL_SECONDS, service.settings.poll_interval)
        time.sleep(max(0, min(pause, deadline - time.monotonic())))


def _so_far(standing: MissionStatus, run: Run) -> list[Event]:
    found = [event for entry in standing.entries if entry.name != LEAD for event in _of_round(standing, entry)]
    found.sort(key=lambda event: event.ts)
    latest, budget = max([standing.state.created, *(entry.ts_utc for entry in standing.entries)]), standing.budget
    spent = Event(ts=latest, type="budget_warn", run=run.id, tokens=budget.used.tokens, cost_usd=budget.used.usd)
    found += [spent] if budget.state != "ok" else []
    found += [spent.model_copy(update={"type": "budget_breach", "detail": budget.question})] if budget.question else []
    for line in standing.damaged_lines:
        detail = f"{run.folder / DECISIONS}, line {line}, is no decision. It is passed over."
        found.append(Event(ts=latest, type="state_corrupt", run=run.id, reason=f"line {line}", detail=detail))
    return found


def _of_round(standing: MissionStatus, entry: Entry) -> Iterator[Event]:
    idle = Event(
        ts=entry.ts_utc, type="child_idle", run=standing.terms.run, child=entry.name, job=entry.id, round=entry.round
    )
    ended = {"detail": entry.summary, "tokens": entry.used_tokens, "cost_usd": entry.cost_usd, "reason": entry.reason}
    record = standing.records.get(entry.id)
    if held := record and record.last("held"):
        yield idle.model_copy(update={"ts": held.ts, "reason": "approval", "detail": held.detail})
    if entry.started_at:
        yield idle.model_copy(update={"type": "child_started", "ts": entry.started_at})
    if entry.status == "done":
        yield idle.model_copy(update={"type": "turn_completed", **ended})
        yield idle
    elif entry.is_final:
        yield idle.model_copy(update={"type": "child_idle" if entry.reason == "cancelled" else "child_failed", **ended})
