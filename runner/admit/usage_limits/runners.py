"""How a runner obeys the usage limits, and reports those that its jobs meet."""

from runner.admit import claim
from runner.admit.site import Site
from runner.admit.usage_limits.branch import UsageLimits
from runner.admit.usage_limits.rule import Wait
from runner.agents.choice import accounts
from runner.contract.base import now
from runner.contract.job import Job
from runner.contract.record import Record
from runner.contract.result import Result
from runner.errors import Declined, PushRefused
from runner.store.jobs import Change


class LimitKeeper:
    """Only the runner's main loop calls it."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._used_up: dict[str, frozenset[str]] = {}
        self._accounts: dict[str, str | None] = {}
        self.begin_round()

    def begin_round(self) -> None:
        self._limits = UsageLimits(self._site.store.branches, now())

    def why_wait(self, record: Record) -> Wait | None:
        """Return why a job may not be claimed now. Otherwise remember what it is to pass over."""
        decision = self._limits.decide(record, self._site.environ)
        if isinstance(decision, Wait):
            return decision
        self._limits.note_start(record.id, decision)
        self._used_up[record.id] = decision.used_up
        return None

    def take(self, record: Record) -> Change | None:
        """Return a free job's next commit, in which a limit turns its claim into its return."""
        change = claim.take(record, self._site)
        if change and change.record.claim and (wait := self.why_wait(record)):
            return claim.given_back(Change(record), wait.event(now()))
        return change

    def start(self, job: Job, environ: dict[str, str]) -> frozenset[str]:
        """Note which account a claimed job uses, and return those that it passes over."""
        used_up = self._used_up.pop(job.id, frozenset())
        self._accounts[job.id] = next((account for account in accounts(job, environ) if account not in used_up), None)
        return used_up

    def note(self, job: Job, result: Result) -> None:
        if account := self._accounts.get(job.id):
            self._limits.note_result(job, account, result, self._site.environ)

    def publish(self) -> None:
        """Write what this round has noted. It goes before the results, since they free slots for the next jobs."""
        try:
            self._site.store.branches.write(self._limits.updates())
        except (PushRefused, Declined) as refusal:  # That must not keep a result back.
            self._site.say("runner", str(refusal))
