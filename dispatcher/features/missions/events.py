"""A run's events. They are derived from its jobs, so none is lost while nobody is listening."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from dispatcher.features.missions.runs import as_polled, poll_run
from dispatcher.features.missions.status import MissionStatus
from dispatcher.jobs.waiting import keep_looking
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.contract.base import Model
from runner.contract.mission_run import DECISIONS
from runner.errors import Damaged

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


def events(service: Service, run_id: str, *, follow: bool = False, timeout: float | None = None) -> Iterator[Event]:
    """Yield those so far, oldest first. With `follow`, also new ones, until the run is over or the time is up."""
    told = set()
    try:
        looks = keep_looking(service, lambda remote: poll_run(service, run_id, remote=remote), timeout)
        for polled in filter(None, looks):
            status = as_polled(service, run_id, polled.state_repos)
            for event in _so_far(status):
                if (key := (event.type, event.job, event.reason)) not in told:
                    told.add(key)
                    yield event
            if not follow or status.is_over:
                return
    except Damaged as error:
        yield Event(ts=service.clock(), type="state_corrupt", run=run_id, detail=str(error))
        raise


def _so_far(status: MissionStatus) -> list[Event]:
    run, budget = status.run, status.budget
    found = [event for entry in status.entries if entry.child for event in _of_round(status, entry)]
    found.sort(key=lambda event: event.ts)
    latest = max([run.state.created, *(entry.ts_utc for entry in status.entries)])
    spent = Event(ts=latest, type="budget_warn", run=run.id, tokens=budget.used.tokens, cost_usd=budget.used.usd)
    if budget.state != "ok":
        found.append(spent)
    if budget.question:
        found.append(spent.model_copy(update={"type": "budget_breach", "detail": budget.question}))
    for line in run.damaged_lines:
        detail = f"{DECISIONS} on branch {run.branch}, line {line}, is no decision. It is passed over."
        found.append(Event(ts=latest, type="state_corrupt", run=run.id, reason=f"line {line}", detail=detail))
    return found


def _of_round(status: MissionStatus, entry: Entry) -> Iterator[Event]:
    idle = Event(
        ts=entry.ts_utc, type="child_idle", run=status.terms.run, child=entry.child, job=entry.id, round=entry.round
    )
    ended = {"detail": entry.summary, "tokens": entry.used_tokens, "cost_usd": entry.cost_usd, "reason": entry.reason}
    record = status.records.get(entry.id)
    if held := record and record.last("held"):
        yield idle.model_copy(update={"ts": held.ts, "reason": "approval", "detail": held.detail})
    if entry.started_at:
        yield idle.model_copy(update={"type": "child_started", "ts": entry.started_at})
    if entry.status == "done":
        yield idle.model_copy(update={"type": "turn_completed", **ended})
        yield idle
    elif entry.is_final:
        yield idle.model_copy(update={"type": "child_idle" if entry.reason == "cancelled" else "child_failed", **ended})
