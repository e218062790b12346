"""A group's own budget. Its `group/` branch holds the caps and each job's charge, and moves with every reservation."""

import hashlib
import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from pydantic import ValidationError

from dispatcher.reconcile.budget.shared import Charge, settled
from dispatcher.state.ledger.file import Ledger
from dispatcher.state.substrates.base import Substrate
from runner.contract.base import Model
from runner.contract.job import Job
from runner.errors import BranchrunError
from runner.store.branches import Branches, Update

BRANCHES, FILE = "group/", "budget.json"
# A job with no cap of its own gets one of so many parts of what is left. Equal parts for all would cut every job
# short when the cap is too low, instead of finishing some. The parts are larger until a job has shown what it takes.
FIRST_PARTS, PARTS = 2, 8
# It gets at least this many times what the dearest job has used, so that the last parts are of use too.
HEADROOM = 2
LEAST_TOKENS, LEAST_USD = 1000, 0.001


class Account(Model):
    group: str
    cap_tokens: int | None = None
    cap_usd: float | None = None
    charges: dict[str, Charge] = {}


def branch_of_group(group: str) -> str:
    return BRANCHES + hashlib.sha256(group.encode()).hexdigest()[:16]


def read_account(branches: Branches, group: str) -> Account | None:
    """Return the group's account as last fetched, if it has a cap."""
    branch = branch_of_group(group)
    if not (tip := branches.tips(branch).get(branch)):
        return None
    try:
        return Account.model_validate_json(branches.read([tip], [FILE])[0].get(FILE, b""))
    except ValidationError as error:
        raise BranchrunError(f"Branch {branch}, the budget of group {group}, is damaged. Mend its {FILE}.") from error


@dataclass
class Figures:
    """A cap, in tokens or in dollars, and what counts against it."""

    cap: float
    least: float  # Less than this buys nothing.
    spent: float = 0  # By the jobs that have ended.
    held: float = 0  # By the open ones.
    done: Collection[float] = ()  # What each job has used whose agent got to the end.
    dearest: float = 0  # The most that any job has used, even one that was cut short.

    @property
    def left(self) -> float:
        return max(0, round(self.cap - self.spent, 6))

    def grant(self, own: float | None, most: float, open_jobs: int) -> float | Literal["later", "never"]:
        """Return a job's cap, or when it can have one. `own` is the cap that it was given, and `most` its default."""
        if self.left < (own or max(min(self.least, self.cap), min(self.done, default=0))):
            return "never"
        parts = min(open_jobs, PARTS if self.done else FIRST_PARTS)
        part = max(self.left / parts, HEADROOM * self.dearest, self.least)
        wanted = own or min(math.floor(part * 1e6) / 1e6, self.left, most)
        return wanted if wanted <= round(self.left - self.held, 6) else "later"


class GroupPool:
    """Lives for one decision."""

    def __init__(self, ledger: Ledger, substrate: Substrate, account: Account, open_ids: Collection[str]) -> None:
        self._substrate, self._account = substrate, account
        entries = {e.id: e for e in ledger.select(group=account.group) if e.state_repo == substrate.state_repo}
        # Jobs that started before the group had a cap count too.
        earlier = {
            entry.id: Charge(
                tokens=entry.charged_tokens, usd=entry.charged_usd, times_given_back=entry.times_given_back
            )
            for entry in entries.values()
            if entry.reserved_on
        }
        self._charges = settled(earlier | account.charges, ledger)
        # A job whose branch was deleted will never settle, so its reservation counts as spent.
        open_now = {entry.id for entry in entries.values() if not entry.is_final}
        waiting = (e.id for e in entries.values() if e.budget_tokens and not (e.is_final or e.lead))
        self._open_jobs = max(1, len({*open_ids, *waiting}))

        def figures(cap: float | None, least: float, unit: str) -> Figures:
            used = {job_id: getattr(charge, unit) for job_id, charge in self._charges.items()}
            ended = {job_id: amount for job_id, amount in used.items() if job_id not in open_now}
            measured = [(entries[i], amount) for i, amount in ended.items() if i in entries and entries[i].used_tokens]
            done = [amount for entry, amount in measured if amount and entry.reason in (None, "verify")]
            spent, dearest = sum(ended.values()), max((amount for _, amount in measured), default=0)
            return Figures(cap or math.inf, least, spent, sum(used.values()) - spent, done, dearest)

        self._tokens = figures(account.cap_tokens, LEAST_TOKENS, "tokens")
        self._usd = figures(account.cap_usd, LEAST_USD, "usd")

    def caps(self, job: Job, usd: float | None) -> tuple[int, float | None] | Literal["later", "never"]:
        """Return the caps that the group can give a job. `usd` is the dollar cap that it would have otherwise."""
        tokens = job.limits.budget_tokens
        grants: list[float | Literal["later", "never"]] = [tokens, usd or 0]
        if self._account.cap_tokens:
            own = None if tokens == job.kind.default_budget_tokens else tokens
            grants[0] = self._tokens.grant(own, tokens, self._open_jobs)
        if self._account.cap_usd:
            grants[1] = self._usd.grant(job.limits.budget_usd, usd or math.inf, self._open_jobs)
        if isinstance(grants[0], str) or isinstance(grants[1], str):
            return "never" if "never" in grants else "later"
        return int(grants[0]), grants[1] or None

    def why_never(self) -> str:
        account = self._account
        left = [f"${self._usd.left:,.2f} of ${account.cap_usd:,.2f}"] if account.cap_usd else []
        left += [f"{self._tokens.left:,.0f} of {account.cap_tokens:,} tokens"] if account.cap_tokens else []
        option = "--group-budget-usd" if account.cap_usd else "--group-budget-tokens"
        return (
            f"Group {account.group} has {' and '.join(left)} left, too little for this job. Give a higher {option}, "
            "which `spawn`, `continue`, `resume` and `retry` take."
        )

    def hold(self, charge: Charge) -> None:
        self._tokens.held += charge.tokens
        self._usd.held += charge.usd

    def update(self, reserved: dict[str, Charge]) -> Update:
        branch = branch_of_group(self._account.group)
        # The ledger's others stay out, since it may hold a reservation whose push never arrived.
        kept = {job_id: charge for job_id, charge in self._charges.items() if job_id in self._account.charges}
        account = self._account.model_copy(update={"charges": kept | reserved})
        return Update(
            branch,
            self._substrate.store.branches.tips(branch).get(branch),
            f"Reserve for {len(reserved)} jobs" if reserved else "Set the cap",
            {FILE: account.model_dump_json().encode() + b"\n"},
            keep_history=not self._substrate.state_repo,  # A home's branches need theirs, since a backup never forces.
        )
