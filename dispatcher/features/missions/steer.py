"""Starting, continuing and stopping a mission's children.

Every job's caps fit inside what the hard limits leave, so the limits hold while no dispatcher is online.
"""

import math
from collections.abc import Sequence
from typing import Any

from dispatcher.config.userfiles import validate
from dispatcher.features.missions.files import Brief
from dispatcher.features.missions.runs import Run
from dispatcher.features.missions.status import Child, MissionStatus, look_locked
from dispatcher.jobs.steer import cancel, who
from dispatcher.spawn.request import Request
from dispatcher.spawn.rounds import next_round
from dispatcher.spawn.submit import OnDurable, spawn
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.contract.kind import Kind
from runner.contract.mission import DECISIONS, Decision, Ruling
from runner.errors import BadInput, OverBudget, StillPending

DEFAULT_KIND = "claude"


def spawn_child(service: Service, run: Run, brief: Brief, on_durable: OnDurable | None = None, **options: Any) -> Entry:
    """`options` are fields of a Request."""
    service.refuse_inside_job()
    given = validate(Request, options, None)
    kind = given.kind if isinstance(given.kind, Kind) else service.kinds.get(given.kind or DEFAULT_KIND)
    asked = {"model": brief.model, "tools": brief.allowed_tools, "max_turns": brief.max_turns}
    kind = kind.model_copy(update={name: value for name, value in asked.items() if value is not None})
    with run.locked():
        standing = look_locked(service, run)
        _check_open(standing)
        terms = standing.terms
        name = terms.next_child(len(standing.children))
        own = {
            "task": terms.briefing(kind, brief.text),
            "excerpt": brief.text,
            "kind": kind,
            "name": name,
            "group": run.id,
            "thread": terms.thread_of(name),
            "hold_because": terms.why_held(brief.text),
        }
        request = validate(Request, options | own | _caps(standing, kind, given.budget_tokens, given.budget_usd), None)
        return spawn(service, [request], on_durable)[0]


def decide(service: Service, run: Run, ruling: Ruling, budget_tokens: int | None = None) -> tuple[Decision, Child]:
    """Record a decision and carry it out. Returns it with its child as that now stands."""
    service.refuse_inside_job()
    with run.locked():
        standing = look_locked(service, run)
        decision = Decision.of(ruling, standing.terms, who(service, standing.entries))
        child = standing.child(decision.target)
        if decision.about:
            standing.child(decision.about)
        if decision.continues:
            request = _next_round(service, standing, child, decision.message, budget_tokens)
            decision = decision.model_copy(update={"job": request.id})
            # The branch carries the decision too, so a round never exists without it.
            request = request.model_copy(update={"files": request.files | {DECISIONS: decision.to_line()}})
            spawn(service, [request], lambda _: run.record([decision]))
        else:
            run.record([decision])
            if decision.question:
                cancel(service, [standing.entry(child)], note="Paused for a question to the mission's owner")
        return decision, look_locked(service, run).child(child.name)


def stop(service: Service, run: Run, name: str | None, *, soft: bool) -> Sequence[Child]:
    """Stop one child, or the whole run. After a soft stop, `decide` can continue a child from its work so far."""
    service.refuse_inside_job()
    with run.locked():
        standing = look_locked(service, run)
        state, child = standing.state, standing.child(name) if name else None
        if child and not soft:
            run.write(
                state.model_copy(update={"stopped_children": tuple(sorted({*state.stopped_children, child.name}))})
            )
        elif not soft:
            run.write(state.model_copy(update={"stopped": True}))
        entries = [entry for entry in standing.open if not child or entry.name == child.name]
        cancel(service, entries, note="Paused by `mission stop --soft`" if soft else "Stopped by `mission stop`")
        standing = look_locked(service, run)
        return [standing.child(child.name)] if child else standing.children


def _next_round(service: Service, standing: MissionStatus, child: Child, message: str, tokens: int | None) -> Request:
    _check_open(standing)
    entry, run = standing.entry(child), standing.terms.run
    if child.state == "stopped":
        raise BadInput(f"{child.name} was stopped for good. Only one that is stopped with --soft can be continued.")
    if not entry.is_final:
        raise StillPending(
            f"{child.name} is still {child.state}. Wait for it, or pause it with "
            f"`branchrun mission stop --run {run} --child {child.name} --soft`."
        )
    why = standing.terms.why_held(message, standing.records.get(entry.id))
    request = next_round(service, entry, message, name=child.name, group=run, hold_because=why, budget_tokens=tokens)
    assert isinstance(request.kind, Kind)
    return request.model_copy(update=_caps(standing, request.kind, tokens, None))


def _check_open(standing: MissionStatus) -> None:
    if standing.state.stopped:
        raise BadInput(f"Run {standing.terms.run} has been stopped. `branchrun mission init` starts a new one.")
    if standing.budget.question:
        raise OverBudget(standing.budget.question)
    if (lead := standing.lead) and not lead.is_final:
        raise StillPending(f"The run's lead, job {lead.id}, is in charge until it ends. Wait for it, or cancel it.")


def _caps(standing: MissionStatus, kind: Kind, tokens: int | None, usd: float | None) -> dict[str, Any]:
    """Unless they are given: an equal part of what is free for each child that could still run at the same time."""
    if not (kind.adapter or kind.providers or kind.default_budget_tokens):
        return {}
    free, shares = standing.budget.free, max(1, standing.terms.children_max - len(standing.open))
    tokens = tokens or min(kind.default_budget_tokens or free.tokens, free.tokens // shares)
    usd = usd or math.floor(free.usd * max(1 / shares, tokens / max(1, free.tokens)) * 1e6) / 1e6
    if not (0 < tokens <= free.tokens and 0 < usd <= free.usd):
        raise OverBudget(
            f"The mission's hard limits leave {free.tokens:,} tokens and ${free.usd:.2f}, too little for this child. "
            "Give it lower caps, or wait for a child: what it has not used comes back."
        )
    return {"budget_tokens": tokens, "budget_usd": usd}
