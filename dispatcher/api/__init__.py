"""The Python API. The CLI and the MCP server use nothing else.

Methods import what they need, so that asking for a status does not load what spawning takes.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from dispatcher.jobs.find import chosen, current, find, listed, look_again
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from dispatcher.wiring import HOOKS
from runner.errors import BadInput

if TYPE_CHECKING:
    from datetime import datetime

    from dispatcher.api.brain import Brain
    from dispatcher.api.contexts import Contexts
    from dispatcher.api.kinds import Kinds
    from dispatcher.api.missions import Missions
    from dispatcher.api.queue import Queue
    from dispatcher.api.teams import Teams
    from dispatcher.api.upkeep import Upkeep
    from dispatcher.api.views import Views
    from dispatcher.config.settings import Settings
    from dispatcher.features.chains.files import Chain
    from dispatcher.features.collect.memory import Collected
    from dispatcher.features.intake.connections import Connected
    from dispatcher.features.pulls.deliver import PullRequest
    from dispatcher.features.take.apply import Applied
    from dispatcher.jobs.spend import BudgetReport
    from dispatcher.reconcile.poll import Polled
    from dispatcher.spawn.request import SpawnOptions, SpawnRequest
    from dispatcher.spawn.submit import OnDurable
    from runner.contract.result import Result

STATUSES = ("queued", "running", "done", "failed")
Ids = str | Entry | Iterable[str | Entry]


def _ids(jobs: Ids) -> builtins.list[str]:
    is_several = isinstance(jobs, Iterable) and not isinstance(jobs, str | Entry)
    named: builtins.list[object] = [*jobs] if is_several else [jobs]
    if unfit := [job for job in named if not isinstance(job, str | Entry)]:
        raise BadInput(f"A job is named by its id or its Entry, not by a {type(unfit[0]).__name__}.")
    return [job.id if isinstance(job, Entry) else str(job) for job in named]


def _id(job: str | Entry) -> str:
    if not isinstance(job, str | Entry):
        raise BadInput(
            f"This method takes one job, as an id or an Entry, and got a {type(job).__name__}. "
            "Call it once for each job, or read several with `jobs` or `results`."
        )
    return job if isinstance(job, str) else job.id


def _given(command: str, options: Mapping[str, Any]) -> dict[str, Any]:
    from dispatcher.spawn.request import given_to

    return given_to(command, options, "kind", "task_file", "name")


class Dispatcher:
    """Starts and follows jobs. A job is named by its Entry, its id, or a unique prefix of that.

    `project` is the folder whose settings, kinds and git repo apply. `tell` hears notices that stop nothing. Any
    setting can be given as a keyword. Errors are BranchrunErrors, whose text says what to do next.
    With `for_agent`, the caller is a model, and sees only the jobs of that project.
    """

    def __init__(
        self,
        home: str | Path | None = None,
        *,
        project: str | Path | None = None,
        tell: Callable[[str], None] | None = None,
        for_agent: bool = False,
        **settings: Any,
    ) -> None:
        def tell_agent(notice: str) -> None:
            from dispatcher.api.for_agent import is_about_other_projects

            if tell and not is_about_other_projects(self.service, notice):
                tell(notice)

        self.service = Service(HOOKS, home, project, settings, tell_agent if for_agent else tell, for_agent=for_agent)

    @property
    def missions(self) -> Missions:
        from dispatcher.api.missions import Missions

        return Missions(self.service)

    @property
    def teams(self) -> Teams:
        from dispatcher.api.teams import Teams

        return Teams(self.service)

    @property
    def queue(self) -> Queue:
        from dispatcher.api.queue import Queue

        return Queue(self.service)

    @property
    def kinds(self) -> Kinds:
        from dispatcher.api.kinds import Kinds

        return Kinds(self.service)

    @property
    def contexts(self) -> Contexts:
        from dispatcher.api.contexts import Contexts

        return Contexts(self.service)

    @property
    def brain(self) -> Brain:
        from dispatcher.api.brain import Brain

        return Brain(self.service)

    @property
    def upkeep(self) -> Upkeep:
        from dispatcher.api.upkeep import Upkeep

        return Upkeep(self.service)

    @property
    def views(self) -> Views:
        from dispatcher.api.views import Views

        return Views(self.service)

    @property
    def settings(self) -> Settings:
        return self.service.settings

    def refuse_inside_job(self) -> None:
        """Raise RecursionRefused in a job, as every method does that starts or steers one."""
        self.service.refuse_inside_job()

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
        on_durable: OnDurable | None = None,
    ) -> builtins.list[Entry]:
        """Check all, then start all in one push. A batch shares a group, and its jobs wait for budget and slots."""
        from dispatcher.spawn.ahead import ask_the_time
        from dispatcher.spawn.request import as_request

        wanted = [as_request(request) for request in requests]
        ask_the_time(self.service, wanted)
        from dispatcher.spawn.submit import spawn

        if self.service.for_agent:
            from dispatcher.api.for_agent import in_own_project

            wanted = in_own_project(self.service, wanted)
        return spawn(self.service, wanted, on_durable, batch=batch)

    def read_batch(self, path: Path, **options: Unpack[SpawnOptions]) -> Sequence[SpawnRequest]:
        """Return the requests of a batch file, for `spawn_many`. An item's own fields win over the options."""
        from dispatcher.spawn.batch import read_batch

        return read_batch(path, _given("spawn", options))

    def retry(
        self, job: str | Entry, *, on_durable: OnDurable | None = None, **options: Unpack[SpawnOptions]
    ) -> builtins.list[Entry]:
        """Start a new job with the same input, and new jobs for the steps that failed with it."""
        from dispatcher.spawn.request import SpawnRequest, given_to
        from dispatcher.spawn.retry import retry

        return retry(self.service, self.status(job), SpawnRequest(**given_to("retry", options)), on_durable)

    def resume(
        self, job: str | Entry, *, on_durable: OnDurable | None = None, **options: Unpack[SpawnOptions]
    ) -> builtins.list[Entry]:
        """Finish a job that was cut short, from its work and its session, and retry the steps that failed with it."""
        from dispatcher.spawn.request import SpawnRequest, given_to
        from dispatcher.spawn.resume import resume

        return resume(self.service, self.status(job), SpawnRequest(**given_to("resume", options)), on_durable)

    def continue_(
        self,
        job: str | Entry,
        task: str | None = None,
        *,
        from_review: bool = False,
        rebase: bool = False,
        on_durable: OnDurable | None = None,
        **options: Unpack[SpawnOptions],
    ) -> Entry:
        """Start the next round of the job's thread, with its history and its code. Options default to the last's.

        `from_review` adds the pull request's open comments and failed checks to the task. `rebase` starts from the
        base's tip. With either, the task may be left out.
        """
        from dispatcher.spawn.rounds import continue_thread

        entry = find(self.service, _id(job))
        if self.service.for_agent:
            from dispatcher.api.for_agent import require_own_thread

            require_own_thread(self.service, entry)
        given = _given("spawn", options)
        return continue_thread(self.service, entry, task, given, on_durable, from_review=from_review, rebase=rebase)

    def chains(self) -> builtins.list[Chain]:
        from dispatcher.features.chains.files import all_chains

        return all_chains(self.service)

    def chain(
        self,
        name: str,
        /,
        text: str | None = None,
        *,
        on_durable: OnDurable | None = None,
        **options: Unpack[SpawnOptions],
    ) -> builtins.list[Entry]:
        """Start a job for each step of a chain. `text` is its $ORIGINAL, and the last job has its answer."""
        from dispatcher.features.chains.steps import requests_for

        return self.spawn_many(requests_for(self.service, name, text, options), on_durable=on_durable)

    def ask(self, name: str, /, question: str, caller: str | None = None, **options: Unpack[SpawnOptions]) -> str:
        """Return the answer of a kind, or of a lasting thread, which the first question with a `kind` opens."""
        from dispatcher.features.ask import answer_of

        return answer_of(self.service, self.put_question(name, question, caller, **options))

    def put_question(
        self,
        name: str,
        /,
        question: str | None,
        caller: str | None = None,
        *,
        wait_for: Callable[[Sequence[Entry]], object] | None = None,
        **options: Unpack[SpawnOptions],
    ) -> Entry:
        """Start the job that `ask` waits for. `wait_for` waits out a question that came first."""
        from dispatcher.features.ask import put_question

        return put_question(self.service, name, question, caller, _given("spawn", options), wait_for)

    def intake(
        self,
        source: str,
        given: str | None = None,
        *,
        message_id: str | None = None,
        instruction: str | None = None,
        on_durable: OnDurable | None = None,
        **options: Unpack[SpawnOptions],
    ) -> Entry:
        """Start a job for a chat's text, an issue's name or an email's file."""
        from dispatcher.features.intake.sources import intake_request
        from dispatcher.spawn.request import as_request

        asked = as_request(_given("intake", options))
        request = intake_request(self.service, source, given, asked, message_id=message_id, instruction=instruction)
        return self.spawn_many([request], batch=False, on_durable=on_durable)[0]

    def find(self, jobs: Ids = (), *, group: str | None = None) -> builtins.list[Entry]:
        """Return these jobs as last seen, and the group's as they are now."""
        return chosen(self.service, _ids(jobs), group)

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
        timeout: float | None = None,
        on_progress: Callable[[builtins.list[Entry]], None] | None = None,
    ) -> builtins.list[Entry]:
        """Return the jobs once all have ended, or as they are when the time is up."""
        from dispatcher.jobs.follow import wait

        return wait(self.service, chosen(self.service, _ids(jobs), group), timeout, on_progress)

    def result(self, job: str | Entry) -> Result:
        """Return the job's result, or raise StillPending until it has ended."""
        return self.results(_id(job))[0]

    def results(self, jobs: Ids = (), *, group: str | None = None) -> builtins.list[Result]:
        from dispatcher.jobs.follow import results_of

        return results_of(self.service, self.jobs(jobs, group=group))

    def jobs(self, jobs: Ids = (), *, group: str | None = None) -> builtins.list[Entry]:
        """Return several jobs as they are now."""
        entries = chosen(self.service, _ids(jobs), group)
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

    def cancel(self, jobs: Ids = (), *, group: str | None = None, force: bool = False) -> builtins.list[Entry]:
        """Stop the jobs, keep their logs and work, and return them once they have stopped."""
        from dispatcher.jobs.steer import cancel

        return cancel(self.service, chosen(self.service, _ids(jobs), group), force=force)

    def remove(self, jobs: Ids = (), *, group: str | None = None, force: bool = False) -> builtins.list[Entry]:
        """Cancel the jobs and remove their branches and folders. Their results stay readable."""
        from dispatcher.features.upkeep.removal import remove

        entries = self.cancel(jobs, group=group, force=force)
        return remove(self.service, [*entries, *(listed(self.service, group=group) if group else ())])

    def approve(self, jobs: Ids = (), *, group: str | None = None, note: str | None = None) -> builtins.list[Entry]:
        from dispatcher.jobs.steer import decide_holds

        return decide_holds(self.service, self.jobs(jobs, group=group), approve=True, note=note)

    def reject(self, jobs: Ids = (), *, group: str | None = None, note: str | None = None) -> builtins.list[Entry]:
        from dispatcher.jobs.steer import decide_holds

        return decide_holds(self.service, self.jobs(jobs, group=group), approve=False, note=note)

    def diff(self, job: str | Entry) -> bytes:
        """Return the job's changes as a patch."""
        from dispatcher.jobs.code.patches import Patches

        patches = Patches(self.service, self.status(job))
        changes = patches.changes(partial=True)
        patches.tell_if_partial()
        return changes

    def verify(
        self,
        job: str | Entry,
        *,
        on_durable: OnDurable | None = None,
        **options: Unpack[SpawnOptions],
    ) -> Entry:
        """Start a job that checks this one's patch again, with no agent. Options default to the job's own."""
        from dispatcher.spawn.recheck import recheck
        from dispatcher.spawn.request import given_to

        return recheck(self.service, self.status(job), given_to("verify", options), on_durable)

    def apply(self, jobs: Ids = (), *, group: str | None = None, force: bool = False, partial: bool = False) -> Applied:
        """Merge the jobs' changes into the project's files. On a conflict nothing changes.

        `force` allows the loss of work that git has no copy of, and `partial` a patch that is not whole.
        """
        from dispatcher.features.take.apply import apply

        return apply(self.service, _ids(jobs), group, force=force, partial=partial)

    def pr(
        self,
        job: str | Entry,
        *,
        base: str | None = None,
        ready: bool = False,
        partial: bool = False,
        **options: Unpack[SpawnOptions],
    ) -> PullRequest:
        """Put the job's changes into its thread's pull request. A new one is a draft unless it is `ready`."""
        from dispatcher.features.pulls.deliver import open_pull_request
        from dispatcher.spawn.request import PullText, given_to

        wishes = PullText(**given_to("pr", options))
        return open_pull_request(self.service, _id(job), wishes, base, ready=ready, partial=partial)

    def connect(self, name: str, /, **options: Unpack[SpawnOptions]) -> Connected:
        """Have polls turn each issue of OWNER/NAME that a writer labels `branchrun` into a job with a pull request."""
        from dispatcher.features.intake.connections import connect
        from dispatcher.spawn.request import given_to

        return connect(self.service, name, given_to("connect", options, "kind"))

    def disconnect(self, name: str, /) -> str:
        from dispatcher.features.intake.connections import disconnect

        return disconnect(self.service, name)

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
        from dispatcher.jobs.spend import report

        return report(self.service, days)
