"""`events.jsonl` and `claim.json`: the decisions about a job, each committed before it is acted on."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from runner.contract.base import Model, WaitReason, now

EventType = Literal["held", "approved", "rejected", "waiting", "released", "dispatch", "returned", "cancel"]
HoldRule = Literal[
    "outside_text",
    "checkpoint",
    "unapproved_round",
    "owners_turn",
    "deed",
    "setting",
    "not_reversible",
    "approvers",
    "asked",
    "queue",
]


class Event(Model):
    ts: datetime = Field(default_factory=now)
    type: EventType
    by: str | None = Field(None, description="Who approved, rejected or cancelled.")
    detail: str | None = Field(None, description="Why.")
    rule: HoldRule | None = Field(None, description="Which rule has `held` the job. `queue run` lifts only `queue`.")
    match: str | None = Field(None, description="The checkpoint, pattern or words that the rule found.")
    reason: WaitReason | None = Field(
        None,
        description="What a `waiting` job waits for. With one, `returned` also frees its slot and its reservation.",
    )
    until: datetime | None = Field(None, description="When the usage limit that it waits for ends, or is tried again.")
    tokens: int | None = Field(None, description="What `released` reserves, on the UTC day of `ts`.")
    usd: float | None = Field(None, description="What `released` reserves in dollars. It is also the job's cap.")
    ticket: str | None = Field(None, description="Names the runner that a `dispatch` asks for.")
    run_id: int | None = Field(None, description="The run of a `dispatch`, if that was under way and took the job on.")

    @property
    def gives_back(self) -> bool:
        return self.type == "returned" and self.reason is not None


class Claim(Model):
    nonce: str = Field(description="Random, so that two runners never build the same commit.")
    started_at: datetime
    ticket: str | None = None
    run_id: int | None = None
    run_attempt: int | None = None
    run_url: str | None = None
    host: str | None = None
    pid: int | None = None
