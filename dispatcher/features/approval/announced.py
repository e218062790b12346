"""The `announced` branch of a state repo: which issue asks about which jobs, and what has been notified.

It moves by lease, so of all the homes that see a piece of news only one announces it.
"""

from collections.abc import Callable
from datetime import datetime

from pydantic import Field, ValidationError

from dispatcher.config.disk import locked
from dispatcher.state.editing import until_no_conflict
from dispatcher.state.substrates.base import Substrate
from runner.contract.base import Model
from runner.errors import BranchrunError
from runner.store.branches import Update

BRANCH = "announced"
FILE = "announced.json"


class Ask(Model):
    """One open issue. It is recorded before the issue is made."""

    jobs: tuple[str, ...] = Field(description="All that a comment on the issue decides.")
    at: datetime
    issue: int | None = None


class Announced(Model):
    asks: dict[str, Ask] = Field({}, description="By the hash of a random mark, which only the issue reveals.")
    notified: dict[str, datetime] = Field({}, description="By `held/<id>` or `failed/<id>`.")


class AnnouncedBranch:
    def __init__(self, substrate: Substrate) -> None:
        self.substrate = substrate
        self._branches = substrate.store.branches

    def refresh(self) -> None:
        with locked(self.substrate.lock):
            self._branches.refresh(BRANCH)

    def read(self) -> Announced:
        """As last fetched."""
        return self._read()[1]

    def edit(self, message: str, change: Callable[[Announced], object]) -> Announced:
        """Commit what `change` does to the dictionaries. Returns the state that it was applied to."""
        for attempt in until_no_conflict():
            with attempt, locked(self.substrate.lock):
                if attempt.retry_state.attempt_number > 1:
                    self._branches.refresh(BRANCH)
                tip, before = self._read()
                after = before.model_copy(deep=True)
                change(after)
                if after != before:
                    self._branches.write([Update(BRANCH, tip, message, {FILE: after.to_bytes()})])
        return before

    def _read(self) -> tuple[str | None, Announced]:
        if not (tip := self._branches.tips(BRANCH).get(BRANCH)):
            return None, Announced()
        try:
            return tip, Announced.model_validate_json(self._branches.read([tip], [FILE])[0].get(FILE, b""))
        except ValidationError as error:
            where = self.substrate.state_repo or self._branches.git_dir
            raise BranchrunError(f"Branch {BRANCH} of {where} is damaged. Revert its last commit.") from error
