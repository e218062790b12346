"""What a job's execution has found so far, and the result that this makes."""

from dataclasses import dataclass, field
from datetime import datetime

from runner.agents.choice import Choice
from runner.agents.session import AgentSession, Outcome
from runner.contract.base import now
from runner.contract.job import Job
from runner.contract.result import History, Result, Usage, Verification
from runner.pages.words import VERDICTS
from runner.stop import JobFailure
from runner.work.answer import data_of, summarise
from runner.work.harvest import Harvest
from runner.work.journal import Journal
from runner.work.leading import Leading


@dataclass
class Report:
    job: Job
    lead: Leading | None
    started_at: datetime = field(default_factory=now)
    notes: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)  # Hosts.
    choice: Choice | None = None
    sandbox: str | None = None
    session: AgentSession | None = None
    asked: bool = False
    history: History | None = None
    outcome: Outcome = field(default_factory=lambda: Outcome("", None, None))
    verdicts: dict[str, Verification] = field(default_factory=dict)  # By the tree that each is about.

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    @property
    def usage(self) -> Usage:
        spent = self.asked and (self.job.kind.uses_model or not self.lead)  # A script's cap is only for its children.
        return self.session.usage if self.session and spent else Usage.nothing()

    def result(self, failure: JobFailure | None, found: Harvest, journal: Journal) -> Result:
        job, choice, session, redactor = self.job, self.choice, self.session, journal.redactor
        verification = self.verdicts.get(found.tree or "")  # A round that was cut short may have changed the patch.
        if verification:
            verification = verification.model_copy(update={"command": redactor.text(verification.command)})
        failure = _with_losses(failure, found, job.id)
        answer = redactor.text(self.outcome.answer)
        if job.checks_only and verification and verification.verdict:
            answer = VERDICTS[verification.verdict]
        elif job.checks_only and not (failure or job.kind.verify):
            answer = "The changes fit. There is no check to run."
        data = data_of(answer, job.kind)
        summary = failure.summary if failure else summarise(answer, data) or "Finished without an answer."
        if failure and self.refused and failure.reason in ("setup", "verify", "agent"):
            summary += f" The box refused {', '.join(self.refused[:3])}: --allow lets a host through."
        written = {
            "data": data,
            "refused_hosts": self.refused,
            "notes": [*self.notes, *(session.notes if session else ()), *found.notes],
        }
        return Result.of(
            job,
            failure.reason if failure else None,
            redactor.text(summary),
            **found.fields(redactor) | redactor.json(written),
            verification=verification,
            output=answer,
            history=self.history,
            resumable=failure.resumable if failure else None,
            resets_at=failure and failure.resets_at,
            exit_code=self.outcome.exit_code,
            usage=self.usage,
            children_usage=self.lead.children_usage if self.lead else None,
            usage_source=session.usage_source if session else None,
            agent=choice and choice.agent,
            provider=choice and choice.provider,
            model=choice and choice.model,
            sandbox=self.sandbox,
            timeline=journal.timeline(),
            started_at=self.started_at,
        )


def _with_losses(failure: JobFailure | None, found: Harvest, job_id: str) -> JobFailure | None:
    """Fail a job whose work did not all come back. That also explains a check that failed."""
    if not found.losses:
        return failure
    lost = f"Not all of the work came back. {' '.join(found.losses)}"
    if found.partial and found.files_changed:
        lost += f" `branchrun apply {job_id} --partial` takes the rest."
    if failure and failure.reason != "verify":
        return JobFailure(failure.reason, f"{failure.summary} {lost}", resets_at=failure.resets_at)
    reason = found.failure.reason if found.failure else "output"
    return JobFailure(reason, f"{lost} {failure.summary}" if failure else lost)
