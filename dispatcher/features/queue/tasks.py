"""Adding tasks to the queue, listing them, and running those that the gate allows."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from dispatcher.config import trust
from dispatcher.config.kinds.routing import route
from dispatcher.config.settings import project_file, risky_settings
from dispatcher.features.queue import heartbeat
from dispatcher.features.queue.gate import GROUP, REVERSIBLE, approvers_of, denial, task_in, with_hold
from dispatcher.jobs.find import records_of
from dispatcher.jobs.follow import wait
from dispatcher.jobs.steer import decide_holds
from dispatcher.reconcile.poll import poll
from dispatcher.spawn.inputs import read_task
from dispatcher.spawn.request import Request
from dispatcher.spawn.resolve import Drafter
from dispatcher.spawn.rounds import round_id, rounds_of
from dispatcher.spawn.submit import OnDurable, submit
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.contract.job import new_id
from runner.contract.kind import Kind
from runner.errors import BadInput

# The one reason for a hold that `run` may lift.
WAITING = "It waits for `branchrun queue run`."
# With its space, it is nobody's login.
RUNNER = "queue run"


@dataclass(frozen=True)
class Queued:
    job: Entry
    denial: str | None  # Why it waits for a person.
    next_round: datetime | None = None  # For a heartbeat that has not been stopped.
    report: Path | None = None


def add(
    service: Service,
    request: Request,
    *,
    reversible: bool = False,
    every: str | None = None,
    thread: str | None = None,
    on_durable: OnDurable | None = None,
) -> Queued:
    """A heartbeat's first round is due at once."""
    service.refuse_inside_job()
    trust.require_trust(project_file(service.project), risky_settings(service.project))
    if (every is None) != (thread is None):
        raise BadInput("A heartbeat needs both an interval and a name. Give --every and --thread, or neither.")
    fields: dict[str, object] = {"id": new_id(), "name": REVERSIBLE if reversible else None}
    if every is not None and thread is not None:
        fields |= _first_round(service, request, heartbeat.interval(every), heartbeat.thread_name(thread))
    draft = Drafter(service).draft(request.model_copy(update=fields), (), GROUP, None)
    if draft.job.thread and (stopped := heartbeat.latest_round(service, draft.job.thread)):
        draft = heartbeat.following(stopped, draft, draft.job.round)
    approvers = approvers_of(service, service.gha().repo if draft.job.substrate == "gha" else None)
    why = denial(service, draft.job, task_in(draft.change.files), approvers)
    draft = with_hold(service, draft, why or (None if every else WAITING))
    return _queued(service, submit(service, [draft], on_durable, wait_for_budget=True)[0], why)


def _first_round(service: Service, request: Request, every: int, thread: str) -> dict[str, object]:
    catalog, task = service.kinds, read_task(request, service.project)[0]
    kind = request.kind if isinstance(request.kind, Kind) else catalog.get(request.kind or route(catalog, task).kind)
    if kind.kind == "brain":
        raise BadInput("The brain is searched at the spawn, so every round would answer alike. Choose another --kind.")
    heartbeat.look_without_tending(service)
    beat, rounds = heartbeat.latest_round(service, thread), rounds_of(service, thread)
    if beat and not heartbeat.is_stopped(beat):
        raise BadInput(f"Heartbeat {thread} exists. To change it, run `branchrun queue stop {thread}` first.")
    if rounds and not beat:
        raise BadInput(f"{thread} is the name of a job already. Choose another --thread.")
    number = rounds[-1].round + 1 if rounds else 1
    # Every round has the first one's prompt, in which the brain's notes would only grow old.
    kind = kind.model_copy(update={"brain": False})
    return {"id": round_id(thread, number), "kind": kind, "thread": thread, "round": number, "every": every}


def _queued(service: Service, entry: Entry, why: str | None) -> Queued:
    if not (entry.every and entry.thread):
        return Queued(entry, why)
    due = None if heartbeat.is_stopped(entry) else heartbeat.next_due(entry)
    return Queued(entry, why, due, heartbeat.report_file(service, entry.thread))


def _judged(service: Service, entries: Sequence[Entry]) -> Iterator[Queued]:
    """The reason that a task was held for stays, and today's settings may add one."""
    held = [entry for entry in entries if entry.reason == "approval"]
    records = records_of(service, held)
    approvers = {repo: approvers_of(service, repo) for repo in {entry.state_repo for entry in held}}
    for entry in entries:
        why = None
        if (record := records.get(entry.id)) and (hold := record.last("held")):
            why = hold.detail or "It was held."
            if why == WAITING:
                task = task_in(service.substrate(entry.state_repo).store.files(record, "task.txt", "task.json"))
                why = denial(service, record.job, task, approvers[entry.state_repo])
        elif entry.reason == "approval":
            why = "Its branch cannot be read."
        yield _queued(service, entry, why)


def listing(service: Service, *, everything: bool = False) -> list[Queued]:
    """The open tasks, oldest first, then each heartbeat's latest round. `everything` adds what has ended."""
    poll(service, search=True)
    tasks = service.ledger.select(group=GROUP, status=() if everything else ("queued", "running"))
    beats = [beat for beat in service.ledger.heartbeats() if everything or not heartbeat.is_stopped(beat)]
    return list(_judged(service, [*(task for task in tasks if not task.every), *beats]))


def run(
    service: Service,
    *,
    max_tasks: int = 10,
    timeout: float | None = None,
    on_progress: Callable[[list[Entry]], None] | None = None,
) -> list[Entry]:
    """Run the oldest allowed tasks one at a time, until none is left, the budget is short or a bound is reached."""
    service.refuse_inside_job()
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    ran: list[Entry] = []
    while len(ran) < max_tasks and (not ran or (ran[-1].is_final and time.monotonic() < deadline)):
        if stale := poll(service, search=True).stale:
            raise stale[0]
        held = [entry for entry in service.ledger.select(group=GROUP, status=("queued",)) if entry.reason == "approval"]
        chosen = next((task.job for task in _judged(service, held) if not task.denial), None)
        if not chosen:
            if held:
                service.tell(f"Tasks that wait for a person: {len(held)}. `branchrun queue list` says why.")
            break
        [entry] = decide_holds(service, [chosen], approve=True, note="Reversible, and the gate allows it.", by=RUNNER)
        if entry.reason == "budget" and not entry.is_final:
            service.tell(f"Today's budget cannot cover job {entry.id}. A poll starts it once there is room.")
        else:
            [entry] = wait(service, [entry], max(0, deadline - time.monotonic()), on_progress)
        ran.append(entry)
    return ran
