"""`Dispatcher.views`: what a person is shown of jobs, beyond their entries and results."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dispatcher.jobs import group_words
from dispatcher.jobs.find import records_of
from dispatcher.jobs.group_table import GroupTable, Row
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service

if TYPE_CHECKING:
    from dispatcher.features.take.best import Contender
    from dispatcher.features.watch import Card, Scene
    from dispatcher.reconcile.budget.allowance import Pool
    from runner.contract.result import Progress, Result, Step

__all__ = ["Card", "GroupTable", "Pool", "Row", "Scene", "Views", "group_words"]


@dataclass(frozen=True)
class Views:
    _service: Service

    def progress(self, entries: Sequence[Entry]) -> dict[str, Progress]:
        from dispatcher.jobs.follow import progress_of

        return progress_of(self._service, entries)

    def uncapped(self, entries: Sequence[Entry]) -> set[str]:
        """Return the ids of the jobs that no cap on tokens can stop."""
        return {job_id for job_id, record in records_of(self._service, entries).items() if not record.job.is_capped}

    def timeline(self, entry: Entry) -> tuple[Step, ...]:
        """Return the steps of a job that has ended, if its record is still there."""
        record = records_of(self._service, [entry]).get(entry.id)
        return record.result.timeline if record and record.result else ()

    def table(self, group: str, *, poll: bool = True) -> GroupTable:
        """Return a row for each of the group's items, those that need a person first, and the totals.

        Without `poll`, the jobs are as they were last seen. GitHub is asked about pull requests either way.
        """
        from dispatcher.jobs.group_now import table_now
        from dispatcher.reconcile.poll import poll as look

        if poll:
            look(self._service)
        return table_now(self._service, group)

    def why_held(self, entry: Entry) -> str | None:
        record = records_of(self._service, [entry]).get(entry.id)
        held = record and record.last("held")
        return held.detail if held else None

    def url(self, entry: Entry) -> str | None:
        """Return the address of the job's branch, if it has one on GitHub."""
        if not (entry.state_repo and entry.commit):
            return None
        return f"{self._service.access.server_url}/{entry.state_repo}/tree/job/{entry.id}"

    def scenes(self, ids: Sequence[str] = (), group: str | None = None) -> Iterator[Scene]:
        from dispatcher.features.watch import scenes

        return scenes(self._service, ids, group)

    @staticmethod
    def ranked(results: Sequence[Result]) -> list[Contender]:
        from dispatcher.features.take.best import rank

        return rank(results)
