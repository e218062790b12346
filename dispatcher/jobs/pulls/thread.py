"""The jobs that share one pull request."""

from dataclasses import dataclass
from typing import Self

from dispatcher.jobs.find import find, record_of, records_of
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.contract.pull import PullPlan
from runner.contract.record import Record


def entries_around(service: Service, entry: Entry) -> list[Entry]:
    """Return every round and every try of the job's thread, oldest first."""
    key = entry.thread or entry.id
    entries = [other for other in service.ledger.select(thread=key) if not other.dry_run]
    if (first := service.ledger.get(key)) and not first.thread:
        entries.insert(0, first)
    entries.sort(key=lambda other: other.round)
    if entry.thread_type == "heartbeat":  # Each beat starts anew, so each is a change of its own.
        beats = [other.round for other in entries if other.every]
        start = max((number for number in beats if number <= entry.round), default=0)
        end = min((number for number in beats if number > entry.round), default=None)
        entries = [other for other in entries if other.round >= start and (end is None or other.round < end)]
    return entries or [entry]


@dataclass(frozen=True)
class Thread:
    records: list[Record]  # Oldest first.
    round: Record  # The job that was asked about, or the one whose patch that only checks.

    @classmethod
    def of(cls, service: Service, entry: Entry) -> Self:
        record = record_of(service, entry)
        while record.job.checks_only and not record.job.thread and record.job.continues:
            record = record_of(service, entry := find(service, record.job.continues))
        entries = entries_around(service, entry)
        found = records_of(service, entries)
        return cls([found[other.id] for other in entries if other.id in found] or [record], record)

    @property
    def noted(self) -> PullPlan | None:
        """The latest plan that names the thread's pull request."""
        return next((each.pull for each in reversed(self.records) if each.pull and each.pull.number), None)

    @property
    def carried_out(self) -> PullPlan:
        """The latest plan of which all has reached GitHub, title and labels too."""
        notes = (record.delivery for record in reversed(self.records) if record.delivery)
        return next((note.pull for note in notes if note.pull and note.commit and not note.error), PullPlan())

    def has_pull_in(self, name: str) -> bool:
        """Return whether a job on this repo has the thread's pull request."""
        jobs = (record.job for record in self.records if record.pull and record.pull.number)
        return any(job.repo and (job.repo.name or name).lower() == name.lower() for job in jobs)

    @property
    def delivered(self) -> set[str]:
        """The jobs whose changes the pull request has."""
        return {record.id for record in self.records if record.is_delivered}

    @property
    def answered(self) -> tuple[str, ...]:
        plans = (record.job.pull for record in self.records)
        return tuple(dict.fromkeys(key for plan in plans if plan for key in plan.answered))

    @property
    def rounds(self) -> list[Record]:
        """This round, and all that came before it."""
        return self.records[: [record.id for record in self.records].index(self.round.id) + 1]

    @property
    def is_superseded(self) -> bool:
        """Whether a later round's changes have reached the pull request."""
        return any(record.is_delivered for record in self.records[len(self.rounds) :])

    def plan(self, own: PullPlan | None) -> PullPlan | None:
        """Return a job's own plan, with what the thread has learned since. With none, the thread's."""
        noted = self.noted
        if not (own and noted):
            return own or (noted and noted.model_copy(update={"head": None, "merges": None, "automatic": False}))
        return own.model_copy(update=noted.model_dump(include={"repo", "number", "url", "branch", "base"}))
