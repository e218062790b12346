"""What the budget has been spent on, and setting its limits."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta

from dispatcher.config.disk import locked
from dispatcher.reconcile.budget import shared
from dispatcher.reconcile.budget.allowance import Allowance
from dispatcher.reconcile.budget.home import DEFAULT_LIMIT, charged, write_budget_file
from dispatcher.reconcile.poll import poll
from dispatcher.state.editing import edit_branch
from dispatcher.state.installation import require_installed
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.store.branches import Update


@dataclass
class Spend:
    jobs: int = 0
    used_tokens: int = 0
    reserved_tokens: int = 0  # By open jobs, and by those whose use is unknown.
    cost_usd: float = 0
    unpriced_jobs: int = 0  # Ended, at a cost that is not known.


@dataclass(frozen=True)
class Limit:
    scope: str  # "local" for the home's, "gha" for the state repo's.
    daily_limit: int
    remaining_tokens: int
    daily_limit_usd: float | None
    remaining_usd: float | None


@dataclass(frozen=True)
class BudgetReport:
    date_utc: date
    limits: list[Limit]
    days: dict[date, dict[str, Spend]]  # By kind, newest day first.


def spend_by_kind(entries: Iterable[Entry]) -> dict[str, Spend]:
    kinds: defaultdict[str, Spend] = defaultdict(Spend)
    for entry in entries:
        spend = kinds[entry.kind]
        spend.jobs += 1
        if entry.is_final and entry.used_tokens is not None:
            spend.used_tokens += entry.used_tokens
        else:
            spend.reserved_tokens += entry.budget_tokens
        if entry.is_final:
            spend.cost_usd += entry.cost_usd or 0
            spend.unpriced_jobs += entry.cost_usd is None
    return dict(sorted(kinds.items()))


def report(service: Service, days: int = 1) -> BudgetReport:
    polled = poll(service)
    today = service.clock().date()
    with locked(service.home.locks / "budget"):
        write_budget_file(service)
        pools = [*Allowance(service, service.local).pools]
        pools += [Allowance(service, service.gha(repo)).pools[-1] for repo in polled.state_repos]
    limits = [Limit(p.scope, p.limit_tokens, p.remaining_tokens, p.limit_usd, p.remaining_usd) for p in pools]
    spends = {today - timedelta(ago): spend_by_kind(charged(service, ago)) for ago in range(days)}
    return BudgetReport(today, limits, {day: kinds for day, kinds in spends.items() if kinds or day == today})


def set_limits(service: Service, tokens: int | None, usd: float | None, *, on_github: bool) -> None:
    """Set the daily limits. None leaves a limit as it is, and a dollar limit of 0 removes it."""
    service.refuse_inside_job()
    if not on_github:
        with locked(service.home.locks / "budget"):
            write_budget_file(service, tokens, usd)
        settings = service.settings
        if None not in (tokens, settings.daily_token_limit) or None not in (usd, settings.daily_usd_limit):
            service.tell("A setting or variable also sets this limit, and wins while it is there.")
        return
    gha = service.gha()
    require_installed(gha)
    changes: dict[str, float | None] = {}
    if tokens is not None:
        changes["daily_limit"] = tokens
    if usd is not None:
        changes["daily_limit_usd"] = usd or None

    def with_limits(tip: str | None) -> Update:
        budget = shared.read_shared(gha.store.branches)[1] or shared.SharedBudget(daily_limit=DEFAULT_LIMIT)
        today = service.now(gha.repo).date()
        return shared.next_commit(tip, budget.model_copy(update=changes), today, "Set the daily limit")

    edit_branch(gha, shared.BRANCH, with_limits)
