"""The `Dispatcher`'s methods that read jobs, and how a caller names one."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from dispatcher.jobs.find import chosen, current, current_alone, learn_history, listed, look_again
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.contract.amounts import time_to_wait
from runner.errors import BadInput

if TYPE_CHECKING:
    from datetime import datetime

    from dispatcher.features.collect.memory import Collected
    from dispatcher.jobs.spend import BudgetReport
    from dispatcher.jobs.waiter import Waiter
    from dispatcher.reconcile.poll import Polled
    from runner.contract.result import Result


STATUSES = ("queued", "running", "done", "failed")
Ids = str | Entry | Iterable[str | Entry]


def ids_of(jobs: Ids) -> builtins.list[str]:
    is_several = isinstance(jobs, Iterable) and not isinstance(jobs, str | Entry)
    named: builtins.list[object] = [*jobs] if is_several else [jobs]
    if unfit := [job for job in named if not isinstance(job, str | Entry)]:
        raise BadInput(f"A job is named by its id or its Entry, not by a {type(unfit[0]).__name__}.")
    return [job.id if isinstance(job, Entry) else str(job) for job in named]


def id_of(job: str | Entry) -> str:
    if not isinstance(job, str | Entry):
        raise BadInput(
            f"This method takes one job, as an id or an Entry, and got a {type(job).__name__}. "
            "Call it once for each job, or read several with `jobs` or `results`."
        )
    return job if isinstance(job, str) else job.id


class Following:
    service: Service

    def find(self, jobs: Ids = (), *, group: str | None = None) -> builtins.list[Entry]:
        """Return these jobs as last seen, and the group's as they are now."""
        return chosen(self.service, ids_of(jobs), group)

    def status(self, job: str | Entry) -> Entry:
        return current_alone(self.service, id_of(job))

    def _with_relatives(self, job: str | Entry) -> Entry:
        """Return the job's status, once the ledger also has the jobs before and after it."""
        entry = current(self.service, id_of(job))
        learn_history(self.service, [entry])
        return entry

    def list(
        self,
        *,
        status: str | Sequence[str] = (),
        kind: str | None = None,
        group: str | None = None,
        limit: int | None = None,
    ) -> builtins.list[Entry]:
        """Return jobs oldest first. With a limit, the newest of them."""
        statuses = [word.lower() for word in ([status] if isinstance(status, str) else status)]
        if unknown := set(statuses) - set(STATUSES):
            raise BadInput(f"There is no status `{unknown.pop()}`. The statuses are: {', '.join(STATUSES)}.")
        from dispatcher.reconcile.poll import poll

        poll(self.service)
        return listed(self.service, status=statuses, kind=kind, group=group, limit=limit)

    def wait(
        self,
        jobs: Ids = (),
        *,
        group: str | None = None,
        timeout: float | str | None = None,
        on_progress: Callable[[builtins.list[Entry]], None] | None = None,
    ) -> builtins.list[Entry]:
        """Return the jobs once all have ended, or as they are when the time is up."""
        from dispatcher.jobs.follow import wait

        return wait(self.service, chosen(self.service, ids_of(jobs), group), time_to_wait(timeout), on_progress)

    async def wait_async(
        self, jobs: Ids = (), *, group: str | None = None, timeout: float | str | None = None
    ) -> builtins.list[Entry]:
        """Do what `wait` does, without blocking the event loop. Cancelling it ends the wait, and not the jobs."""
        import asyncio

        return await asyncio.wrap_future(self._waiter.add(ids_of(jobs), group, time_to_wait(timeout)))

    @cached_property
    def _waiter(self) -> Waiter:
        from dispatcher.jobs.waiter import Waiter

        return Waiter(self.service)

    def result(self, job: str | Entry) -> Result:
        """Return the job's result, or raise StillPending until it has ended."""
        return self.results(id_of(job))[0]

    def results(self, jobs: Ids = (), *, group: str | None = None) -> builtins.list[Result]:
        from dispatcher.jobs.follow import results_of

        return results_of(self.service, self.jobs(jobs, group=group))

    def jobs(self, jobs: Ids = (), *, group: str | None = None) -> builtins.list[Entry]:
        """Return several jobs as they are now."""
        entries = chosen(self.service, ids_of(jobs), group)
        if group or all(entry.is_settled for entry in entries):
            return entries
        look_again(self.service, entries)
        return self.find(entries)

    def save(self, jobs: Ids, folder: str | Path) -> builtins.list[Path]:
        """Save each job's answer, result, patch and output files in a folder named by its id."""
        from dispatcher.jobs.follow import results_of, save_results

        entries = self.jobs(jobs)
        return save_results(self.service, entries, results_of(self.service, entries), Path(folder))

    def files(self, job: str | Entry) -> Path:
        """Return the folder that holds the job's files: its logs, `changes.patch` and `output/` once it has ended."""
        from dispatcher.jobs.follow import files_of

        return files_of(self.service, self.status(job))

    def logs(
        self, job: str | Entry, *, stderr: bool = False, transcript: bool = False, follow: bool = False
    ) -> Iterator[bytes]:
        """Yield what the job printed, or with `transcript` what its agent said and did, where it has an agent."""
        from dispatcher.jobs.follow import follow_log, log_name, read_log

        entry = self.status(job)
        name = log_name(self.service, entry, stderr=stderr, transcript=transcript)
        return follow_log(self.service, entry, name) if follow else iter([read_log(self.service, entry, name)])

    def poll(self) -> Polled:
        """Move every open job along, and start what reviews, failed checks and labels ask for."""
        from dispatcher.reconcile.poll import poll

        return poll(self.service, listen=True)

    def collect(self, *, today: bool = False, group: str | None = None) -> Collected:
        """Note each finished job once in the memory files, and keep the checklist of the others."""
        from dispatcher.features.collect.memory import collect

        if group:
            self.jobs(group=group)  # Refuses a group that does not exist.
        return collect(self.service, today=today, group=group)

    def write_down(self, since: datetime) -> Collected:
        """Do what `collect` does for the jobs that ended on that day or later, as they were last seen."""
        from dispatcher.features.collect.memory import write_down

        return write_down(self.service, since=since)

    def budget(self, *, days: int = 1) -> BudgetReport:
        """Return what is left of today's limits, and the spend by day and kind."""
        from dispatcher.config.settings import why_left_out
        from dispatcher.jobs.spend import report

        if problem := why_left_out(self.service.project):
            self.service.tell(f"These limits are without the project's own. {problem}")
        return report(self.service, days)
