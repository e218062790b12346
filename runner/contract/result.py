"""`result.json`, and `progress.json`, which stands in for it while the job runs."""

from datetime import datetime
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from runner.contract.base import FORMAT, STOPS, FailReason, Model, Substrate, Verdict, now
from runner.contract.job import Job
from runner.contract.upgrade import upgraded_result


class Usage(Model):
    """What a job used. Null means unknown, never zero."""

    input_tokens: int | None = Field(None, description="Uncached input only.")
    output_tokens: int | None = Field(None, description="Reasoning included.")
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    budget_tokens: int | None = Field(None, description="Input + cache writes + output + a tenth of cache reads.")
    cost_usd: float | None = None
    requests: int | None = None

    @classmethod
    def nothing(cls) -> Self:
        return cls(**dict.fromkeys(cls.model_fields, 0))

    def __add__(self, other: "Usage") -> "Usage":
        pairs = {name: (getattr(self, name), getattr(other, name)) for name in Usage.model_fields}
        return Usage(**{name: None if None in pair else sum(pair) for name, pair in pairs.items()})


class Step(Model):
    """One line of the timeline."""

    seconds: float = Field(description="Since the start of the job.")
    text: str


History = Literal["session", "replay"]
RunName = Literal["before", "after", "original_tests", "added_tests", "new_tests", "agent_folder"]


class CheckRun(Model):
    """One run of the check, on one tree."""

    name: RunName
    outcome: Literal["passed", "failed", "setup_failed", "timed_out", "overran"]
    exit_code: int
    seconds: float = Field(description="Of the check alone, without its set-up.")
    output: str = Field("", description="The end of what a run that did not pass printed.")

    @property
    def passed(self) -> bool:
        return self.outcome == "passed"


class Verification(Model):
    """What the check shows about exactly `changes.patch`."""

    command: str
    verdict: Verdict | None = Field(None, description="Null only in results of format 1.")
    passed: bool = Field(description="Whether the verdict lets the job be done.")
    exit_code: int | None = Field(None, description="Of the run after.")
    output: str = Field("", description="The end of what the run after printed.")
    runs: tuple[CheckRun, ...] = ()
    fix_rounds: int = Field(0, description="How often the agent was asked to mend a failure.")


class Progress(Model):
    usage: Usage = Field(default_factory=Usage)
    timeline: tuple[Step, ...] = ()


class Result(Model):
    format: int = FORMAT
    task_id: str
    kind: str
    status: Literal["done", "failed"]
    reason: FailReason | None = None
    summary: str = Field("", description="One paragraph. For a failure: what happened, and what to do next.")
    output: str = Field("", description="The full final answer.")
    data: dict[str, Any] | None = Field(None, description="The JSON object that ends the answer, if any.")
    resets_at: datetime | None = Field(None, description="When the usage limit that stopped it ends, if that is known.")
    exit_code: int | None = None
    files_changed: tuple[str, ...] = ()
    lines_added: int = 0
    lines_removed: int = 0
    own_files: tuple[str, ...] = Field((), description="Those that a job which is `kept_from_code` wrote itself.")
    output_files: tuple[str, ...] = Field((), description="What is under `output/`.")
    verification: Verification | None = None
    history: History | None = Field(
        None, description="How the agent knew of earlier rounds or tries: by its own `session`, or a `replay` as text."
    )
    resumable: bool = Field(False, description="Whether it was cut short, so that `resume` can finish it.")
    usage: Usage = Field(default_factory=Usage)
    usage_source: Literal["gateway", "stream"] | None = Field(
        None, description="`stream`, the CLI's own report, only before format 4."
    )
    children_usage: Usage | None = Field(None, description="What the whole tree below a lead used.")
    substrate: Substrate
    agent: str | None = None
    provider: str | None = None
    model: str | None = None
    sandbox: Literal["bubblewrap", "none"] | None = None
    refused_hosts: tuple[str, ...] = ()
    withheld: tuple[str, ...] = Field((), description="Files that were left out. The notes say why.")
    partial: bool = Field(False, description="Whether the patch lacks any of the agent's changes.")
    notes: tuple[str, ...] = Field((), description="Anything else a reader should know, such as a weaker promise.")
    timeline: tuple[Step, ...] = ()
    dry_run: bool = False
    would_invoke: tuple[str, ...] | None = Field(None, description="The command line that a dry run left unrun.")
    started_at: datetime | None = None
    finished_at: datetime
    run_url: str | None = None

    _upgrade = model_validator(mode="before")(upgraded_result)

    @property
    def verdict(self) -> Verdict | None:
        return self.verification.verdict if self.verification else None

    @property
    def left_out(self) -> str:
        """The notes about what did not come back."""
        return " ".join(note for note in self.notes if note.startswith("Withheld"))

    @classmethod
    def of(cls, job: Job, reason: FailReason | None, summary: str, **fields: Any) -> Self:
        """Return the result of a job that ends now: done when there is no reason."""
        resumable = fields.pop("resumable", None)
        result = cls(
            task_id=job.id,
            kind=job.kind.kind,
            substrate=job.substrate,
            status="failed" if reason else "done",
            reason=reason,
            summary=summary,
            **{"finished_at": now(), **fields},
        )
        is_missions_lead = job.mission and not job.child  # A run has only one.
        has_work = result.started_at and not (result.partial or job.checks_only or is_missions_lead)
        was_stopped = reason in STOPS if resumable is None else resumable
        return result.model_copy(update={"resumable": bool(has_work and was_stopped)}).with_summary(summary)

    def with_summary(self, summary: str) -> Self:
        if self.resumable:
            summary += f" `branchrun resume {self.task_id}` goes on from the work so far."
        return self.model_copy(update={"summary": summary})
