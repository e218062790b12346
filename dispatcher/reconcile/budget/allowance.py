"""Reserving jobs' caps against every limit that covers them."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from dispatcher.reconcile.budget import home, shared
from dispatcher.reconcile.budget.groups import Account, GroupPool, read_account
from dispatcher.state.service import Service
from dispatcher.state.substrates.base import Substrate
from runner.contract.events import Event
from runner.contract.job import Job
from runner.store.branches import Update


@dataclass
class Pool:
    """One daily limit and what counts against it."""

    scope: str  # "local" for the home's, "gha" for the state repo's.
    limit_tokens: int
    limit_usd: float | None
    charged_tokens: int
    charged_usd: float

    @property
    def remaining_tokens(self) -> int:
        return max(0, self.limit_tokens - self.charged_tokens)

    @property
    def remaining_usd(self) -> float | None:
        return None if self.limit_usd is None else max(0, round(self.limit_usd - self.charged_usd, 6))

    def shortfall(self, tokens: int, usd: float | None, *, ever: bool = False) -> str | None:
        """Return why a cap does not fit today, or on any day."""
        whose, flag = ("The state repo's", " --substrate gha") if self.scope == "gha" else ("This home's", "")
        if tokens > (self.limit_tokens if ever else self.remaining_tokens):
            variable = "" if flag else " or BRANCHRUN_DAILY_TOKEN_LIMIT"
            return (
                f"{whose} budget has {self.remaining_tokens:,} of {self.limit_tokens:,} tokens left until midnight "
                f"UTC, and the job's cap is {tokens:,}. Lower --budget-tokens, or raise the limit with "
                f"`branchrun budget --set-limit N{flag}`{variable}."
            )
        if self.limit_usd is not None and (not usd or usd > (self.limit_usd if ever else self.remaining_usd or 0)):
            return (
                f"{whose} budget has ${self.remaining_usd:.2f} of ${self.limit_usd:.2f} left until midnight UTC, "
                f"and the job's cap is ${usd or 0:.2f}. Lower --budget-usd, or raise the limit with "
                f"`branchrun budget --set-usd-limit N{flag}`."
            )
        return None


def _total(charges: Collection[shared.Charge]) -> tuple[int, float]:
    return sum(charge.tokens for charge in charges), sum(charge.usd for charge in charges)


class Allowance:
    """Lives for one decision. Its owner holds the budget lock until the reservations are in the ledger."""

    def __init__(self, service: Service, substrate: Substrate, now: datetime | None = None) -> None:
        """`now` is the state repo's time, freshly asked. One that only shows figures can do without."""
        self._service = service
        self._substrate = substrate
        self._now = now or service.known_now(substrate.state_repo)
        self._reserved: dict[str, shared.Charge] = {}
        self._jobs: dict[str, Job] = {}
        self._new_accounts: dict[str, Account] = {}
        self._groups: dict[str, GroupPool | None] = {}

    def expect(self, jobs: Iterable[Job]) -> None:
        """Learn of the open jobs, among which a group's budget is shared out."""
        self._jobs |= {job.id: job for job in jobs if job.limits.budget_tokens}

    def set_caps(self, wanted: Account) -> None:
        """Give a group the caps that are set, and keep any other. It must come before any reservation."""
        old = self._new_accounts.get(wanted.group) or read_account(self._substrate.store.branches, wanted.group)
        if (new := (old or wanted).model_copy(update=wanted.model_dump(exclude_defaults=True))) != old:
            self._new_accounts[wanted.group] = new

    def _group(self, group: str | None) -> GroupPool | None:
        if group and group not in self._groups:
            account = self._new_accounts.get(group) or read_account(self._substrate.store.branches, group)
            ids = [job.id for job in self._jobs.values() if job.group == group]
            self._groups[group] = GroupPool(self._service.ledger, self._substrate, account, ids) if account else None
        return self._groups.get(group or "")

    def _caps(self, job: Job) -> tuple[int, float | None] | str:
        """Return the caps that the job would start with, unless its group cannot give it any."""
        group = self._group(job.group)
        return group.caps(job, self._usd_cap(job)) if group else (job.limits.budget_tokens, self._usd_cap(job))

    def used_up(self, job: Job) -> str | None:
        """Return why the job's group will never have the budget for it."""
        group = self._group(job.group) if job.limits.budget_tokens else None
        return group.why_never() if group and self._caps(job) == "never" else None

    @cached_property
    def _limits(self) -> tuple[int | None, float | None]:
        return home.chosen_limits(self._service)

    @cached_property
    def _shared(self) -> tuple[str | None, shared.SharedBudget]:
        tip, budget = shared.read_shared(self._substrate.store.branches)
        tokens, usd = self._limits
        budget = budget or shared.SharedBudget(
            daily_limit=home.DEFAULT_LIMIT if tokens is None else tokens, daily_limit_usd=usd
        )
        charges = shared.settled(budget.days.get(self._now.date(), {}), self._service.ledger)
        return tip, budget.model_copy(update={"days": budget.days | {self._now.date(): charges}})

    @cached_property
    def pools(self) -> Sequence[Pool]:
        pools = []
        tokens, usd = self._limits
        if not self._substrate.state_repo or self._limits != (None, None):
            entries = home.counted(home.charged(self._service), self._limits)
            charges = [shared.Charge(tokens=entry.charged_tokens, usd=entry.charged_usd) for entry in entries]
            used = _total([*charges, *self._unseen_charges()])
            pools.append(Pool("local", home.DEFAULT_LIMIT if tokens is None else tokens, usd, *used))
        if self._substrate.state_repo:
            budget = self._shared[1]
            used = _total(budget.days[self._now.date()].values())
            pools.append(Pool("gha", budget.daily_limit, budget.daily_limit_usd, *used))
        return pools

    def _unseen_charges(self) -> list[shared.Charge]:
        """Return those of the state repo's jobs that the ledger lacks, as one does that has read only the present."""
        charges = self._shared[1].days[self._now.date()] if self._substrate.state_repo else {}
        return [charges[job_id] for job_id in charges.keys() - self._service.ledger.get_many(charges).keys()]

    def shortfall(self, job: Job, *, ever: bool = False) -> str | None:
        """Return why a daily limit does not cover the job."""
        if not job.limits.budget_tokens or isinstance(caps := self._caps(job), str):
            return None
        return next(filter(None, (pool.shortfall(*caps, ever=ever) for pool in self._covering(job))), None)

    def reserve(self, job: Job, times_given_back: int = 0) -> Event | None:
        """Return the event that releases the job, if its cap fits."""
        if not job.limits.budget_tokens:
            return Event(ts=self._now, type="released")
        if isinstance(caps := self._caps(job), str) or self.shortfall(job):
            return None
        tokens, usd = caps
        for pool in self.pools:
            pool.charged_tokens += tokens
            pool.charged_usd += usd or 0
        self._reserved[job.id] = shared.Charge(tokens=tokens, usd=usd or 0, times_given_back=times_given_back)
        if group := self._group(job.group):
            group.hold(self._reserved[job.id])
        return Event(ts=self._now, type="released", tokens=tokens, usd=usd)

    def leave(self, job: Job) -> None:
        """Leave a job's reservation to somebody else. No other job gets its part in this decision."""
        self._reserved.pop(job.id, None)

    def updates(self) -> list[Update]:
        """Return what must be pushed together with the released jobs."""
        by_group: dict[str | None, dict[str, shared.Charge]] = {group: {} for group in self._new_accounts}
        for job_id, charge in self._reserved.items():
            by_group.setdefault(self._jobs[job_id].group, {})[job_id] = charge
        accounts = [pool.update(reserved) for group, reserved in by_group.items() if (pool := self._group(group))]
        return [*self._daily_updates(), *accounts]

    def _daily_updates(self) -> list[Update]:
        if not (self._substrate.state_repo and self._reserved):
            return []
        (tip, budget), day = self._shared, self._now.date()
        budget = budget.model_copy(update={"days": budget.days | {day: budget.days[day] | self._reserved}})
        return [
            shared.next_commit(tip, budget, day, f"Reserve {sum(c.tokens for c in self._reserved.values()):,} tokens")
        ]

    def _covering(self, job: Job) -> Sequence[Pool]:
        """Return the pools that must cover a job.

        A workflow has no limit of its own, and must not release what the job's own home would have kept waiting.
        """
        tokens, usd = job.limits.daily_tokens, job.limits.daily_usd
        if not self._substrate.state_repo or self._limits != (None, None) or (tokens, usd) == (None, None):
            return self.pools
        limit = home.DEFAULT_LIMIT if tokens is None else tokens
        return [*self.pools, replace(self.pools[-1], scope="local", limit_tokens=limit, limit_usd=usd)]

    def _usd_cap(self, job: Job) -> float | None:
        """Return a job's dollar cap.

        A dollar limit holds only if every job has a dollar cap. The default is its share of the day's tokens.
        """
        if job.limits.budget_usd:
            return job.limits.budget_usd
        shares = [
            pool.limit_usd * job.limits.budget_tokens / pool.limit_tokens
            for pool in self._covering(job)
            if pool.limit_usd is not None and pool.limit_tokens
        ]
        return round(min(shares), 6) if shares else None
