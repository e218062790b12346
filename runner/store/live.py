"""The `live/` branches of a state repo on GitHub. They list the jobs that a poll must read, so it can skip the rest.

A push that adds a job, or changes one that was at rest, adds a branch with a new name. So writers never meet.
Publishing the ledger folds all of them into one, without the jobs that have come to rest.
"""

import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from pydantic import Field, ValidationError

from runner.contract.base import Model
from runner.store.branches import Branches, Update

BRANCHES = "live/"
FOLDED = f"{BRANCHES}all"
FILE = "live.json"


class Listing(Model):
    jobs: dict[str, str] = Field({}, description="Each job, with the state in which the ledger has published it.")
    groups: tuple[str, ...] = ()
    swept_at: datetime | None = Field(None, description="When the poll workflow last read every branch.")
    asks_for_sweep: bool = Field(False, description="Jobs have changed that it does not list.")


def addition(ids: Iterable[str] = (), groups: Iterable[str] = (), *, asks_for_sweep: bool = False) -> Update:
    listing = Listing(jobs=dict.fromkeys(sorted(ids), ""), groups=tuple(sorted(groups)), asks_for_sweep=asks_for_sweep)
    return Update(BRANCHES + secrets.token_hex(6), None, "List jobs for the polls", {FILE: listing.to_bytes()})


@dataclass(frozen=True)
class Live:
    """All the branches, as last fetched."""

    tips: Mapping[str, str]
    folded: Listing | None  # Without it, the others leave out jobs.
    additions: tuple[Listing, ...]

    @classmethod
    def read(cls, branches: Branches) -> Self:
        tips = branches.tips(BRANCHES)
        try:
            found = [
                Listing.model_validate_json(files.get(FILE, b"")) for files in branches.read([*tips.values()], [FILE])
            ]
        except ValidationError:  # It is only an index, which the next sweep writes anew.
            return cls(tips, None, ())
        listings = dict(zip(tips, found, strict=True))
        return cls(tips, listings.pop(FOLDED, None), tuple(listings.values()))

    @property
    def added(self) -> set[str]:
        return {job_id for listing in self.additions for job_id in listing.jobs}

    @property
    def jobs(self) -> dict[str, str]:
        return dict.fromkeys(self.added, "") | (self.folded.jobs if self.folded else {})

    @property
    def groups(self) -> set[str]:
        return {group for listing in filter(None, (self.folded, *self.additions)) for group in listing.groups}

    @property
    def swept_at(self) -> datetime | None:
        is_wanted = any(listing.asks_for_sweep for listing in self.additions)
        return self.folded.swept_at if self.folded and not is_wanted else None

    def replaced_by(self, listing: Listing) -> list[Update]:
        updates = [Update(name, tip, delete=True) for name, tip in self.tips.items() if name != FOLDED]
        if updates or listing != self.folded:
            message, files = f"List {len(listing.jobs)} jobs for the polls", {FILE: listing.to_bytes()}
            updates.append(Update(FOLDED, self.tips.get(FOLDED), message, files, keep_history=False))
        return updates
