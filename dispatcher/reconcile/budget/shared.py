"""The `budget` branch of a state repo: the limit and the reservations that all its dispatchers share.

It moves in the same atomic push as the commits that release the jobs, and so does a capped group's branch. The day is
that of GitHub's `Date` header, so homes with wrong clocks agree on it.
"""

from collections.abc import Mapping
from datetime import date, timedelta

from pydantic import ValidationError

from dispatcher.state.ledger.file import Ledger
from runner.contract.base import FORMAT, Model
from runner.errors import BranchrunError, NewerFormat
from runner.store.branches import Branches, Update

BRANCH = "budget"


class Charge(Model):
    tokens: int
    usd: float = 0
    times_given_back: int = 0  # Before this reservation. A ledger may be behind, so only a higher count voids it.


class SharedBudget(Model):
    format: int = FORMAT
    daily_limit: int
    daily_limit_usd: float | None = None
    days: dict[date, dict[str, Charge]] = {}


def read_shared(branches: Branches) -> tuple[str | None, SharedBudget | None]:
    """Return the branch's tip and its content, as last fetched."""
    tip = branches.tips(BRANCH).get(BRANCH)
    if not tip:
        return None, None
    try:
        budget = SharedBudget.model_validate_json(branches.read([tip], ["budget.json"])[0].get("budget.json", b""))
    except ValidationError as error:
        raise BranchrunError(
            "The state repo's `budget` branch holds no valid budget.json. Mend it on GitHub."
        ) from error
    if budget.format > FORMAT:
        raise NewerFormat("The state repo's budget was written by a newer version: upgrade branchrun.")
    return tip, budget


def settled(reserved: Mapping[str, Charge], ledger: Ledger) -> dict[str, Charge]:
    """Return the charges with the measured use of ended jobs, and without those that were given back."""
    charges = dict(reserved)
    for entry in ledger.get_many(charges).values():
        if entry.times_given_back > charges[entry.id].times_given_back:
            del charges[entry.id]
        elif entry.is_final:
            used = {"tokens": entry.charged_tokens, "usd": entry.charged_usd}
            charges[entry.id] = charges[entry.id].model_copy(update=used)
    return charges


def settlement(branches: Branches, day: date, ledger: Ledger) -> list[Update]:
    """Return the commit that settles the day's charges, for polls that will no longer read their jobs."""
    tip, budget = read_shared(branches)
    if not budget or (charges := settled(budget.days.get(day, {}), ledger)) == budget.days.get(day, {}):
        return []
    return [next_commit(tip, budget.model_copy(update={"days": budget.days | {day: charges}}), day, "Settle")]


def next_commit(tip: str | None, budget: SharedBudget, day: date, message: str) -> Update:
    # Yesterday stays for whoever decided before midnight. No history: every new sandbox fetches this branch.
    days = {other: charges for other, charges in budget.days.items() if other >= day - timedelta(days=1)}
    content = budget.model_copy(update={"days": days}).model_dump_json().encode() + b"\n"
    return Update(BRANCH, tip, message, {"budget.json": content}, keep_history=False)
