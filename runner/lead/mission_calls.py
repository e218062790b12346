"""The calls of a lead that runs a mission."""

from typing import Any

from pydantic import Field

from runner.admit.mission import still_open
from runner.contract.amounts import PositiveCount, PositiveTokens
from runner.contract.base import Manifest
from runner.contract.mission import Decision, Ruling
from runner.errors import BadInput
from runner.lead.calls import FOLLOWING, Call, view
from runner.lead.lead import Lead
from runner.lead.resolve import LONGEST_TASK, Order


class Brief(Manifest):
    brief: str = Field(max_length=LONGEST_TASK // 2, description="Its part of the mission, and how to check it.")
    kind: str | None = Field(None, description="Who does the work, if there is a choice.")
    model: str | None = None
    max_turns: PositiveCount | None = None
    budget_tokens: PositiveTokens | None = Field(
        None, description="Its cap, such as 50k. By default a fair share of what is left."
    )


def spawn(lead: Lead, asked: Brief) -> dict[str, Any]:
    """Start a child on a fresh copy of the code, and return its name at once. It is stopped when you end, so `wait`."""
    if not asked.brief.strip():
        raise BadInput("The brief is empty. Say what the child is to do.")
    return view(lead.spawn(Order(task=asked.brief, **asked.model_dump(exclude={"brief"}))))


def decide(lead: Lead, ruling: Ruling) -> dict[str, Any]:
    """Record a decision, and continue the child with its message. An escalation pauses it and asks the owner."""
    assert lead.mission
    terms = lead.mission.run.terms
    decision = Decision.of(ruling, terms, lead.job.id, lead.journal.redactor)
    with lead.turn:
        child = lead.find(decision.target)
        job = child.job
        decision = decision.model_copy(update={"target": job.child})
        if decision.about:
            lead.find(decision.about)
        if decision.continues:
            if not child.result:
                raise still_open(terms.run, decision.target)
            kept = {"model": job.kind.model, "max_turns": job.kind.max_turns}
            order = Order.model_validate({"task": decision.message, "kind": job.kind.kind, "name": job.name, **kept})
            child = lead.spawn(order, before=child)
            decision = decision.model_copy(update={"job": child.job.id})
        elif decision.question:
            lead.cancel([child])
            lead.journal.step(f"Asks the owner about {decision.target}: {decision.message}")
        lead.mission.decisions.append(decision)
    return {"decision": decision.model_dump(mode="json", exclude_none=True), "child": view(child)}


MISSION = {"spawn": Call(Brief, spawn), "decide": Call(Ruling, decide), **FOLLOWING}
