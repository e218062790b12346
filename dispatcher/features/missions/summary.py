"""A run in figures, for `status` and `summary`."""

from dataclasses import dataclass

from dispatcher.features.missions.status import Budget, Child, MissionStatus
from dispatcher.state.ledger.entry import Entry
from runner.contract.mission import Decision


@dataclass(frozen=True)
class Escalation:
    child: str
    message: str
    outcome: str


@dataclass(frozen=True)
class Summary:
    mission_id: str
    run: str
    priority: str
    stopped: bool
    lead: Entry | None
    children_max: int
    turns: int
    budget: Budget
    children: list[Child]
    escalations: list[Escalation]
    questions: list[str]  # What waits for the owner now.


def summarise(status: MissionStatus) -> Summary:
    terms, children = status.terms, status.children
    escalations = [
        Escalation(decision.target, decision.message, _outcome(status, decision))
        for decision in status.decisions
        if decision.decision == "escalation"
    ]
    questions = [asked for asked in (status.budget.question, *(child.question for child in children)) if asked]
    return Summary(
        mission_id=terms.mission_id,
        run=terms.run,
        priority=terms.priority,
        stopped=status.run.state.stopped,
        lead=status.lead,
        children_max=terms.children_max,
        turns=sum(child.turns for child in children),
        budget=status.budget,
        children=children,
        escalations=escalations,
        questions=questions,
    )


def _outcome(status: MissionStatus, escalation: Decision) -> str:
    later = status.decisions[status.decisions.index(escalation) + 1 :]
    lead = status.lead and status.lead.id
    for decision in later:
        # A lead's word settles nothing, unless it started a round, which took the owner's approval.
        if decision.target == escalation.target and not decision.question and (decision.by != lead or decision.job):
            return f"{decision.decision} by {decision.by}: {decision.message or decision.rationale}"
    is_stopped = status.run.has_stopped(escalation.target)
    return "the child was stopped" if is_stopped else "open"
