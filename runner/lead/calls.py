"""What a lead can ask of its runner. Each call is also an MCP tool. None of them can approve anything."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from runner.admit import team
from runner.contract.amounts import DAY, Seconds
from runner.contract.base import Manifest
from runner.errors import StillPending
from runner.lead.children import Child
from runner.lead.lead import Lead
from runner.lead.resolve import LONGEST_TASK, Order
from runner.pages.words import moment

LONGEST_ANSWER = 30_000


@dataclass(frozen=True)
class Call:
    arguments: type[Manifest]
    answer: Callable[[Lead, Any], Any]  # Its docstring is the tool's description.
    is_tool: bool = True  # False: only the `branchrun` command in the box uses it.


class Nothing(Manifest):
    pass


class One(Manifest):
    id: str = Field(description="A child's id or name.")


class Some(Manifest):
    ids: tuple[str, ...] = Field(min_length=1, description="Children's ids or names.")


class Wait(Manifest):
    ids: tuple[str, ...] = Field(
        (), description="Children's ids or names. By default all that no wait has reported as ended."
    )
    timeout: Seconds | None = Field(None, le=30 * DAY, description="Seconds, or such as 10m. By default no limit.")
    first: bool = Field(False, description="Return as soon as one of them has ended.")


class Dispatch(Manifest):
    agent: str = Field(description="The member's name.")
    task: str = Field(max_length=LONGEST_TASK, description="All that it needs to know: it sees nothing else.")


def view(child: Child, *, answer: bool = False) -> dict[str, Any]:
    record, job, result = child.record, child.job, child.result
    fields: dict[str, Any] = {"id": job.id, "name": job.name, "kind": job.kind.kind, "title": job.title}
    fields |= {"status": record.status, "reason": record.reason, "budget_tokens": job.limits.budget_tokens}
    if record.reason == "approval":
        fields["summary"] = "It starts only when the owner approves it, which you cannot do. Wait, or go on without it."
    if record.waits_until:
        fields["summary"] = f"It starts when a provider's usage limit resets, at {moment(record.waits_until)}."
    if result:
        fields |= {"summary": result.summary, "used_tokens": record.usage.budget_tokens}
        fields |= {"verdict": result.verdict} if result.verdict else {}
        fields["files_changed"] = result.files_changed[:100]
    if result and answer:
        cut = len(result.output) - LONGEST_ANSWER
        fields["answer"] = (f"[{cut:,} characters left out]\n" if cut > 0 else "") + result.output[-LONGEST_ANSWER:]
    return fields


def spawn(lead: Lead, order: Order) -> dict[str, Any]:
    """Start a child on a fresh copy of the code, and return its id at once. It is stopped when you end, so `wait`."""
    return view(lead.spawn(order, lead.find(order.after) if order.after else None))


def wait(lead: Lead, asked: Wait) -> list[dict[str, Any]]:
    """Wait until children have ended, and return their states and answers."""
    children = [lead.find(wanted) for wanted in asked.ids] or [c for c in lead.children if c not in lead.reported]
    lead.wait(children, asked.timeout, first=asked.first)
    lead.reported.update(child for child in children if child.result)
    return [view(child, answer=True) for child in children]


def status(lead: Lead, asked: One) -> dict[str, Any]:
    """Return one child's state."""
    return view(lead.find(asked.id))


def list_children(lead: Lead, _: Nothing) -> dict[str, Any]:
    """List your children, and what is left of your budget."""
    left = {"tokens_left": lead.meter.tokens_left, "usd_left": lead.meter.usd_left}
    return {"children": [view(child) for child in lead.children], **left}


def result(lead: Lead, asked: One) -> dict[str, Any]:
    """Return a finished child's whole result."""
    child = _finished(lead, asked.id)
    assert child.result
    return child.result.model_dump(mode="json")


def diff(lead: Lead, asked: One) -> str:
    return _finished(lead, asked.id).patch.decode(errors="surrogateescape")


def cancel(lead: Lead, asked: Some) -> list[dict[str, Any]]:
    """Stop children. Their work so far is kept."""
    children = [lead.find(wanted) for wanted in asked.ids]
    lead.cancel(children)
    return [view(child) for child in children]


def dispatch_agent(lead: Lead, asked: Dispatch) -> dict[str, Any]:
    """Give a task to a member of your team, and return its answer. It starts from the team's changes so far."""
    with lead.turn:
        child = team.dispatch_agent(lead, asked.agent, asked.task)
    lead.wait([child])
    return view(child, answer=True)


def _finished(lead: Lead, wanted: str) -> Child:
    child = lead.find(wanted)
    if not child.result:
        raise StillPending(f"Job {child.job.id} is still {child.record.status}. `wait` waits for it.")
    return child


FOLLOWING = {
    "wait": Call(Wait, wait),
    "result": Call(One, result),
    "list": Call(Nothing, list_children),
    "cancel": Call(Some, cancel),
}
FREE = {"spawn": Call(Order, spawn), **FOLLOWING, "status": Call(One, status), "diff": Call(One, diff, is_tool=False)}
TEAM = {"dispatch_agent": Call(Dispatch, dispatch_agent)}
