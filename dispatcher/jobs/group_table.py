"""A group as one table: a row for each item, those that need a person first. It is a pure function of the ledger."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import PurePath
from typing import TYPE_CHECKING, Literal, get_args

from dispatcher.jobs.groups import Item, items_of
from dispatcher.state.ledger.entry import Entry
from runner.contract.base import STOPS, Status, Verdict

if TYPE_CHECKING:
    from dispatcher.reconcile.budget.groups import Account

# The most urgent comes first.
Need = Literal["approval", "question", "variables", "failed", "undelivered", "tests_changed", "changes"]
PullNow = Literal["draft", "open", "merged", "closed"]

SIZED = 9  # The first format whose ledger lines have the repo and the size of the change.


@dataclass(frozen=True)
class Size:
    files: int
    added: int
    removed: int


@dataclass(frozen=True)
class Cost:
    """What some jobs have used so far."""

    usd: float | None  # Of those whose cost is known. None if that is none of them.
    unpriced: int  # How many have an unknown cost.
    tokens: int | None  # Of those whose use is known. None if that is none of them.


@dataclass(frozen=True)
class Row:
    id: str  # The last try of the last round.
    jobs: tuple[str, ...]  # All tries, rounds and checks, oldest first.
    repo: str | None
    name: str | None
    title: str
    kind: str
    created: datetime
    status: Status
    reason: str | None
    verdict: Verdict | None
    size: Size | None  # None until it has ended, and where the ledger does not say.
    cost: Cost
    pr_url: str | None
    pr_state: PullNow | None
    pr_state_is_current: bool  # False: it is only what was last noted.
    needs: Need | None
    why: str | None  # The failure, the question, or what kept the pull request back.
    next: str | None  # The command that deals with it.
    is_removed: bool = False
    position: int = 0  # Its place in the whole table, from 1.


@dataclass(frozen=True)
class Totals:
    items: int
    need_a_person: int
    statuses: Mapping[str, int]
    verdicts: Mapping[str, int]
    pull_requests: Mapping[str, int]  # By state. One whose state is not current counts as `unchecked`.
    size: Size
    cost: Cost
    cap_tokens: int | None = None
    cap_usd: float | None = None


@dataclass(frozen=True)
class GroupTable:
    group: str
    rows: Sequence[Row]
    totals: Totals  # Of the whole group, whichever rows are shown.

    def only(self, status: Collection[str] = (), kind: str | None = None, limit: int | None = None) -> "GroupTable":
        """Keep the rows that match, in their order. A limit keeps the newest of them."""
        statuses = {word.lower() for word in status}
        rows = [row for row in self.rows if not statuses or row.status in statuses]
        rows = [row for row in rows if kind is None or row.kind.lower() == kind.lower()]
        newest = sorted(rows, key=lambda row: row.created, reverse=True)[:limit]
        return replace(self, rows=sorted(newest, key=lambda row: row.position))


def group_page_path(group: str) -> str:
    """Return where the `ledger` branch has the group's page. The hash keeps names apart that read the same."""
    digest = hashlib.sha256(group.encode(errors="backslashreplace")).hexdigest()
    readable = re.sub(r"[^a-z0-9]+", "-", group.lower())[:60].strip("-") or "group"
    return f"groups/{digest[:2]}/{readable}-{digest[2:12]}.md"


def group_table(
    group: str,
    entries: Sequence[Entry],
    account: "Account | None" = None,
    pulls: Mapping[str, PullNow] | None = None,
    taken: Collection[str] = (),
) -> GroupTable:
    """Sum up a group's jobs.

    `pulls` has the present state of pull requests, by address. `taken` names the jobs whose patch has been applied.
    """
    entries = sorted(entries, key=lambda entry: entry.created or entry.ts_utc)
    by_id = {entry.id: entry for entry in entries}
    # A later step's patch includes those of the steps before it.
    built_on = {i for later in entries for i in later.after if i in by_id and by_id[i].repo == later.repo}
    dealt_with = {*taken, *built_on}
    items = items_of([_without_lead(entry) if _stands_alone(entry, by_id) else entry for entry in entries])
    rows = [_row(item, pulls or {}, dealt_with) for item in items]
    urgency = {need: rank for rank, need in enumerate((*get_args(Need), None))}
    rows.sort(key=lambda row: (urgency[row.needs], row.reason == "dependency" and row.status == "failed"))
    sizes = [row.size for row in rows if row.size]
    states = {row.pr_url: row.pr_state if row.pr_state_is_current else None for row in rows if row.pr_url}
    totals = Totals(
        items=len(rows),
        need_a_person=sum(bool(row.needs) for row in rows),
        statuses=_tally([row.status for row in rows]),
        verdicts=_tally([row.verdict for row in rows if row.verdict]),
        pull_requests=_tally([state or "unchecked" for state in states.values()]),
        size=Size(sum(s.files for s in sizes), sum(s.added for s in sizes), sum(s.removed for s in sizes)),
        cost=_cost([job for item in items for job in item.jobs]),
        cap_tokens=account.cap_tokens if account else None,
        cap_usd=account.cap_usd if account else None,
    )
    return GroupTable(group, [replace(row, position=place) for place, row in enumerate(rows, 1)], totals)


def repo_of(entry: Entry) -> str | None:
    """Return the job's repo. An old line names it only in its pull request's address."""
    in_address = re.search(r"([^/]+/[^/]+)/pull/\d+$", entry.pr_url or "")
    return entry.repo or (in_address[1] if in_address else None)


def _stands_alone(child: Entry, by_id: Mapping[str, Entry]) -> bool:
    """Return whether a child gets a row: its lead is not here to stand for it, or it is held, and has cost nothing."""
    return bool(child.lead) and (child.lead not in by_id or child.reason == "approval")


def _without_lead(entry: Entry) -> Entry:
    return entry.model_copy(update={"lead": None})


def _tally(words: Sequence[str]) -> dict[str, int]:
    return dict(sorted(Counter(words).items()))


def _cost(jobs: Sequence[Entry]) -> Cost:
    started = [job for job in jobs if job.started_at or job.used_tokens or job.cost_usd or job.is_foreign]
    spending = [job for job in started if job.used_tokens != 0 or job.cost_usd]
    known = [job.cost_usd for job in spending if job.cost_usd is not None]
    usd = round(sum(known), 6) if known or not spending else None
    counted = [job.used_tokens for job in spending if job.used_tokens is not None]
    return Cost(usd, len(spending) - len(known), sum(counted) if counted or not spending else None)


def _checks(item: Item) -> list[Entry]:
    """Return the jobs that check the latest patch again, oldest first. A check can be checked in turn."""
    found = {item.latest.id: item.latest}
    for job in item.jobs:
        if job.checks in found:
            found[job.id] = job
    return list(found.values())[1:]


def _row(item: Item, pulls: Mapping[str, PullNow], dealt_with: Collection[str]) -> Row:
    latest, checks = item.latest, _checks(item)
    judge = next((job for job in reversed(checks) if job.verdict), latest)
    # A check settles what only a verdict had decided. It does not finish work that was cut short.
    outcome = judge if latest.reason in (None, "verify") else latest
    deciding = next((job for job in reversed((latest, *checks)) if not job.is_final), outcome)
    pr_url = next((job.pr_url for job in reversed(item.jobs) if job.pr_url), None)
    noted = [job.pr_state for job in item.jobs if job.pr_state and job.pr_url == pr_url]
    # Only `merged` is for ever.
    current: PullNow | None = "merged" if "merged" in noted else pulls.get(pr_url or "")
    has_size = latest.is_final and bool(latest.format >= SIZED or latest.repo or latest.files_changed)
    row = Row(
        id=latest.id,
        jobs=tuple(job.id for job in item.jobs),
        repo=next(filter(None, map(repo_of, item.jobs)), None),
        name=item.jobs[0].name,
        title=item.jobs[0].title,
        kind=latest.kind,
        created=latest.created or latest.ts_utc,
        status=deciding.status,
        reason=deciding.reason,
        verdict=judge.verdict,
        size=Size(latest.files_changed, latest.lines_added, latest.lines_removed) if has_size else None,
        cost=_cost(item.jobs),
        pr_url=pr_url,
        pr_state=current or (noted[-1] if noted else None),
        pr_state_is_current=bool(current),
        needs=None,
        why=None,
        next=None,
        is_removed=latest.is_final and not (latest.commit or latest.is_foreign),
    )
    if not (need := _need(row, latest, deciding, is_dealt_with=latest.id in dealt_with)):
        return row
    needs, why, command = need
    return replace(row, needs=needs, why=why, next=command and f"branchrun {command}")


def _need(
    row: Row, latest: Entry, deciding: Entry, *, is_dealt_with: bool
) -> tuple[Need, str | None, str | None] | None:
    """Return what the row needs, why, and the command for it."""
    if row.reason == "approval":
        return "approval", None, f"approve {deciding.id}"
    if row.reason == "variables":
        return "variables", deciding.summary, "poll"
    if row.reason == "lost" and not deciding.commit:
        return "failed", deciding.summary, None
    has_been_decided = row.reason == "cancelled" or row.pr_state in ("merged", "closed") or not latest.commit
    if has_been_decided or latest.dry_run or not deciding.is_final:
        return None
    if row.reason == "question":
        return "question", deciding.summary, f"continue {row.id} ANSWER"
    if row.status == "failed":
        if row.reason == "verify" and row.verdict == "tests_changed":
            return "tests_changed", deciding.summary, f"verify {row.id} --may-edit-tests"
        if latest.status == "done":  # Only a later check has failed, and a retry would run the earlier one.
            return "failed", deciding.summary, f"result {deciding.id}"
        return "failed", deciding.summary, f"{'resume' if row.reason in STOPS else 'retry'} {row.id}"
    # A check that mends a verdict stands for the job from then on.
    holder = latest if latest.status == "done" else deciding
    if holder.pr_error:
        return "undelivered", holder.pr_error, f"pr {holder.id}"
    if is_dealt_with or holder.due:
        return None
    if row.verdict == "tests_changed":
        return "tests_changed", None, f"diff {row.id}"
    has_changes = row.size.files if row.size else row.verdict in ("proven", "still_passes")
    if has_changes and not row.pr_url and (row.repo or not row.size):
        is_on_github = row.repo and not PurePath(row.repo).is_absolute()
        return "changes", None, f"{'pr' if is_on_github else 'apply'} {holder.id}"
    return None
