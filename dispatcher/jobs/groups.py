"""A group's items: each is one task, with its retries, its later rounds and the checks of its patch."""

from collections.abc import Sequence
from dataclasses import dataclass

from dispatcher.state.ledger.entry import Entry


@dataclass(frozen=True)
class Item:
    jobs: Sequence[Entry]  # Oldest first.

    @property
    def latest(self) -> Entry:
        """The job that stands for the item: the last try of its last round."""
        working = [job for job in self.jobs if not job.checks] or self.jobs
        return max(reversed(working), key=lambda job: job.round)

    @property
    def check(self) -> Entry | None:
        """The last job that has checked the patch of `latest` again."""
        return next((job for job in reversed(self.jobs) if job.checks == self.latest.id), None)


def items_of(entries: Sequence[Entry]) -> list[Item]:
    """Sort a group's jobs, given oldest first. A lead's children are part of its work, and are left out."""
    items: list[list[Entry]] = []
    item_of: dict[str, list[Entry]] = {}
    for entry in entries:
        if entry.lead:
            continue
        links = (entry.retry_of, entry.checks, entry.thread)
        item = next((item_of[link] for link in links if link in item_of), None)
        if item is None:
            items.append(item := [])
        item.append(entry)
        item_of |= dict.fromkeys(filter(None, (entry.id, entry.thread)), item)
    return [Item(jobs) for jobs in items]
