"""The way of a request: admitted under the caps, tried until it is answered, and billed."""

import time
from collections import defaultdict
from collections.abc import Callable

from runner.contract.base import now
from runner.contract.providers import Provider
from runner.gateway import prices
from runner.gateway.attempt import Attempt, Upstream
from runner.gateway.caching import Caching
from runner.gateway.caller import Caller, HungUp
from runner.gateway.credentials import Credential
from runner.gateway.meter import Meter, Reservation
from runner.gateway.patience import Outage, Timing
from runner.gateway.questions import Question, same_model
from runner.gateway.refusals import Refusal
from runner.stop import JobFailure

STEP_GAP = 60  # Seconds between two waits that the timeline shows.


class Exchange:
    """Answers all requests of one job. It runs in the gateway's event loop."""

    def __init__(
        self,
        provider: Provider,
        credential: Credential,
        meter: Meter,
        model: str | None,
        on_step: Callable[[str], None],
        timing: Timing,
    ) -> None:
        self.failure: JobFailure | None = None
        self.unanswered: JobFailure | None = None
        self.cut_short = False
        self.caching = Caching()
        self.upstream = Upstream(provider, credential)
        self._provider, self._credential, self._meter = provider, credential, meter
        self._model, self._on_step, self._timing = model, on_step, timing
        self.asked = 0
        self._max_turns: int | None = None
        self._turns = 0
        self._under_way = 0
        self._outages: dict[str | None, Outage] = defaultdict(lambda: Outage(timing))
        self._next_step = 0.0

    def start_run(self, max_turns: int | None) -> None:
        self._max_turns, self._turns = max_turns, 0
        self.cut_short, self.unanswered = False, None

    async def answer(self, caller: Caller, question: Question) -> None:
        if question.route.free:  # Agents do without a count of tokens, so its errors are theirs to handle.
            attempt = Attempt(self.upstream, caller, question, self._timing, self._timing.silence)
            if self.failure:
                await caller.turn_away(self.failure.summary)
            elif (refusal := await attempt.run(question.body)) and not attempt.relayed:
                await caller.pass_on(refusal)
            return
        self.asked += self._is_own(question)
        if self._meter.limits.budget_usd is not None and (failure := prices.unpriced(self._provider, question.model)):
            self._note(question, failure, ends_job=self._is_own(question))
            await caller.turn_away(failure.summary)
            return
        await self._persist(caller, question)

    def _is_own(self, question: Question) -> bool:
        return self._model is None or same_model(question.model, self._model)

    def _matters(self, question: Question) -> bool:
        """Return whether the job seems to depend on it. A program may never ask the model that it was given."""
        return self._is_own(question) or not self.asked

    def _note(self, question: Question, failure: JobFailure | None, *, ends_job: bool = False) -> None:
        if ends_job:
            self.failure = self.failure or failure
        elif self._matters(question):
            self.unanswered = failure

    async def _admit(self, caller: Caller, question: Question) -> Reservation | JobFailure:
        """Wait until the caps have room beside the requests under way. Return the failure if the job has one."""
        worst = question.worst_case
        reservation = Reservation(worst.budget, prices.price(self._provider, question.model, worst) or 0.0)
        while not caller.gone:
            self.failure = self.failure or self._at_a_cap()
            if self.failure:
                return self.failure
            has_turn = self._max_turns is None or self._turns + self._under_way < self._max_turns
            if has_turn and self._meter.reserve(reservation):
                return reservation
            await caller.wait_a_moment()
        raise HungUp

    def _at_a_cap(self) -> JobFailure | None:
        if self._max_turns is not None and self._turns >= self._max_turns:
            summary = f"The agent used its {self._max_turns} turns without finishing. Raise the kind's `max_turns`."
            return JobFailure("agent", summary, resumable=True)
        return self._meter.exhausted()

    async def _persist(self, caller: Caller, question: Question) -> None:
        """Try until the agent has a reply or an error."""
        outage = self._outages[None if self._is_own(question) else question.model]
        outage.note_idle(time.monotonic())
        while True:
            while time.monotonic() < outage.not_before and not self.failure:
                await caller.wait_a_moment()
            admitted = await self._admit(caller, question)  # For each try, since one that was dropped is billed too.
            if isinstance(admitted, JobFailure):
                await caller.turn_away(admitted.summary)
                return
            self._under_way += 1
            try:
                attempt, refusal = await self._try_with_marks(caller, question, outage)
            finally:
                self._under_way -= 1
                self._meter.release(admitted)
            if refusal is None or attempt.relayed:
                self._after_reply(question, attempt, refusal, outage)
                return
            if not self._goes_on(question, refusal, outage):
                await (caller.turn_away(self.failure.summary) if self.failure else caller.pass_on(refusal))
                return

    async def _try_with_marks(
        self, caller: Caller, question: Question, outage: Outage
    ) -> tuple[Attempt, Refusal | None]:
        """Try with cache marks where they help, and without them if they may be what is refused."""
        marked = None if self._credential.is_login else self.caching.marked(question)
        attempt, refusal = await self._try(caller, question, marked or question.body, outage)
        if marked is None:
            return attempt, refusal
        self.caching.accepted |= attempt.relayed
        if attempt.relayed or refusal is None or not (refusal.cause == "bad_request" or refusal.status == 500):
            return attempt, refusal
        attempt, again = await self._try(caller, question, question.body, outage)
        if attempt.relayed and refusal.cause == "bad_request" and not self.caching.accepted:
            self.caching.wanted = False
        return attempt, again

    async def _try(
        self, caller: Caller, question: Question, body: bytes, outage: Outage
    ) -> tuple[Attempt, Refusal | None]:
        attempt = Attempt(self.upstream, caller, question, self._timing, outage.longest_silence(question.streams))
        turns = self._turns
        try:
            return attempt, await attempt.run(body)
        except HungUp:
            if attempt.tally.exact:  # It had all that it wanted, and the provider was slow to close.
                self._after_reply(question, attempt, None, outage)
            elif self._turns == turns:  # Otherwise it has asked again, and got its reply.
                silence = Refusal("silence", "it was silent until the agent hung up")
                self._note(question, self._failure(question, silence))
            raise
        finally:
            self._count(question, attempt)

    def _count(self, question: Question, attempt: Attempt) -> None:
        if bill := attempt.bill():
            self._turns += attempt.relayed
            self._meter.record(bill.tokens, prices.cost(self._provider, question.model, bill), bill.estimated)
            if self._matters(question) and attempt.relayed:
                self.cut_short = attempt.tally.cut_short
            if self._matters(question) and not bill.estimated:
                self.caching.count(bill.tokens)

    def _after_reply(self, question: Question, attempt: Attempt, refusal: Refusal | None, outage: Outage) -> None:
        """Take note of a reply that the agent got, whole or in part. After a part it asks again by itself."""
        self._note(question, self._failure(question, refusal) if refusal else None)
        if refusal and refusal.cause == "silence":
            outage.note_silence()
        else:
            outage.end(attempt.quiet)

    def _goes_on(self, question: Question, refusal: Refusal, outage: Outage) -> bool:
        """Return whether to try again after this refusal. If not, the job may have failed."""
        moment = time.monotonic()
        is_patient = self._matters(question) and self.upstream.has_answered
        patience = self._timing.patience if is_patient else self._timing.short_patience
        too_long = refusal.may_pass and (refusal.wait or 0) > max(min(patience, self._meter.seconds_left()), 0)
        pause = outage.pause(refusal, moment, patience) if refusal.may_pass and not too_long else None
        ends_job = pause is None and (self._is_own(question) or refusal.cause == "bad_key")
        failure = self._failure(question, refusal, told_to_wait=too_long)
        self._note(question, failure, ends_job=ends_job and failure is not None)
        if not refusal.may_pass:
            outage.end()
        if pause is not None and moment >= self._next_step:
            self._next_step = moment + STEP_GAP
            self._on_step(f"Waiting for {self._provider.name} ({refusal.said[:120]}). Next try in {pause:.0f} s")
        return pause is not None

    def _failure(self, question: Question, refusal: Refusal, *, told_to_wait: bool = False) -> JobFailure | None:
        return refusal.failure(self._provider, self._credential, question.model, now(), told_to_wait=told_to_wait)
