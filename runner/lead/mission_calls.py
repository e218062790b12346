"""The calls of a lead that runs a mission."""

from typing import Any

from pydantic import Field

from runner.contract.base import Manifest
from runner.contract.mission import Decision, Ruling, Terms, in_force, open_question
from runner.errors import BadInput, StillPending
from runner.lead.calls import FOLLOWING, Call, view
from runner.lead.children import Child
from runner.lead.lead import Lead
from runner.lead.resolve import LONGEST_TASK, Order, Placing


class Brief(Manifest):
    brief: str = Field(max_length=LONGEST_TASK // 2, description="Its part of the mission, and how to check it.")
    kind: str | None = Field(None, description="Who does the work, if there is a choice.")
    model: str | None = None
    max_turns: int | None = None
    budget_tokens: int | None = Field(None, description="Its cap. By default a fair share of what is left.")


def spawn(lead: Lead, asked: Brief) -> dict[str, Any]:
    """Start a child on a fresh copy of the code, and return its name at once. It is stopped when you end, so `wait`."""
    terms = _terms(lead)
    if not asked.brief.strip():
        raise BadInput("The brief is empty. Say what the child is to do.")
    kind, member = lead.drafter.member(asked.kind)
    with lead.turn:
        name = terms.next_child(len({child.job.name for child in lead.children}))
        task = terms.briefing(member.kind, asked.brief)
        order = Order(task=task, kind=kind, name=name, **asked.model_dump(exclude={"brief", "kind"}))
        placing = Placing(_shares(lead), asked.brief, terms.why_held(asked.brief), terms.thread_of(name))
        return view(lead.spawn(order, placing))


def decide(lead: Lead, ruling: Ruling) -> dict[str, Any]:
    """Record a decision, and continue the child with its message. An escalation pauses it and asks the owner."""
    if lead.journal.redactor.holds_secret(ruling.model_dump_json().encode()):
        raise BadInput("The decision holds the value of a secret, which must not reach git. Take it out.")
    decision = Decision.of(ruling, _terms(lead), by=lead.job.id)
    with lead.turn:
        child = lead.find(decision.target)
        decision = decision.model_copy(update={"target": child.job.name})
        if decision.about:
            lead.find(decision.about)
        if decision.continues:
            child = _continue(lead, child, decision)
            decision = decision.model_copy(update={"job": child.job.id})
        elif decision.question:
            lead.cancel([child])
            lead.journal.step(f"Asks the owner about {decision.target}: {decision.message}")
        lead.decisions.append(decision)
    return {"decision": decision.model_dump(mode="json", exclude_none=True), "child": view(child)}


def _continue(lead: Lead, before: Child, decision: Decision) -> Child:
    terms, job = _terms(lead), before.job
    if not before.result:
        raise StillPending(f"{job.name} is still {before.record.status}. Wait for it or cancel it, then decide.")
    task = decision.message
    if not job.kind.is_script:
        answer = before.result.output or before.result.summary
        earlier = before.first.files["task.txt"].decode()
        task = f"{earlier}\n\n## Your answer\n\n{answer}\n\n## Directive for round {job.round + 1}\n\n{task}"
    why = terms.why_held(decision.message, before.record)
    if open_question(decision.target, in_force(lead.decisions, (child.record for child in lead.children))):
        why = why or "The lead has asked the owner about this child."
    if before.stopped_from_outside:
        why = why or "Its last round was stopped, and not by the lead."
    order = Order(task=task, kind=job.kind.kind, name=job.name, model=job.kind.model, max_turns=job.kind.max_turns)
    return lead.spawn(order, Placing(_shares(lead), decision.message, why, job.thread, continues=before))


def _shares(lead: Lead) -> int:
    """One for each child that could still run beside the open ones, and one for the lead."""
    return _terms(lead).children_max - sum(not child.result for child in lead.children) + 1


def _terms(lead: Lead) -> Terms:
    assert lead.config.mission
    return lead.config.mission


MISSION = {"spawn": Call(Brief, spawn), "decide": Call(Ruling, decide), **FOLLOWING}
