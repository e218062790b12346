"""What a round takes over from its thread: the code that it starts from, and the plan for its pull request."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from dispatcher.jobs.code.patches import Patches
from dispatcher.jobs.find import find
from dispatcher.jobs.pulls.thread import Thread, entries_around
from dispatcher.spawn.request import Request
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.admit.handover import EarlierJob, require_whole
from runner.contract.base import Substrate
from runner.contract.job import Repo
from runner.contract.pull import PullPlan, Subject
from runner.errors import BadInput

if TYPE_CHECKING:
    from dispatcher.jobs.pulls.api import Pull, RepoApi
    from dispatcher.spawn.carry import Moved
    from dispatcher.spawn.code import Code


@dataclass(frozen=True)
class Start:
    moved: "Moved | None" = None  # None: the very code and changes of the job that it continues.
    plan: PullPlan | None = None
    subject: Subject | None = None
    write_secret: str | None = None
    continues: str | None = None  # An earlier job than the last, if the changes of those after it stay behind.


class GoingOn:
    """The end of a thread. GitHub is asked only if the thread has a pull request."""

    def __init__(self, service: Service, last: Entry, api: "RepoApi | None" = None) -> None:
        self._service, self.entry = service, last
        if api:
            self.api = api
        self.earlier = Patches(service, last)  # Whose changes the next round starts from.
        self.last = self.earlier.record

    @cached_property
    def thread(self) -> Thread:
        return Thread.of(self._service, self.entry)

    @cached_property
    def plan(self) -> PullPlan | None:
        own, repo = self.last.pull, self.last.job.repo
        if not (own or any(entry.pr_url for entry in entries_around(self._service, self.entry))):
            return None
        if not (own or (repo and repo.name and self.thread.has_pull_in(repo.name))):  # It has left that repo.
            return None
        plan = self.thread.plan(own)
        fresh = {"answered": self.thread.answered, "head": None, "merges": None, "automatic": False}
        return plan and plan.model_copy(update=fresh)

    @cached_property
    def api(self) -> "RepoApi":
        from dispatcher.jobs.pulls.api import RepoApi

        job = self.last.job
        name = (self.plan and self.plan.repo) or (job.repo and job.repo.name)
        return RepoApi.for_job(self._service, job, str(name))

    @cached_property
    def pull(self) -> "Pull | None":
        """The thread's pull request, as it is now."""
        return self.api.pull(self.plan.number) if self.plan and self.plan.number else None

    def open_pull(self, option: str) -> "Pull":
        """Return the pull request that this option needs."""
        job_id = self.last.id
        if not self.pull:
            raise BadInput(
                f"{option} needs a pull request, and the thread has none. `branchrun pr {job_id}` opens one."
            )
        if self.pull.state != "open":
            raise BadInput(f"{self.pull.url} is {self.pull.state}. {another_pull(job_id)}")
        return self.pull

    def leave_failures(self, *, but_questions: bool) -> None:
        """Go back to the last round that is done or delivered. Failed work goes on only where that is asked for."""
        while (record := self.earlier.record).status == "failed" and not record.is_delivered:
            if (but_questions and record.reason == "question") or not record.job.continues:
                return
            if record.result and record.result.files_changed:
                self._service.tell(f"The changes of job {record.id}, which has failed, stay behind.")
            self.earlier = Patches(self._service, find(self._service, record.job.continues))

    def start(
        self, request: Request, substrate: Substrate, named: Callable[[], "Code"], *, rebase: bool = False
    ) -> Start:
        """Return where the next round starts. `named` gives the code of the request's --repo."""
        plan, pull, job, source = self.plan, self.pull, self.last.job, self.earlier.record
        if pull and request.pr:
            self.open_pull("--pr")
        if pull and pull.state != "open":
            self._service.tell(f"{pull.url} is {pull.state}, so this round does not go there.")
            plan = pull = None
        if not (pull or rebase or request.repo):
            return Start(None, plan, job.subject, job.write_secret)
        from dispatcher.spawn.carry import Carrier
        from dispatcher.spawn.code import with_secret

        require_whole(EarlierJob(source))
        if pull and source.status == "failed" and not source.is_delivered:
            self._service.tell(f"This round goes on from the work of job {source.id}, which was never pushed.")
        carrier = Carrier(self._service, self.earlier, substrate)
        if request.repo:
            moved = carrier.onto(named())
            if not (job.repo and _is_named(moved.repo, job.repo.name)):
                if plan:
                    self._service.tell("This round works on another repo, so it has no part in the pull request.")
                return Start(moved, None, job.subject)
        elif pull:
            moved = carrier.onto_pull(self.api, pull, self.thread.delivered, rebase=rebase)
        else:
            is_hosted = job.repo and job.repo.name and (plan or request.pr or not job.repo.path or substrate == "gha")
            moved = carrier.onto_tip(self.api if is_hosted else None)
        if moved.repo and not request.repo and (substrate != job.substrate or request.repo_secret):
            moved = replace(moved, repo=with_secret(self._service, request, substrate, moved.repo, {})[0])
        plan = plan and plan.model_copy(update={"head": moved.head, "merges": moved.merges})
        return Start(moved, plan, job.subject, job.write_secret, None if source.id == job.id else source.id)


def another_pull(job_id: str) -> str:
    return f"A thread has only one pull request: `branchrun spawn --after {job_id} --pr TASK` starts another."


def _is_named(repo: Repo | None, name: str | None) -> bool:
    return bool(repo and (repo.name or "").lower() == (name or "").lower())
