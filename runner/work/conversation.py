"""A job's talk with its agent: in the agent's own session, or else with a replay of what came before."""

from dataclasses import dataclass, replace

from runner.agents.adapters import ADAPTERS
from runner.agents.session import AgentSession, Outcome
from runner.contract.files import SESSION
from runner.contract.secrets import Redactor
from runner.contract.session import LARGEST_SESSION, Session
from runner.stop import JobFailure
from runner.work.journal import Journal
from runner.work.report import Report
from runner.work.resources.guard import Guard
from runner.work.resources.rule import Starved
from runner.work.spool import Spool

MOST_PARTS = 5
GO_ON = (
    "Your last message was cut off at the output limit. Go on with it from the very next character. "
    "Repeat nothing, and add no introduction."
)


@dataclass(frozen=True)
class Prompt:
    whole: str  # For an agent that knows nothing yet.
    news: str | None = None  # For one that is in its session. None if nothing came before.


class Conversation:
    def __init__(self, report: Report, given: Session | None, journal: Journal, spool: Spool, guard: Guard) -> None:
        job, agent = report.job, report.choice.agent if report.choice else None
        self._report, self._guard = report, guard
        self._agent, self._journal, self._spool = agent, journal, spool
        self._why_none = given.why_not_for(job, agent) if given else None
        self._session = None if self._why_none else given
        if job.kind.adapter:
            journal.transcript.begin()

    def ask(self, agent: AgentSession, prompt: Prompt) -> Outcome:
        """Return the agent's whole answer, in however many parts it comes."""
        outcome = self._first_part(agent, prompt)
        for _ in range(MOST_PARTS - 1):
            if not (outcome.is_cut_short and self._session):
                break
            self._journal.step("The answer stopped at the output limit, so the agent is asked for the rest")
            rest = self._run(agent, GO_ON, self._session)
            outcome = replace(rest, answer=outcome.answer + rest.answer)
        if not outcome.is_cut_short:
            return outcome
        summary = (
            "The answer stopped at the model's output limit, so `output` has only its start. Ask for a shorter one, "
            "or for a file in $BRANCHRUN_OUTPUT. For a model of your own, raise the provider entry's `output_limit`."
        )
        return replace(outcome, failure=JobFailure("output", summary))

    def _first_part(self, agent: AgentSession, prompt: Prompt) -> Outcome:
        if prompt.news is None or not self._agent:
            return self._run(agent, prompt.whole, None)
        if self._session:
            outcome = self._run(agent, prompt.news, self._session)
            failure = None if outcome.was_answered or agent.is_stopped else outcome.failure
            if not (failure and _may_be_the_session(failure)):
                self._report.history = self._report.history or "session"
                return outcome
            # Nothing has been paid. A provider may refuse reasoning that was redacted, or that another account made.
            self._session, self._why_none = None, f"the session did not work ({failure.summary.rstrip('.')})"
        self._note_replay(self._agent)
        return self._run(agent, prompt.whole, None)

    def _note_replay(self, agent: str) -> None:
        self._report.history = "replay"
        why = self._why_none or "it had no session to go on in"
        if not ADAPTERS[agent].sessions:
            why = "it cannot resume a session"
        self._report.note(f"{agent} started afresh, and was told of the earlier work, since {why}.")

    def _run(self, agent: AgentSession, prompt: str, session: Session | None) -> Outcome:
        if self._agent:
            self._journal.transcript.add("told", "", prompt)
        outcome = agent.ask(prompt, session)
        if outcome.was_answered:  # Otherwise the session may lack even the prompt.
            self._session, self._why_none = outcome.session, None
            try:
                self._guard.patiently(lambda: keep(outcome.session, self._spool, self._journal.redactor))
            except Starved:
                keep(None, self._spool, self._journal.redactor)
        return outcome


def _may_be_the_session(failure: JobFailure) -> bool:
    """Return False for an outage or a limit, which a replay would meet as well."""
    return failure.reason == "agent" and not failure.resumable


def keep(session: Session | None, spool: Spool, redactor: Redactor) -> None:
    """Put the session among what is published, in place of any that is now out of date."""
    data = session.redacted(redactor).to_bytes() if session else b""
    if 0 < len(data) <= LARGEST_SESSION:
        spool.write(SESSION, data)
    else:
        (spool.folder / SESSION).unlink(missing_ok=True)
