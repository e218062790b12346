"""The `usage-limits` branch of a state repo, which its runners and reconcilers share.

It exists once a job has met a limit. It comes with fetches that happen anyway, and holds only what stands now.
"""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from functools import cached_property

from pydantic import ValidationError

from runner.admit.usage_limits import rule
from runner.admit.usage_limits.rule import Go, Limit, Limits, Wait
from runner.contract.base import Model
from runner.contract.job import Job
from runner.contract.record import Record
from runner.contract.result import Result
from runner.store.branches import Branches, Update

BRANCH, FILE = "usage-limits", "limits.json"


class Known(Model):
    limits: dict[str, Limit] = {}
    # On gha, where a dispatcher cannot see them: which of the providers' keys and addresses the runners have.
    is_set: dict[str, bool] = {}


class UsageLimits:
    """Lives for one round of decisions. It reads the branch as last fetched, and only for a job that uses a model."""

    def __init__(self, branches: Branches, now: datetime) -> None:
        self._branches = branches
        self._now = now
        self._changed: Known | None = None

    def decide(self, record: Record, environ: Mapping[str, str] | None) -> Go | Wait:
        """Return whether the job may start. `environ` is its runner's, or None for a runner on another machine."""
        job = record.job
        if not (_uses_a_provider(job) and self._known.limits):
            return Go()
        from runner.admit.variables import as_spawned
        from runner.agents.choice import accounts

        if environ is None:
            environ = self._presumed(job)
        else:
            self._learn(job, environ)
        if released := record.last("released"):  # A dollar cap rules out providers, and may come from the day's limit.
            job = job.model_copy(update={"limits": job.limits.model_copy(update={"budget_usd": released.usd})})
        # A runner whose clock is behind must not give back what was sent because the time is up.
        now = max([self._now, *(event.ts for event in record.events if event.type == "dispatch")])
        return rule.decide(job, accounts(job, as_spawned(job, environ)), self._known.limits, now)

    def note_start(self, job_id: str, go: Go) -> None:
        if go.probes:
            self._keep(rule.with_probe(self._known.limits, go.probes, job_id, self._now))

    def note_result(self, job: Job, account: str, result: Result, environ: Mapping[str, str]) -> None:
        self._keep(rule.with_result(self._known.limits, account, result))
        self._learn(job, environ)

    def updates(self) -> list[Update]:
        """Return the commit that holds what has been noted, if that changes anything."""
        if not self._changed or self._changed == self._read[1]:
            return []
        providers = ", ".join(sorted({limit.provider for limit in self._changed.limits.values()}))
        message = f"At the usage limit: {providers or 'none'}"
        # On GitHub every runner would fetch the history. A home's branches need theirs, since a backup never forces.
        is_embedded = self._branches.namespace == Branches.namespace
        return [Update(BRANCH, self._read[0], message, {FILE: self._changed.to_bytes()}, keep_history=is_embedded)]

    @cached_property
    def _read(self) -> tuple[str | None, Known]:
        if tip := self._branches.tips(BRANCH).get(BRANCH):
            with suppress(ValidationError):  # Then the next job to meet a limit writes the file anew.
                return tip, Known.model_validate_json(self._branches.read([tip], [FILE])[0].get(FILE, b""))
        return tip, Known()

    @property
    def _known(self) -> Known:
        return self._changed or self._read[1]

    def _keep(self, limits: Limits) -> None:
        limits = rule.standing(limits, self._now)
        self._changed = Known(limits=limits, is_set=self._known.is_set if limits else {})

    def _learn(self, job: Job, environ: Mapping[str, str]) -> None:
        if job.substrate == "gha" and self._known.limits:
            found = {name: bool(environ.get(name, "").strip()) for name in _usually_set(job)}
            self._changed = Known(limits=self._known.limits, is_set=self._known.is_set | found)

    def _presumed(self, job: Job) -> dict[str, str]:
        """Return a stand-in for a runner's variables. A wrong guess costs one run, which then reports the truth."""
        return {name: name for name, is_set in (_usually_set(job) | self._known.is_set).items() if is_set}


def _uses_a_provider(job: Job) -> bool:
    return bool(job.kind.adapter or job.kind.providers) and not (job.checks_only or job.dry_run)


def _usually_set(job: Job) -> dict[str, bool]:
    """Return the variables that decide the job's accounts. A key may well be set, and an address is not."""
    from runner.agents.choice import provider_variables

    keys, addresses = provider_variables(job.kind)
    return dict.fromkeys(keys, True) | dict.fromkeys(addresses, False)
