"""Which of a group's items a command acts on, and why it skips the others. The rules are pure functions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from dispatcher.jobs.group_table import Row, group_table
from dispatcher.jobs.groups import Item, items_of
from dispatcher.state.ledger.entry import Entry
from runner.contract.files import PATCH
from runner.contract.record import Record

T = TypeVar("T")


@dataclass
class Outcome(Generic[T]):
    """What a command has made of each job that it looked at, by that job's id."""

    results: dict[str, T] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)  # Why the command is not for this job.
    errors: dict[str, str] = field(default_factory=dict)  # What went wrong.


@dataclass(frozen=True)
class Standing:
    """An item as it is now."""

    item: Item
    row: Row  # As `list --group` shows it, so with what later checks have found.
    record: Record | None  # Of its latest job.
    is_built_on: bool  # A later item on the same repo starts from its changes.

    @property
    def job(self) -> Entry:
        return self.item.latest

    @property
    def holder(self) -> Entry:
        """The job whose patch counts as done: its own, or the check that has mended its verdict."""
        passed = [job for job in self.item.jobs if job.checks and job.status == "done"]
        return passed[-1] if passed and self.job.status == "failed" and self.row.status == "done" else self.job


Rule = Callable[[Standing], str | None]  # It returns why an item is skipped.


def standings(group: str, entries: Sequence[Entry], records: Mapping[str, Record]) -> list[Standing]:
    """Return the items, each after those that it comes after."""
    rows = {row.id: row for row in group_table(group, entries).rows}
    items = items_of(sorted(entries, key=lambda entry: entry.created or entry.ts_utc))
    built_on = {(earlier, item.latest.repo) for item in items for earlier in item.latest.after}
    return [
        Standing(item, rows[job.id], records.get(job.id), (job.id, job.repo) in built_on)
        for item in items
        if (job := item.latest)
    ]


def picked(items: Sequence[Standing], rule: Rule, outcome: Outcome[T]) -> list[Standing]:
    """Return those that the rule lets through, and note the others."""
    outcome.skipped |= {each.job.id: why for each in items if (why := rule(each))}
    return [each for each in items if each.job.id not in outcome.skipped]


def _why_nothing_to_use(each: Standing) -> str | None:
    if each.job.dry_run or each.job.is_foreign:
        return "a dry run, or another tool's job"
    if not each.job.is_final:
        return "still open"
    if not (each.record and each.record.commit):
        return "removed"
    return None


def _why_not_settled(each: Standing) -> str | None:
    is_checked = each.row.status in ("queued", "running")
    return _why_nothing_to_use(each) or ("being checked" if is_checked else None)


def why_not_diff(each: Standing) -> str | None:
    if why := _why_nothing_to_use(each):
        return why
    assert each.record and each.record.result
    result = each.record.result
    return None if result.files_changed or PATCH in result.withheld else "no changes"


def why_not_verify(each: Standing, *, has_new_check: bool) -> str | None:
    if why := _why_not_settled(each) or why_not_diff(each):
        return why
    assert each.record and each.record.result
    job, result = each.record.job, each.record.result
    if result.partial or PATCH in result.withheld:
        return "the patch is not whole"
    if not (has_new_check or job.kind.verify):
        return "no check to run, which --verify gives"
    return None


def why_not_pr(each: Standing, *, partial: bool) -> str | None:
    if why := _why_not_settled(each):
        return why
    assert each.record and each.record.result
    is_partial = each.row.reason == "output" and each.record.result.partial
    if is_partial and not partial:
        return "the patch is not whole, and --partial takes the rest"
    if each.row.status == "failed" and not is_partial:
        return "failed"
    if why := why_not_diff(each):
        return why
    if each.row.pr_state in ("merged", "closed"):
        return f"the pull request is {each.row.pr_state}"
    if each.record.is_delivered and not (each.holder.pr_error or each.job.pr_error):
        return "delivered already, so its pull request stays as it is"
    if not (each.record.job.repo and each.record.job.repo.name):
        return "not on a repo on GitHub, but `branchrun apply` takes the changes"
    return "a later step builds on the changes" if each.is_built_on else None


def why_not_retry(each: Standing) -> str | None:
    if why := _why_not_settled(each):
        return why
    assert each.record
    if each.row.status == "done":
        return "done"
    if each.job.status == "done":
        return "done, and only a later check failed, which `branchrun continue ID --verify CMD TASK` can mend"
    if each.record.last("rejected"):
        return "rejected"
    if each.job.reason == "question":
        return "waiting for an answer, which `branchrun continue ID ANSWER` gives"
    if each.row.pr_state in ("merged", "closed"):
        return f"the pull request is {each.row.pr_state}"
    return None


def why_not_resume(each: Standing) -> str | None:
    if why := why_not_retry(each):
        return why
    assert each.record and each.record.result
    never_started = each.job.reason in ("dependency", "budget") and not each.job.started_at
    if each.record.result.resumable or never_started:
        return None
    return "failed with no work that was cut short, which `branchrun retry --group` takes"
