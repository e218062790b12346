"""The Python API. The CLI and the MCP server are built on it.

Methods import what they need, so that asking for a status does not load what spawning takes.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from dispatcher.jobs.find import chosen, current, find, look_again
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from dispatcher.wiring import HOOKS
from runner.errors import BadInput

if TYPE_CHECKING:
    from dispatcher.features.collect.memory import Collected
    from dispatcher.features.take.apply import Applied
    from dispatcher.features.take.pull import PullRequest
    from dispatcher.jobs.spend import BudgetReport
    from dispatcher.reconcile.poll import Polled
    from dispatcher.spawn.request import CheckOptions, SpawnOptions, SpawnRequest
    from runner.contract.result import Result

STATUSES = ("queued", "running", "done", "failed")
Ids = str | Entry | Iterable[str | Entry]


def _ids(jobs: Ids) -> builtins.list[str]:
    return [job if isinstance(job, str) else job.id for job in ([jobs] if isinstance(jobs, str | Entry) else jobs)]


def _id(job: str | Entry) -> str:
    if not isinstance(job, str | Entry):
        raise BadInput(
            f"This method takes one job, as an id or an Entry, and got a {type(job).__name__}. "
            "Call it once for each job, or read several with `jobs` or `results`."
        )
    return job if isinstance(job, str) else job.id


class Dispatcher:
    """Starts and follows jobs. A job is named by its Entry, its id, or a unique prefix of that.

    `project` is the folder whose settings, kinds and git repo apply. `tell` hears notices that stop nothing. Any
    setting can be given as a keyword. Errors are BranchrunErrors, whose text says what to do next.
    """

    def __init__(
        self,
        home: str | Path | None = None,
        *,
        project: str | Path | None = None,
        tell: Callable[[str], None] | None = None,
        **settings: Any,
    ) -> None:
        self.service = Service(HOOKS, home, project, settings, tell)

    def spawn(
        self, task: str | dict[str, Any] | builtins.list[Any] | None = None, **options: Unpack[SpawnOptions]
    ) -> Entry:
        """Start a job, and return as soon as it is durable and its runner has been asked for."""
        return self.spawn_many([{"task": task, **options}], batch=False)[0]

    def spawn_many(
        self,
        requests: Iterable[SpawnRequest | Mapping[str, Any]],
        *,
        batch: bool = True,
        on_durable: Callable[[builtins.list[Entry]], None] | None = None,
    ) -> builtins.list[Entry]:
        """Check all, then start all in one push. A batch shares a group, and its jobs wait for budget and slots."""
        from dispatcher.spawn.request import as_request
        from dispatcher.spawn.submit import spawn

        return spawn(self.service, [as_request(request) for request in requests], on_durable, batch=batch)

    def retry(
        self,
        job: str | Entry,
        *,
        timeout: int | None = None,
        budget_tokens: int | None = None,
        budget_usd: float | None = None,
        model: str | None = None,
        on_durable: Callable[[builtins.list[Entry]], None] | None = None,
    ) -> builtins.list[Entry]:
        """A new job with the same input, and new jobs for the steps that failed with it."""
        from dispatcher.spawn.request import as_request
        from dispatcher.spawn.retry import retry

        changes = as_request(
            {"timeout": timeout, "budget_tokens": budget_tokens, "budget_usd": budget_usd, "model": model}
        )
        return retry(self.service, self.status(job), changes, on_durable)

    def continue_(
        self,
        job: str | Entry,
        task: str | None = None,
        *,
        on_durable: Callable[[builtins.list[Entry]], None] | None = None,
        **options: Unpack[SpawnOptions],
    ) -> Entry:
        """Start the next round of the job's thread, with its history and its code. Options default to the last's."""
        from dispatcher.spawn.rounds import continue_thread

        return continue_thread(self.service, find(self.service, _id(job)), task, options, on_durable)

    def chain(
        self,
        name: str,
        /,
        text: str | None = None,
        *,
        on_durable: Callable[[builtins.list[Entry]], None] | None = None,
        **options: Unpack[SpawnOptions],
    ) -> builtins.list[Entry]:
        """Start a job for each step of a chain. `text` is its $ORIGINAL, and the last job has its answer."""
        from dispatcher.features.chains.steps import requests_for
        from dispatcher.spawn.submit import spawn

        return spawn(self.service, requests_for(self.service, name, text, options), on_durable, batch=True)

    def ask(self, name: str, /, question: str, caller: str | None = None, **options: Unpack[SpawnOptions]) -> str:
        """The answer of a kind, or of a lasting thread, which the first question with a `kind` opens."""
        from dispatcher.features.ask import answer_of, put_question

        return answer_of(self.service, put_question(self.service, name, question, caller, options))

    def status(self, job: str | Entry) -> Entry:
        return current(self.service, _id(job))

    def list(
        self,
        *,
        status: str | Sequence[str] = (),
        kind: str | None = None,
        group: str | None = None,
        limit: int | None = None,
    ) -> builtins.list[Entry]:
        """Oldest first. With a limit, the newest of them."""
        statuses = [word.lower() for word in ([status] if isinstance(status, str) else status)]
        if unknown := set(statuses) - set(STATUSES):
            raise BadInput(f"There is no status `{unknown.pop()}`. The statuses are: {', '.join(STATUSES)}.")
        self.poll()
        return self.service.ledger.select(status=statuses, kind=kind, group=group, limit=limit)

    def wait(
        self,
        jobs: Ids = (),
        *,
        group: str | None = None,
        timeout: float | None = None,
        on_progress: Callable[[builtins.list[Entry]], None] | None = None,
    ) -> builtins.list[Entry]:
        """The jobs once all have ended, or as they are when the time is up."""
        from dispatcher.jobs.follow import wait

        return wait(self.service, chosen(self.service, _ids(jobs), group), timeout, on_progress)

    def result(self, job: str | Entry) -> Result:
        """Raises StillPending until the job has ended."""
        return self.results(_id(job))[0]

    def results(self, jobs: Ids = (), *, group: str | None = None) -> builtins.list[Result]:
        from dispatcher.jobs.follow import results_of

        return results_of(self.service, self.jobs(jobs, group=group))

    def jobs(self, jobs: Ids = (), *, group: str | None = None) -> builtins.list[Entry]:
        """Several jobs as they are now."""
        entries = chosen(self.service, _ids(jobs), group)
        if group or all(entry.is_final for entry in entries):
            return entries
        look_again(self.service, entries)
        return [find(self.service, entry.id) for entry in entries]

    def files(self, job: str | Entry) -> Path:
        """The folder that holds the job's files: its logs, `changes.patch` and `output/` once it has ended."""
        from dispatcher.jobs.follow import files_of

        return files_of(self.service, self.status(job))

    def logs(self, job: str | Entry, *, stderr: bool = False, follow: bool = False) -> Iterator[bytes]:
        from dispatcher.jobs.follow import follow_log, read_log

        entry, name = self.status(job), "stderr.log" if stderr else "stdout.log"
        return follow_log(self.service, entry, name) if follow else iter([read_log(self.service, entry, name)])

    def poll(self) -> Polled:
        """Move every open job along. Reading a job does this for that job by itself."""
        from dispatcher.reconcile.poll import poll

        return poll(self.service)

    def cancel(self, jobs: Ids = (), *, group: str | None = None, force: bool = False) -> builtins.list[Entry]:
        """Stop the jobs, keep their logs and work, and return them once they have stopped."""
        from dispatcher.jobs.steer import cancel

        return cancel(self.service, chosen(self.service, _ids(jobs), group), force=force)

    def remove(self, jobs: Ids = (), *, group: str | None = None, force: bool = False) -> builtins.list[Entry]:
        """Cancel the jobs and remove their branches and folders. Their results stay readable."""
        from dispatcher.features.upkeep.removal import remove

        entries = self.cancel(jobs, group=group, force=force)
        return remove(self.service, [*entries, *(self.service.ledger.select(group=group) if group else ())])

    def approve(self, jobs: Ids = (), *, group: str | None = None, note: str | None = None) -> builtins.list[Entry]:
        from dispatcher.jobs.steer import decide_holds

        return decide_holds(self.service, self.jobs(jobs, group=group), approve=True, note=note)

    def reject(self, jobs: Ids = (), *, group: str | None = None, note: str | None = None) -> builtins.list[Entry]:
        from dispatcher.jobs.steer import decide_holds

        return decide_holds(self.service, self.jobs(jobs, group=group), approve=False, note=note)

    def diff(self, job: str | Entry) -> bytes:
        """The job's changes as a patch."""
        from dispatcher.jobs.code.patches import Patches

        patches = Patches(self.service, self.status(job))
        changes = patches.changes(partial=True)
        patches.tell_if_partial()
        return changes

    def verify(
        self,
        job: str | Entry,
        *,
        on_durable: Callable[[builtins.list[Entry]], None] | None = None,
        **options: Unpack[CheckOptions],
    ) -> Entry:
        """Start a job that checks this one's patch again, with no agent. Options default to the job's own."""
        from dispatcher.spawn.recheck import recheck

        return recheck(self.service, self.status(job), options, on_durable)

    def apply(self, jobs: Ids = (), *, group: str | None = None, force: bool = False, partial: bool = False) -> Applied:
        """Merge the jobs' changes into the project's files. On a conflict nothing changes.

        `force` allows the loss of work that git has no copy of, and `partial` a patch that is not whole.
        """
        from dispatcher.features.take.apply import apply

        return apply(self.service, _ids(jobs), group, force=force, partial=partial)

    def pr(
        self, job: str | Entry, *, base: str | None = None, ready: bool = False, partial: bool = False
    ) -> PullRequest:
        """Open a pull request with the job's changes, as a draft unless it is `ready`."""
        from dispatcher.features.take.pull import open_pull_request

        return open_pull_request(self.service, _id(job), base, draft=not ready, partial=partial)

    def collect(self, *, today: bool = False, group: str | None = None) -> Collected:
        """Note each finished job once in the memory files, and keep the checklist of the others."""
        from dispatcher.features.collect.memory import collect

        if group:
            self.jobs(group=group)  # Refuses a group that does not exist.
        return collect(self.service, today=today, group=group)

    def budget(self, *, days: int = 1) -> BudgetReport:
        """What is left of today's limits, and the spend by day and kind."""
        from dispatcher.jobs.spend import report

        return report(self.service, days)
