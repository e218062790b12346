"""Adding tasks to the queue, listing them, and running those that the gate allows."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from dispatcher.config.kinds.routing import route
from dispatcher.features.queue import heartbeat
from dispatcher.jobs.approvers import approvers_of
from dispatcher.jobs.find import records_of, rounds_of
from dispatcher.jobs.follow import wait
from dispatcher.jobs.steer import decide_holds
from dispatcher.reconcile.poll import poll
from dispatcher.spawn.admission import rules_for
from dispatcher.spawn.inputs import read_task
from dispatcher.spawn.request import Request
from dispatcher.spawn.rounds import round_id
from dispatcher.spawn.submit import OnDurable, require_trusted_project, spawn
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.admit.description import Earlier
from runner.admit.holds import Case, first_hold
from runner.contract import amounts
from runner.contract.files import CODE_FILES, TASKS, task_in
from runner.contract.job import QUEUE_GROUP, new_id
from runner.contract.record import Record
from runner.errors import BadInput

# With its space, it is nobody's login.
RUNNER = "queue run"


LONGEST_INTERVAL = 366 * amounts.DAY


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
    """Queue a task. A heartbeat's first round is due at once."""
    require_trusted_project(service)
    if (every is None) != (thread is None):
        raise BadInput("A heartbeat needs both an interval and a name. Give --every and --thread, or neither.")
    fields: dict[str, object] = {"id": new_id(), "group": QUEUE_GROUP, "queued": True, "reversible": reversible}
    if every is not None and thread is not None:
        fields |= _first_round(service, request, _interval(str(every)), heartbeat.thread_name(thread))
    [entry] = spawn(service, [request.model_copy(update=fields)], on_durable)
    if entry.every:
        _tell_about_code(service, entry)
    return next(_judged(service, [entry]))


def _interval(text: str) -> int:
    """Return a heartbeat's seconds. It needs a unit, or an `--every 5` that means minutes would spend far too much."""
    seconds = amounts.read("--every", amounts.whole_seconds, text)
    if not (text.strip()[-1].isalpha() and 0 < seconds <= LONGEST_INTERVAL):
        raise BadInput(f"--every {text} is no interval of up to a year. Write it like 30m, 1h30m, 1d or 2w.")
    return seconds


def _tell_about_code(service: Service, entry: Entry) -> None:
    record = records_of(service, [entry])[entry.id]
    repo, branches = record.job.repo, service.substrate(entry.state_repo).store.branches
    if not (repo and repo.branch):
        return
    has_own_work = repo.base and branches.listing(record.tree, *CODE_FILES)
    until = " Your work that is not on it yet is in the rounds only until then." if has_own_work else ""
    service.tell(f"When branch {repo.branch} moves, the rounds follow it.{until}")


def _first_round(service: Service, request: Request, every: int, thread: str) -> dict[str, object]:
    catalog, task = service.kinds, read_task(request, service.folder)[0]
    kind = catalog.get(request.kind or route(catalog, task).kind)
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
    return {
        "id": round_id(thread, number),
        "kind": kind,
        "thread": thread,
        "thread_type": "heartbeat",
        "round": number,
        "every": every,
        "not_before": beat and heartbeat.just_after(beat),
    }


def _queued(service: Service, entry: Entry, why: str | None) -> Queued:
    if not (entry.every and entry.thread):
        return Queued(entry, why)
    due = None if heartbeat.is_stopped(entry) else heartbeat.next_due(entry)
    return Queued(entry, why, due, heartbeat.report_file(service, entry.thread))


def _judged(service: Service, entries: Sequence[Entry]) -> Iterator[Queued]:
    held = [entry for entry in entries if entry.reason == "approval"]
    records = records_of(service, held)
    approvers = {repo: approvers_of(service, repo) for repo in {entry.state_repo for entry in held}}
    for entry in entries:
        why = None
        if record := records.get(entry.id):
            why = _denial(service, entry, record, approvers[entry.state_repo])
        elif entry.reason == "approval":
            why = "Its branch cannot be read."
        yield _queued(service, entry, why)


def _denial(service: Service, entry: Entry, record: Record, approvers: Sequence[str]) -> str | None:
    """Return why a held task must wait for a person: its own reason, or one that today's rules add."""
    held = record.last("held")
    if not held or held.rule != "queue":
        return (held and held.detail) or "It was held."
    task = task_in(service.substrate(entry.state_repo).store.files(record, *TASKS))
    hold = first_hold(Case(record.job, task, task, False, rules_for(service, approvers), Earlier()))
    return hold.detail if hold and hold.rule != "queue" else None


def listing(service: Service, *, everything: bool = False) -> list[Queued]:
    """Return the open tasks, oldest first, then each heartbeat's latest round. `everything` adds what has ended."""
    poll(service, search=True)
    tasks = service.ledger.select(group=QUEUE_GROUP, status=() if everything else ("queued", "running"))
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
        held = [
            entry
            for entry in service.ledger.select(group=QUEUE_GROUP, status=("queued",))
            if entry.reason == "approval"
        ]
        chosen = next((task.job for task in _judged(service, held) if not task.denial), None)
        if not chosen:
            if held:
                service.tell(f"Tasks that wait for a person: {len(held)}. `branchrun queue list` says why.")
            break
        [entry] = decide_holds(service, [chosen], approve=True, note="Reversible, and the gate allows it.", by=RUNNER)
        if entry.reason == "budget" and not entry.is_final:
            service.tell(f"Today's budget cannot cover job {entry.id}. A poll starts it once there is room.")
        elif entry.reason == "rate_limit" and not entry.is_final:
            service.tell(f"Job {entry.id} waits. {entry.summary}")
        else:
            [entry] = wait(service, [entry], max(0, deadline - time.monotonic()), on_progress)
        ran.append(entry)
    return ran
