"""A job as its branch tells it. Its status is never stored: it follows from the files."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from runner import __version__
from runner.contract.base import FORMAT, FailReason, Status, WaitReason
from runner.contract.events import Claim, Event, EventType
from runner.contract.files import CLAIM, EVENTS, JOB, LATE_RESULT, PROGRESS, PULL, RESULT
from runner.contract.job import Job, Limits, is_safe_id
from runner.contract.pull import Delivery, PullPlan, Subject
from runner.contract.result import Progress, Result, Usage
from runner.contract.upgrade import TYPED, hold_fields, upgraded_job
from runner.errors import BranchrunError, NewerFormat

_LATER_MODELS = (CLAIM, PROGRESS, RESULT, LATE_RESULT, PULL)


def version_key(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split(".")[:3])


def _event(line: bytes, format: int) -> Event:
    event = Event.model_validate_json(line)
    return event.model_copy(update=hold_fields(event.detail)) if format < TYPED and event.type == "held" else event


@dataclass(frozen=True)
class Record:
    job: Job
    events: tuple[Event, ...] = ()
    claim: Claim | None = None
    progress: Progress | None = None
    result: Result | None = None
    late_result: Result | None = None  # Came after the job had been given up. Only its usage counts.
    delivery: Delivery | None = None
    commit: str | None = None  # The branch's tip. None before the first commit and after the branch is removed.
    tree: str = ""  # Where git finds its files.

    @classmethod
    def parse(cls, job_id: str, files: Mapping[str, bytes], commit: str | None, tree: str) -> Self:
        try:
            job = json.loads(files[JOB])
            if job["format"] > FORMAT or version_key(job["min_runner"]) > version_key(__version__):
                raise NewerFormat(
                    f"Job {job_id} was written by a branchrun newer than {__version__}: upgrade branchrun, "
                    "then run `branchrun init` if you use a state repo."
                )
            if job["id"] != job_id or not is_safe_id(job_id):
                raise ValueError(f"{JOB} belongs to another job")
            claim, progress, result, late, delivery = map(files.get, _LATER_MODELS)
            return cls(
                job=Job.model_validate(upgraded_job(job)),
                events=tuple(_event(line, job["format"]) for line in files.get(EVENTS, b"").splitlines()),
                claim=Claim.model_validate_json(claim) if claim else None,
                progress=Progress.model_validate_json(progress) if progress else None,
                result=Result.model_validate_json(result) if result else None,
                late_result=Result.model_validate_json(late) if late else None,
                delivery=Delivery.model_validate_json(delivery) if delivery else None,
                commit=commit,
                tree=tree,
            )
        except (ValueError, KeyError, TypeError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).splitlines()[0]
            raise BranchrunError(
                f"Branch job/{job_id} is not a readable job ({cause}). Revert the commit that changed it, or delete it."
            ) from error

    def to_files(self) -> dict[str, bytes]:
        models = (self.claim, self.progress, self.result, self.late_result, self.delivery)
        return {
            JOB: self.job.to_bytes(),
            EVENTS: "".join(f"{event.model_dump_json(exclude_none=True)}\n" for event in self.events).encode(),
            **{name: model.to_bytes() for name, model in zip(_LATER_MODELS, models, strict=True) if model},
        }

    @property
    def id(self) -> str:
        return self.job.id

    def last(self, *types: EventType) -> Event | None:
        return next((event for event in reversed(self.events) if event.type in types), None)

    @property
    def held(self) -> bool:
        decision = self.last("held", "approved")
        return decision is not None and decision.type == "held"

    @property
    def cancel(self) -> Event | None:
        return self.last("cancel", "rejected")

    @property
    def released(self) -> Event | None:
        """The event that gave it a slot and its reservation, unless it has given them back to wait."""
        turns = [event for event in self.events if event.type == "released" or event.gives_back]
        return turns[-1] if turns and not turns[-1].gives_back else None

    @property
    def limits(self) -> Limits:
        """The job's limits, with the caps that it was released with. Its group or the day may have lowered them."""
        if not (released := self.released):
            return self.job.limits
        tokens = released.tokens or self.job.limits.budget_tokens
        return self.job.limits.model_copy(update={"budget_tokens": tokens, "budget_usd": released.usd})

    @property
    def times_given_back(self) -> int:
        return sum(event.gives_back for event in self.events)

    @property
    def dispatches(self) -> list[Event]:
        """The requests for a runner since one last gave the job back, oldest first."""
        returned = self.last("returned")
        events = self.events[self.events.index(returned) :] if returned else self.events
        return [event for event in events if event.type == "dispatch"]

    @property
    def ticket(self) -> str | None:
        """Names the runner that has the job or is expected to take it."""
        source = self.claim or self.last("dispatch", "returned")
        return source.ticket if source else None

    @property
    def status(self) -> Status:
        if self.result:
            return self.result.status
        return "running" if self.claim else "queued"

    @property
    def reason(self) -> WaitReason | FailReason | None:
        if self.result or self.claim:
            return self.result.reason if self.result else None
        if self.held:
            return "approval"
        latest = self.last("waiting", "dispatch")
        return (latest and latest.reason) or "runner"

    @property
    def why_waiting(self) -> str | None:
        """What a queued job's reason leaves out."""
        event = self.last("held") if self.held else self.last("waiting", "dispatch")
        return event.detail if event and self.status == "queued" else None

    @property
    def waits_until(self) -> datetime | None:
        """When the usage limit that a queued job waits for ends, or is tried again."""
        event = self.last("waiting")
        return event.until if event and self.status == "queued" and self.reason == "rate_limit" else None

    @property
    def pull(self) -> PullPlan | None:
        """The plan for its pull request, with all that is known by now."""
        return (self.delivery and self.delivery.pull) or self.job.pull

    @property
    def is_delivered(self) -> bool:
        """Whether its changes have reached its thread's pull request."""
        return bool(self.delivery and self.delivery.commit)

    @property
    def wants_push(self) -> bool:
        plan, result = self.job.pull, self.result
        if not (plan and result and result.status == "done"):
            return False
        return bool(plan.number or (plan.asked and result.files_changed))

    @property
    def rounds_left(self) -> int:
        """How many rounds a poll may start after this one. It never builds on work that somebody has stopped."""
        job, plan = self.job, self.pull
        is_no_round = job.checks_only and not job.thread
        has_ended = self.reason == "cancelled" or (self.delivery and self.delivery.state in ("closed", "merged"))
        return plan.follow_up if plan and plan.number and self.commit and not (is_no_round or has_ended) else 0

    @property
    def comments_on(self) -> Subject | None:
        """Where the job's comment goes, if it has ended and owes one."""
        job, result = self.job, self.result
        if not result:
            return None
        if job.post == "outcome" or (job.post and result.reason in (None, "question")):
            return job.subject
        if job.pull and job.pull.automatic and job.pull.number and job.repo and job.repo.name:
            return Subject(repo=job.repo.name, number=job.pull.number, is_pull=True)
        return None

    @property
    def is_due(self) -> bool:
        """Whether the reconciler has something to deliver."""
        is_over = self.job.dry_run or not self.commit or (self.delivery and self.delivery.settled)
        return not is_over and bool(self.wants_push or self.comments_on)

    @property
    def usage(self) -> Usage:
        """What the job used, or has used so far, with the tree below it."""
        if result := self.late_result or self.result:
            return result.usage + result.children_usage if result.children_usage else result.usage
        return self.progress.usage if self.progress else Usage()
