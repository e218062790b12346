"""Starting, continuing and stopping a mission's children. The door holds each to the run's rules."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from dispatcher.config.userfiles import validate
from dispatcher.features.missions.files import Brief
from dispatcher.features.missions.runs import look
from dispatcher.features.missions.status import Child
from dispatcher.jobs.steer import cancel, who
from dispatcher.spawn.request import Request
from dispatcher.spawn.rounds import next_round, start_round
from dispatcher.spawn.submit import OnDurable, spawn
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.missions import missions_lock, read_run, write_run
from dispatcher.state.service import Service
from runner.contract.job import new_id
from runner.contract.mission import Decision, Ruling
from runner.contract.mission_run import Run
from runner.contract.secrets import Redactor, secret_names

DEFAULT_KIND = "claude"


def spawn_child(
    service: Service, run_id: str, brief: Brief, options: Mapping[str, Any], on_durable: OnDurable | None = None
) -> Entry:
    service.refuse_inside_job()
    given = validate(Request, options, None)
    kind = service.kinds.get(given.kind or DEFAULT_KIND)
    asked = {"model": brief.model, "tools": brief.allowed_tools, "max_turns": brief.max_turns}
    kind = kind.model_copy(update={name: value for name, value in asked.items() if value is not None})
    task = look(service, run_id).terms.briefing(kind, brief.text)
    own = {"id": new_id(), "task": task, "words": brief.text, "kind": kind, "group": run_id}
    return spawn(service, [given.model_copy(update=own)], on_durable)[0]


def decide(service: Service, run_id: str, ruling: Ruling, options: Mapping[str, Any]) -> tuple[Decision, Child]:
    """Record a decision and carry it out. Return it with its child as that now stands."""
    service.refuse_inside_job()
    status = look(service, run_id)
    names = [secret_names(record.job.kind, record.job.repo, os.environ) for record in status.records.values()]
    redactor = Redactor.for_names(secret_names(None, None, os.environ).union(*names), os.environ)
    decision = Decision.of(ruling, status.terms, who(service, status.entries), redactor)
    child = status.child(decision.target)
    entry = status.entry(child)
    if decision.about:
        status.child(decision.about)
    if decision.continues:
        request = next_round(
            service, entry, decision.message, **options, name=entry.name, child=child.name, group=run_id
        )
        decision = decision.model_copy(update={"job": request.id})
        start_round(service, str(entry.thread), lambda: request.model_copy(update={"decision": decision}), None)
    else:
        _record(service, status.run.with_decisions([decision]), f"Decide about {child.name}: {decision.decision}")
        if decision.question:
            cancel(service, [entry], note="Paused for a question to the mission's owner")
    return decision, look(service, run_id).child(child.name)


def stop(service: Service, run_id: str, name: str | None, *, soft: bool) -> Sequence[Child]:
    """Stop one child, or the whole run. After a soft stop, `decide` can continue a child from its work so far."""
    service.refuse_inside_job()
    status = look(service, run_id)
    child = status.child(name).name if name else None
    if soft:
        paused = [entry for entry in status.open if child in (None, entry.child)]
        cancel(service, paused, note="Paused by `mission stop --soft`")
    elif child:
        _record(service, status.run.changed(stopped_children=(child,)), f"Stop {child}")
    else:
        _record(service, status.run.changed(stopped=True), "Stop the run")
    status = look(service, run_id)  # This cancels what was stopped, with any job that has got in meanwhile.
    return [status.child(child)] if child else status.children


def _record(service: Service, run: Run, message: str) -> None:
    with missions_lock(service):
        copies = read_run(service, run.id)
        assert copies
        write_run(service, copies.run.merged(run), copies.keepers, message)
