"""The `announced` branch of a state repo: which issue asks about which jobs, and what has been notified.

It moves by lease, so of all the homes that see a piece of news only one announces it.
"""

from collections.abc import Callable
from datetime import datetime

from pydantic import Field, ValidationError

from dispatcher.config.disk import locked
from dispatcher.state.editing import edit_branch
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
    notified: dict[str, datetime] = Field(
        {},
        description="The time of what was told, by `held/<id>`, `failed/<id>`, `failing/<group>` or `ended/<group>`.",
    )


class AnnouncedBranch:
    def __init__(self, substrate: Substrate) -> None:
        self.substrate = substrate
        self._branches = substrate.store.branches

    def refresh(self) -> None:
        with locked(self.substrate.lock):
            self._branches.refresh(BRANCH)

    def read(self) -> Announced:
        """Return the state as it was last fetched."""
        return self._read(self._branches.tips(BRANCH).get(BRANCH))

    def edit(self, message: str, change: Callable[[Announced], object]) -> Announced:
        """Commit what `change` does to the dictionaries, and return the state that it was applied to."""
        before = Announced()

        def changed(tip: str | None) -> Update | None:
            nonlocal before
            before = self._read(tip)
            after = before.model_copy(deep=True)
            change(after)
            if after == before:
                return None
            # Every workflow run fetches the branch into a new clone.
            return Update(BRANCH, tip, message, {FILE: after.to_bytes()}, keep_history=False)

        edit_branch(self.substrate, BRANCH, changed, is_fetched=True)
        return before

    def _read(self, tip: str | None) -> Announced:
        if not tip:
            return Announced()
        try:
            return Announced.model_validate_json(self._branches.read([tip], [FILE])[0].get(FILE, b""))
        except ValidationError as error:
            where = self.substrate.state_repo or self._branches.git_dir
            raise BranchrunError(f"Branch {BRANCH} of {where} is damaged. Mend its {FILE}, or delete it.") from error
