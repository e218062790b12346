"""The first commit of a lead's child. A lead chooses among what its config offers, and can widen none of it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import Field

from runner.agents.choice import check
from runner.contract.base import Manifest, now
from runner.contract.events import Event
from runner.contract.files import CODE_FILES, LEAD_CONFIG
from runner.contract.job import Job, Limits, new_id
from runner.contract.kind import Kind
from runner.contract.lead import MEMBER_FILES, LeadConfig, Member, fits_inside, narrowed
from runner.contract.record import Record
from runner.contract.template import render
from runner.errors import BadInput, OverBudget, RecursionRefused
from runner.gateway.meter import Meter
from runner.lead.children import Child
from runner.store.jobs import Change

LONGEST_TASK = 1_000_000
EXCERPT_LENGTH = 2000
# A lead that is an agent keeps this part of what is left, or it could not even read its children's answers.
KEPT_BY_AGENT = 0.1


class Order(Manifest):
    """What a lead asks for."""

    task: str = Field(max_length=LONGEST_TASK, description="All that the child needs to know: it sees nothing else.")
    kind: str | None = Field(None, description="Who does the work.")
    name: str | None = Field(None, pattern=r"^\w[\w.-]{0,63}$", description="A name to use in place of its id.")
    after: str | None = Field(None, description="A done child whose changes it starts from.")
    model: str | None = Field(None, pattern=r"^\w[\w.:/@\[\]-]{0,199}$")
    max_turns: int | None = Field(None, gt=0)
    timeout: int | None = Field(None, gt=0, description="Seconds.")
    budget_tokens: int | None = Field(None, gt=0, description="Its cap, out of yours. What it leaves comes back.")
    budget_usd: float | None = Field(None, gt=0, allow_inf_nan=False)
    max_depth: int = Field(0, ge=0, description="How many levels of children it may spawn itself.")


@dataclass(frozen=True)
class Placing:
    """What the lead's role decides about a child."""

    shares: int  # Unless the order names a cap, the child gets at most one of this many parts of what is left.
    excerpt: str | None = None  # What the lead itself wrote, when the task holds more.
    hold_because: str | None = None
    thread: str | None = None
    continues: Child | None = None


@dataclass(frozen=True)
class Drafter:
    lead: Job
    config: LeadConfig
    files: Mapping[str, bytes]  # Those of the lead's branch.
    meter: Meter

    def member(self, name: str | None) -> tuple[str, Member]:
        offered = self.config.offered
        wanted = (name or (offered[0] if len(offered) == 1 else "")).strip().casefold()
        if wanted not in offered:
            problem = f"This lead may not spawn `{wanted[:100]}`" if wanted else "Name the child's kind"
            raise BadInput(f"{problem}. It can choose from: {', '.join(offered)}.")
        return wanted, self.config.members[wanted]

    def draft(self, order: Order, placing: Placing, after: Child | None, seconds_left: int) -> Change:
        if not order.task.strip() or "\0" in order.task:
            raise BadInput("The task is empty, or is not text. Say what the child is to do.")
        lead, (name, member), before = self.lead, self.member(order.kind), placing.continues
        kind, policy = self._kind(member.kind, order), member.policy
        if self.config.role == "free":
            policy = narrowed(policy, lead.policy)
        # A child with no predecessor starts from the same code as its lead did.
        earlier = before or after
        job = Job(
            id=new_id(),
            created=now(),
            excerpt=(placing.excerpt or order.task).strip()[:EXCERPT_LENGTH],
            kind=kind,
            policy=policy,
            substrate=lead.substrate,
            limits=self._limits(order, member, placing.shares, seconds_left),
            models=lead.models,
            repo=lead.repo,
            group=lead.group or lead.id,
            name=order.name,
            after=(after.job.id,) if after else () if earlier else lead.after,
            thread=placing.thread,
            round=before.job.round + 1 if before else 1,
            continues=before.job.id if before else None if earlier else lead.continues,
            lead=lead.id,
        )
        files = self._inherited(name, earlier) | self._config_for(job, member)
        files |= {
            "task.txt": order.task.encode(),
            "prompt.txt": render(kind.prompt_template, order.task, job.id)[0].encode(),
        }
        why = placing.hold_because or self.config.holds.why_held(job, order.task)
        # With no tokens, the release reserves nothing of the day's budget. The lead's reservation covers it.
        released = Event(type="released", usd=job.limits.budget_usd)
        return Change(Record(job, (Event(type="held", detail=why), released) if why else (released,)), files)

    def _kind(self, kind: Kind, order: Order) -> Kind:
        turns = min(filter(None, (order.max_turns, kind.max_turns)), default=None)
        sandbox = "required" if self.lead.kind.sandbox == "required" else kind.sandbox
        protect = tuple(dict.fromkeys([*kind.protect, *self.lead.kind.protect]))
        kind = kind.model_copy(
            update={"model": order.model or kind.model, "max_turns": turns, "sandbox": sandbox, "protect": protect}
        )
        check(kind, self.lead.substrate)
        return kind

    def _limits(self, order: Order, member: Member, shares: int, seconds_left: int) -> Limits:
        kind, below = member.kind, self.lead.limits.max_depth - 1
        depth = max(1, below) if member.team else order.max_depth
        if depth > below:
            raise RecursionRefused(
                f"refusing to recurse: a child of job {self.lead.id} may have a --max-depth of at most {below}."
            )
        tokens, usd = 0, None
        if kind.adapter or kind.providers or kind.default_budget_tokens or (depth and order.budget_tokens):
            tokens, usd = self._caps(order, kind, shares)
        timeout = max(1, min(order.timeout or kind.default_timeout, seconds_left))
        return Limits(timeout=timeout, budget_tokens=tokens, budget_usd=usd, max_depth=depth)

    def _caps(self, order: Order, kind: Kind, shares: int) -> tuple[int, float | None]:
        part = 1 - KEPT_BY_AGENT if self.lead.kind.adapter or self.lead.kind.providers else 1
        left, usd_left = max(0, self.meter.tokens_left), self.meter.usd_left
        tokens = order.budget_tokens or min(kind.default_budget_tokens or left, left // shares)
        if not 0 < tokens <= left * part:
            raise OverBudget(
                f"The lead can give {int(left * part):,} of its {self.lead.limits.budget_tokens:,} tokens, too "
                "few for this child. Ask for a lower cap, or wait for a child: what it has not used comes back."
            )
        if usd_left is None:
            return tokens, order.budget_usd
        usd = order.budget_usd or math.floor(usd_left * tokens / left * 1e6) / 1e6
        if not 0 < usd <= usd_left * part:
            raise OverBudget(
                f"The lead can give ${max(0, usd_left * part):.4f}, which is too little for this child. "
                "Ask for a lower cap, or wait for a child: what it has not used comes back."
            )
        return tokens, usd

    def _inherited(self, member: str, earlier: Child | None) -> dict[str, bytes]:
        shared = (*CODE_FILES, "attachments/", *(() if earlier else ("earlier/",)))
        files = {name: data for name, data in self.files.items() if name.startswith(shared)}
        own = f"{MEMBER_FILES}/{member}/"
        files |= {name.removeprefix(own): data for name, data in self.files.items() if name.startswith(own)}
        if earlier and earlier.result:
            files[f"earlier/{earlier.job.id}.json"] = earlier.result.to_bytes()
            # A round that never started has no patch of its own, and passes on the ones it was given.
            given = (
                data for name, data in earlier.first.files.items() if name == f"earlier/{earlier.job.continues}.patch"
            )
            if patch := earlier.patch if earlier.started else next(given, b""):
                files[f"earlier/{earlier.job.id}.patch"] = patch
        return files

    def _config_for(self, job: Job, member: Member) -> dict[str, bytes]:
        if not job.limits.max_depth:
            return {}
        members = self.config.members
        offered = member.team or tuple(n for n in self.config.offered if fits_inside(members[n].kind, job.kind))
        files = {name: data for name, data in self.files.items() if name.startswith(f"{MEMBER_FILES}/")}
        return files | {LEAD_CONFIG: self.config.model_copy(update={"offered": offered}).to_bytes()}
