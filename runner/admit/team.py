"""`dispatch_agent`: giving a task to a member of a team. A lead job and a parent agent over MCP both do it this way."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from runner.contract.lead import LeadConfig, Member
from runner.contract.record import Record

JobT = TypeVar("JobT")


class Team(Protocol[JobT]):
    """The jobs that one lead has given to one team."""

    @property
    def config(self) -> LeadConfig: ...

    def jobs(self) -> Sequence[tuple[JobT, Record]]:
        """Return them oldest first."""

    def task_of(self, job: JobT) -> str: ...

    def wait_for(self, jobs: Sequence[JobT]) -> None:
        """Return once they have ended, or raise StillPending."""

    def start(self, name: str, member: Member, task: str, after: JobT | None) -> JobT: ...


def dispatch_agent(team: Team[JobT], agent: str, task: str) -> JobT:
    """Return the member's job, which starts from the team's changes so far."""
    name, member = team.config.member(agent)
    at_work = [(job, record) for job, record in team.jobs() if not record.result]
    for job, record in at_work:
        # An agent whose call timed out asks again, and must not pay again.
        if record.job.name == name and team.task_of(job) == task:
            return job
    if at_work:  # Members work one at a time, or the changes of one would be left behind.
        team.wait_for([job for job, _ in at_work])
    return team.start(name, member, task, latest_work(team.jobs()))


def latest_work(jobs: Sequence[tuple[JobT, Record]]) -> JobT | None:
    """Return the job whose patch holds all the team's changes so far."""
    return next((job for job, record in reversed(jobs) if record.status == "done"), None)
