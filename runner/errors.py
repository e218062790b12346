"""The errors that users see. Each says what happened and what to do next, and carries its exit code."""

from collections.abc import Sequence
from typing import Any


class BranchrunError(Exception):
    """Anything that stops a command."""

    exit_code = 1


class BadInput(BranchrunError):
    """An argument or a file cannot be used. Nothing was started."""

    exit_code = 2


class RecursionRefused(BranchrunError):
    """A job tried to start jobs without being a lead."""

    exit_code = 3


class CredentialsError(BranchrunError):
    """The GitHub token is missing, has expired or lacks a permission."""

    exit_code = 4


class StillPending(BranchrunError):
    """The job has not ended yet."""

    exit_code = 8


class Unconfirmed(StillPending):
    """These jobs are taken on, though something failed. The next poll starts them, so do not spawn them again."""

    def __init__(self, message: str, entries: Sequence[Any]) -> None:
        super().__init__(message)
        self.entries = list(entries)  # Their ledger lines.
        self.ids: list[str] = [entry.id for entry in entries]


class OverBudget(BranchrunError):
    """Today's budget cannot cover the job's cap."""

    exit_code = 77


class Unreachable(BranchrunError):
    """GitHub gave no usable answer, so the request may or may not have taken effect."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after  # Seconds, when the server said how long to stay away.


class PushInDoubt(Unreachable):
    """A push was sent, and nothing has shown whether it arrived."""


class Declined(Unreachable):
    """GitHub turned a push down, and named no rule that it breaks. Such refusals pass."""


class PushRefused(BranchrunError):
    """A rule of the repo, such as push protection, objects to what is in a push."""


class NewerFormat(BranchrunError):
    """A record was written by a later version of branchrun."""


class Damaged(BranchrunError):
    """A mission run's `mission.json` cannot be read, so its limits are unknown and nothing may start."""
