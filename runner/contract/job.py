"""`job.json`: everything that is decided at spawn. It never changes afterwards."""

import re
import secrets
from datetime import datetime
from typing import Literal

from pydantic import Field

from runner.contract.base import FORMAT, Model, OutsideText, Substrate, ThreadType, Unconfined
from runner.contract.environment import AUTO, Environment
from runner.contract.kind import Kind
from runner.contract.policy import Policy
from runner.contract.pull import PullPlan, Subject
from runner.contract.upgrade import TRANSCRIPTS

# The first version whose runner understands every field below. Raise it with any field that a runner must obey.
MIN_RUNNER = "0.10.0"
EXCERPT_LENGTH = 2000
QUEUE_GROUP = "queue"
# A hosted job may last six hours, of which the runner keeps a little for itself.
LONGEST_TIMEOUT = {"gha": 350 * 60, "local": 30 * 24 * 3600}


def new_id() -> str:
    return secrets.token_hex(6)


def is_safe_id(text: str) -> bool:
    """Return whether it can be a branch name, a folder name and a shell word."""
    return bool(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", text)) and not re.search(r"\.\.|\.(lock)?$", text)


class Limits(Model):
    timeout: int = Field(description="Seconds from the claim to the end. Time in a queue does not count.")
    budget_tokens: int
    budget_usd: float | None = None
    daily_tokens: int | None = Field(None, description="The spawning home's own limit, for pollers that have none.")
    daily_usd: float | None = Field(None, description="The same in dollars.")
    fix_rounds: int = Field(0, description="How often a failed verification goes back to the agent.")
    max_depth: int = Field(0, description="How many levels of children this job may spawn.")
    max_parallel: int | None = Field(None, description="How many jobs of its group may be under way at once.")
    pack: int = Field(1, description="How many jobs of its group share one workflow run.")


class Repo(Model):
    """The code a job works on: `base`, with the branch's `input.patch` on top."""

    name: str | None = Field(None, description="OWNER/NAME, when the repo is on GitHub.")
    server: str | None = Field(None, description="The address of the GitHub that has it.")
    path: str | None = Field(None, description="A clone on the dispatcher's machine. Local jobs read from it.")
    base: str | None = Field(None, description="A commit. Without one, `input.patch` holds every file.")
    branch: str | None = Field(None, description="The branch that a pull request should target.")
    follows: str | None = Field(
        None, description="That branch's full name in the clone, such as refs/remotes/origin/x."
    )
    secret: str | None = Field(None, description="The secret that can read a private repo.")
    folder: str = Field("", description="Where in the repo the job starts, with its set-up and its check.")
    head: str | None = Field(None, description="The user's own commit, where `input.patch` stands in for it.")
    tags: dict[str, str] = Field({}, description="The tag that describes the user's commit, in case GitHub lacks it.")
    trusted: dict[str, str] = Field({}, description="The agent CLIs' settings in it that the user trusts, with hashes.")
    ignored: tuple[str, ...] = Field((), description="The user's global ignore rules, and `.git/info/exclude`.")
    pull: int | None = Field(None, description="The pull request whose head `base` is, if --repo named one.")
    against: str | None = Field(None, description="The commit that this pull request's diff starts from.")
    from_fork: bool = False
    environment: Environment | None = Field(None, description="Its `.branchrun/config.yaml`, and what is inferred.")


class _Versioned(Model):
    format: int = FORMAT
    min_runner: str = MIN_RUNNER


class JobBasics(Model):
    """The fields that whoever starts a job fills in. The door settles the others."""

    id: str
    created: datetime
    kind: Kind = Field(description="With the spawn's own model, binary, setup and verify filled in.")
    policy: Policy = Field(description="With the hosts of --allow added.")
    substrate: Substrate
    unconfined: Unconfined | None = Field(
        None, description="Why it may run where there is no sandbox: the user has `chosen` so, or it is their own."
    )
    variables: dict[str, str] = Field(
        {}, description="For a local job: a salted hash of each variable that it needs. Empty if that was not set."
    )
    dry_run: bool = False
    models: dict[str, str] = Field({}, description="The model for each provider, unless the kind names one.")
    repo: Repo | None = None
    project: str | None = Field(None, description="HOST/OWNER/NAME or a folder. Recall and the MCP server keep to it.")
    group: str | None = None
    name: str | None = Field(None, description="What its group calls it: a step, a child, a team member.")
    after: tuple[str, ...] = Field((), description="Jobs that must be done first. Their answers and changes pass on.")
    after_elsewhere: tuple[str, ...] = Field((), description="Those of them that live in another state repo.")
    thread: str | None = None
    thread_type: ThreadType | None = Field(None, description="What keeps the thread, unless it is a plain one.")
    round: int = 1
    continues: str | None = Field(None, description="The job whose changes it starts from.")
    checks_only: bool = Field(False, description="No agent runs: the patch of the job that it `continues` is checked.")
    directive: str | None = Field(None, description="Which directive of a context file it runs.")
    queued: bool = Field(False, description="It came by `queue add`, so the queue's gate applies.")
    reversible: bool = Field(False, description="It was queued with --reversible.")
    every: int | None = Field(None, description="For a heartbeat: the seconds from one round to the next.")
    outside_text: OutsideText | None = Field(
        None,
        description="A stranger's words reach it: in its task, through an `earlier` job, as a fork's code or a log.",
    )
    vouched: str | None = Field(None, description="Who or what has approved that text beforehand.")
    subject: Subject | None = Field(None, description="The issue or pull request that its thread is about.")
    post: Literal["answer", "outcome"] | None = Field(
        None, description="What goes there as a comment: its answer, or its outcome unless that is a pull request."
    )
    pull: PullPlan | None = None
    write_secret: str | None = Field(None, description="The secret that delivers its pull request and its comment.")
    conflicts: tuple[str, ...] = Field((), description="The files that start with a conflict for the agent to resolve.")
    retry_of: str | None = None
    resumes: bool = Field(False, description="It finishes the task of the job that it `continues`.")
    lead: str | None = Field(None, description="The job that spawned this one, and whose budget it draws on.")
    child: str | None = Field(None, description="Which child of its mission it is a round of, such as child-01.")

    @property
    def builds_on(self) -> list[str]:
        """The jobs whose patches it starts from. That of a job which it resumes holds all the others."""
        ids = (self.continues, *(() if self.resumes else self.after))
        return list(dict.fromkeys(filter(None, ids)))

    @property
    def setup(self) -> str | None:
        """The command that sets its trees up."""
        if self.kind.setup != AUTO:
            return self.kind.setup or None
        return self.repo.environment.inferred_setup if self.repo and self.repo.environment else None

    @property
    def shown_setup(self) -> str | None:
        found = self.repo.environment if self.repo and self.kind.setup == AUTO else None
        return (found and found.inferred_gist) or self.setup

    @property
    def suggested_check(self) -> str | None:
        """What might check an agent's patch, where nobody has said what does."""
        if self.kind.verify is None and self.kind.uses_model and self.repo and self.repo.environment:
            return self.repo.environment.suggested_check
        return None

    @property
    def needs_sandbox(self) -> bool:
        if self.substrate == "gha" or self.kind.sandbox == "required":
            return True
        return not (self.unconfined or self.kind.shuns_box)


class Job(JobBasics, _Versioned):
    mission: str | None = Field(None, description="The run whose rules it is under. With no `child`, it is the lead.")
    excerpt: str = Field("", description="The start of the task, for pages and lists.")
    fingerprint: str = Field("", description="A hash of the task, the uncommitted work and the other input files.")
    limits: Limits
    kept_from_code: bool = Field(False, description="It has the open network, so `repo` only passes by it.")
    input_at: tuple[int, ...] = Field((), description="Where in the prompt a $INPUT waits for the earlier answers.")

    @property
    def is_capped(self) -> bool:
        """Whether the gateway counts what it, or its children, spend. Any other program has its own way to a model."""
        return bool(self.kind.adapter or self.kind.providers or self.limits.max_depth)

    @property
    def has_transcript(self) -> bool:
        return bool(self.kind.adapter) and self.format >= TRANSCRIPTS

    @property
    def title(self) -> str:
        """The start of the task on one short line."""
        line = " ".join(self.excerpt.split())
        return line if len(line) <= 72 else line[:71] + "…"
