"""A thread's pull request: what a job plans for it, and `pull.json`, which says what became of that."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from runner.contract.base import Model
from runner.contract.holds import HoldSettings

DEFAULT_SECRET = "REPO_TOKEN"
PullState = Literal["open", "closed", "merged"]


class Subject(Model):
    """An issue or a pull request."""

    repo: str = Field(description="OWNER/NAME.")
    number: int
    is_pull: bool = False

    def __str__(self) -> str:
        return f"{self.repo}#{self.number}"


class PullPlan(Model):
    """What is to become of a job's changes. Each round hands it on to the next."""

    asked: bool = Field(False, description="It comes from --pr, and not only from a `pr` for an earlier round.")
    title: str | None = Field(None, description="The user's, in place of the agent's.")
    branch: str | None = None
    base: str | None = Field(None, description="The branch that it targets.")
    labels: tuple[str, ...] = ()
    closes: tuple[str, ...] | None = Field(None, description="#N or OWNER/NAME#N. By default the job's `subject`.")
    allow_workflows: bool = False
    follow_up: int = Field(0, description="How many more rounds a poll may start by itself.")
    holds: HoldSettings | None = Field(None, description="The spawning home's settings, for those rounds.")
    repo: str | None = Field(None, description="OWNER/NAME, once it is open.")
    number: int | None = None
    url: str | None = None
    head: str | None = Field(None, description="The commit of the pull request that this round started from.")
    merges: str | None = Field(None, description="The commit of the base branch that this round brings into it.")
    answered: tuple[str, ...] = Field((), description="The comments, reviews and checks that rounds have been given.")
    automatic: bool = Field(False, description="A poll has started this round.")


class Comment(Model):
    """A job's one comment on GitHub. It is recorded before it is sent."""

    mark: str = Field(description="Random, and hidden in the comment, so that a lost reply never makes two.")
    at: datetime
    posted: bool = False
    error: str | None = None


class Delivery(Model):
    """`pull.json`."""

    at: datetime
    pull: PullPlan | None = Field(None, description="The plan, with the pull request's number, address and branches.")
    state: PullState | None = Field(None, description="As last seen.")
    commit: str | None = Field(None, description="The pull request's head, once it had the job's changes.")
    comment: Comment | None = None
    error: str | None = Field(None, description="What could not be done, and what to do about it.")
    changes_workflows: bool = Field(False, description="That is why it was not pushed.")
    settled: bool = Field(False, description="Whether polls have nothing left to try.")

    @property
    def problem(self) -> str | None:
        return self.error or (self.comment.error if self.comment else None)
