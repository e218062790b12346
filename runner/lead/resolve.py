"""Describing a lead's child for the door. A lead chooses among what its config offers, and can widen none of it."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from runner.admit import rounds
from runner.admit.description import Caps, Description
from runner.admit.environment import for_children
from runner.contract.amounts import Count, PositiveCount, PositiveTokens, Timeout, shell_dollars
from runner.contract.base import Manifest, now
from runner.contract.files import ATTACHMENTS, CODE_FILES, EARLIER, MEMBERS, is_code, under
from runner.contract.job import Job, new_id
from runner.contract.kind import Kind
from runner.contract.lead import LeadConfig, fits_inside
from runner.contract.policy import narrowed
from runner.lead.children import Child

LONGEST_TASK = 1_000_000
# A lead may type it in its shell.
Usd = Annotated[float, Field(gt=0), BeforeValidator(shell_dollars, json_schema_input_type=float | str)]


class Order(Manifest):
    """What a lead asks for."""

    task: str = Field(max_length=LONGEST_TASK, description="All that the child needs to know: it sees nothing else.")
    kind: str | None = Field(None, description="Who does the work.")
    name: str | None = Field(
        None, pattern=r"^\w[\w.-]*$", max_length=64, description="A name to use in place of its id."
    )
    after: str | None = Field(None, description="A done child whose changes it starts from.")
    model: str | None = Field(None, pattern=r"^\w[\w.:/@\[\]-]*$", max_length=200)
    max_turns: PositiveCount | None = None
    timeout: Timeout | None = Field(None, description="Seconds, or a time such as 10m.")
    budget_tokens: PositiveTokens | None = Field(
        None, description="Its cap, such as 50k, out of yours. What it leaves comes back."
    )
    budget_usd: Usd | None = None
    max_depth: Count = Field(0, description="How many levels of children it may spawn itself.")


def describe_child(
    lead: Job, config: LeadConfig, files: Mapping[str, bytes], order: Order, after: Child | None, before: Child | None
) -> Description:
    """Describe a child from the `files` of the lead's branch. With `before`, it is the next round of that one."""
    name, member = config.member(order.kind)
    kind = _kind(member.kind, order, lead.kind)
    depth = max(1, lead.limits.max_depth - 1) if member.team else order.max_depth
    caps = order.model_dump(include=set(Caps.model_fields)) | {"max_depth": depth, "fix_rounds": member.fix_rounds}
    own = f"{MEMBERS}{name}/"
    given = under(files, *CODE_FILES, ATTACHMENTS)
    given |= {path.removeprefix(own): data for path, data in under(files, own).items()}
    fields: dict[str, Any] = {"task": order.task}
    if before:
        history = rounds.rounds_on(before.record, before.first.files)
        number = before.job.round + 1
        preamble, more = rounds.next_round(kind, number, history, order.task, has_code=True)
        fields = {"task": preamble + order.task, "words": order.task, "round": number, "continues": before.job.id}
        fields |= {"thread": before.job.thread, "child": before.job.child}
        given |= more
    elif after:
        fields["after"] = (after.job.id,)
    else:  # A child with no predecessor starts from the same code as its lead did.
        fields |= {"after": () if lead.resumes else lead.after, "continues": lead.continues}
        given |= under(files, EARLIER)
    if lead.kept_from_code:  # Or the lead could read the code through its child.
        given = {path: data for path, data in given.items() if not is_code(path)}
    if config.mission and not before:
        fields |= {"task": config.mission.briefing(kind, order.task), "words": order.task}
    if depth:
        offered = member.team or tuple(n for n in config.offered if fits_inside(config.members[n].kind, kind))
        fields["lead_config"] = config.model_copy(update={"offered": offered})
        given |= under(files, MEMBERS)
    repo = for_children(lead) if config.role == "free" else lead.repo  # Named members were given the options.
    return Description(
        id=new_id(),
        created=now(),
        kind=kind,
        policy=narrowed(member.policy, lead.policy) if config.role == "free" else member.policy,
        substrate=lead.substrate,
        models=lead.models,
        repo=None if lead.kept_from_code else repo,
        project=lead.project,
        group=lead.group or lead.id,
        name=order.name,
        lead=lead.id,
        caps=Caps(**caps),
        files=given,
        **fields,
    )


def _kind(kind: Kind, order: Order, lead: Kind) -> Kind:
    changes = {
        "model": order.model or kind.model,
        "max_turns": min(filter(None, (order.max_turns, kind.max_turns)), default=None),
        "sandbox": "required" if lead.sandbox == "required" else kind.sandbox,
        "protect": tuple(dict.fromkeys([*kind.protect, *lead.protect])),
    }
    return kind.model_copy(update=changes)
