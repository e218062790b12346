"""What the door takes: a description of the job, the rules in force, and the earlier jobs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import Field

from runner.admit.handover import EarlierJob
from runner.contract.base import Model
from runner.contract.events import Event
from runner.contract.files import TASK_TEXT
from runner.contract.holds import HoldSettings
from runner.contract.job import Job, JobBasics
from runner.contract.kind import Kind
from runner.contract.lead import LeadConfig
from runner.contract.mission_run import Run
from runner.contract.record import Record


class Caps(Model):
    """The limits that are asked for. Those that are None come from the kind, or from a lead or a mission."""

    timeout: int | None = None
    budget_tokens: int | None = None
    budget_usd: float | None = None
    daily_tokens: int | None = None
    daily_usd: float | None = None
    fix_rounds: int = 0
    max_depth: int = 0
    max_parallel: int | None = None
    pack: int = 1
    # These two are the group's, and its account keeps them.
    group_budget_usd: float | None = None
    group_budget_tokens: int | None = None


class Description(JobBasics):
    """All that a way to start a job decides."""

    task: str
    task_file: str = Field(TASK_TEXT, description="The task's name on the branch.")
    words: str | None = Field(
        None, description="What its author wrote, when the task also holds history or a preamble."
    )
    excerpt: str | None = Field(
        None, description="What pages show. By default the start of those words, or of the task."
    )
    input_at: tuple[int, ...] = Field((), description="Where in the task a $INPUT waits for the earlier answers.")
    notes: str = Field("", description="Follows the task's template in the prompt.")
    caps: Caps = Field(default_factory=Caps)
    files: dict[str, bytes] = Field({}, description="Code, attachments and other input for the branch.")
    lead_config: LeadConfig | None = None
    routed: bool = Field(False, description="Whether keywords chose its kind.")
    repo_option: Literal["own", "shared"] | None = Field(None, description="Whether it, or its chain, had a --repo.")
    hold: bool = False
    holds: HoldSettings | None = Field(None, description="Those of the home that has asked a poll to start it.")
    moved: bool = Field(False, description="Its `files` hold the changes that it `continues`, moved onto its code.")
    cancel: Event | None = Field(None, description="For a job that only goes on record, and never starts.")


@dataclass(frozen=True)
class Purse:
    """What a lead or a mission has left to give."""

    tokens: int
    usd: float | None


@dataclass(frozen=True)
class LeadRules:
    """The running lead that spawns the job."""

    job: Job
    seconds_left: int


@dataclass(frozen=True)
class MissionRules:
    """The mission's run that the job joins, as it stands."""

    run: Run
    children: Mapping[str, bool]  # Whether each has a round that is open.
    lead: str | None  # The id of its lead, while that job is open.
    rounds: Mapping[str, int] = field(default_factory=dict)  # The number of each child's latest round.
    breach: str | None = None  # What the owner is asked once a hard limit is reached.
    questioned: frozenset[str] = frozenset()  # The children about which a question to the owner is open.
    paused: frozenset[str] = frozenset()  # Those whose last round was stopped, and not by the lead.


@dataclass(frozen=True)
class Machine:
    """The one that would run a local job."""

    tools: Path | None = None  # Where agents are installed, if that is known.
    way_to_gha: Callable[[], str] = lambda: ""  # Only asked for a job that has no key.


@dataclass(frozen=True)
class Rules:
    holds: HoldSettings
    environ: Mapping[str, str] = field(repr=False)  # Has the values of the secrets.
    more_secrets: frozenset[str] = field(default=frozenset(), repr=False)  # Values that no variable holds.
    public: frozenset[str] = field(default=frozenset(), repr=False)  # Values that the job's base commit holds anyway.
    also_pushed: Mapping[str, bytes] = field(default_factory=dict)  # Files that go to another branch with the job.
    sandbox_problem: Callable[[], str | None] = lambda: None  # Only asked for a job that needs a sandbox here.
    machine: Machine | None = None  # None for a job that is not to be started.
    has_login: Callable[[Kind], bool] = lambda kind: False
    unconfined: bool = False  # The user's setting.
    for_agent: bool = False  # A parent agent asks for the job over MCP.
    approvers: Sequence[str] = ()
    purse: Purse | None = None
    lead: LeadRules | None = None
    mission: MissionRules | None = None


@dataclass(frozen=True)
class Earlier:
    after: Sequence[EarlierJob] = ()
    continued: EarlierJob | None = None  # Whose changes the job starts from.
    round_before: Record | None = None  # Whose words the job reads in its thread's history.
    repeated: Record | None = None  # What a retry or a heartbeat's round is a copy of.
    # For code whose base commit is out of sight: the secrets that its patches have already been searched for.
    searched: frozenset[str] = frozenset()

    @property
    def records(self) -> list[Record]:
        handing_on = [job.record for job in (*self.after, self.continued) if job]
        return [record for record in (*handing_on, self.round_before, self.repeated) if record]
