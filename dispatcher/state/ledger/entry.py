"""One line of the ledger."""

from datetime import UTC, date, datetime
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from runner.contract.base import Model, OutsideText, Status, Substrate, ThreadType, Verdict
from runner.contract.pull import PullState
from runner.contract.upgrade import TYPED, typed_fields

Utc = Annotated[datetime, AfterValidator(lambda time: time if time.tzinfo else time.replace(tzinfo=UTC))]


class Entry(Model):
    """The state of a job at one time. The last line for an id is its state now."""

    format: int = Field(
        0, description="The job's format. 0 marks a line from another tool, which has no branch behind it."
    )
    id: str
    kind: str
    status: Status
    reason: str | None = None
    verdict: Verdict | None = None
    ts_utc: Utc = Field(description="When this state was reached.")
    substrate: Substrate = "local"
    budget_tokens: int = Field(0, description="The cap.")
    workdir: str | None = Field(None, description="Where the job's files are kept as plain files.")
    result_file: str | None = None
    title: str = ""
    fingerprint: str = ""
    summary: str | None = None
    created: Utc | None = None
    started_at: Utc | None = None
    project: str | None = Field(None, description="HOST/OWNER/NAME or a folder.")
    repo: str | None = Field(None, description="OWNER/NAME, or the folder of a repo that is not on GitHub.")
    group: str | None = None
    name: str | None = None
    after: tuple[str, ...] = ()
    thread: str | None = None
    thread_type: ThreadType | None = None
    round: int = 1
    directive: str | None = None
    outside_text: OutsideText | None = None
    mission: str | None = None
    child: str | None = None
    every: int | None = None
    retry_of: str | None = None
    checks: str | None = Field(None, description="The job whose patch it only checks.")
    lead: str | None = None
    dry_run: bool = False
    reserved_on: date | None = Field(None, description="The UTC day whose budget it counts against.")
    reserved_usd: float | None = None
    times_given_back: int = Field(0, description="How often it has given its reservation back, for a usage limit.")
    used_tokens: int | None = Field(None, description="Budget tokens, with its children's. Null when unknown.")
    cost_usd: float | None = None
    files_changed: int = Field(0, description="How many files its patch touches.")
    lines_added: int = 0
    lines_removed: int = 0
    run_url: str | None = None
    pr_url: str | None = Field(None, description="Its thread's pull request.")
    pr_state: PullState | None = Field(None, description="As last noted on its branch.")
    pr_error: str | None = Field(None, description="Why its changes or its comment have not reached GitHub.")
    due: bool = Field(False, description="It has ended, and its pull request or its comment is still to come.")
    follow_up: int = Field(0, description="How many more rounds a poll may start for its open pull request.")
    state_repo: str | None = Field(None, description="OWNER/NAME. Null for the home's embedded repo.")
    commit: str | None = Field(None, description="The tip that this line describes. Null once the branch is gone.")

    @model_validator(mode="after")
    def _upgrade(self) -> Self:
        if 0 < self.format < TYPED and (self.name or self.thread):
            implied = typed_fields(self.kind, self.name, self.group, self.thread, self.every)
            self.__dict__.update({name: value for name, value in implied.items() if name in Entry.model_fields})
        return self

    @property
    def is_final(self) -> bool:
        return self.status in ("done", "failed")

    @property
    def is_settled(self) -> bool:
        """Whether nothing is left to wait for."""
        return self.is_final and not self.due

    @property
    def is_foreign(self) -> bool:
        return self.format == 0

    @property
    def budget_day(self) -> date | None:
        return self.ts_utc.astimezone(UTC).date() if self.is_foreign else self.reserved_on

    @property
    def charged_tokens(self) -> int:
        """The reservation, until the job has ended with a known use."""
        return self.used_tokens if self.is_final and self.used_tokens is not None else self.budget_tokens

    @property
    def charged_usd(self) -> float:
        return self.cost_usd if self.is_final and self.cost_usd is not None else self.reserved_usd or 0

    def to_line(self) -> bytes:
        always = {"reason", "substrate", "budget_tokens", "workdir"}
        usual = {name for name, field in Entry.model_fields.items() if getattr(self, name) == field.default}
        return self.model_dump_json(exclude=usual - always).encode() + b"\n"
