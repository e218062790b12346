"""Acting on a comment in an approval issue.

An issue's title and text are its author's to write, so neither is read. The issue's number leads to its jobs through
the `announced` branch, and the commenter's login comes from GitHub's event.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from dispatcher.features.approval.announced import AnnouncedBranch
from dispatcher.jobs.approvers import is_among, listed_in
from dispatcher.jobs.find import records_of
from dispatcher.jobs.steer import decide_holds
from dispatcher.reconcile.poll import poll
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service

NOTE_LENGTH = 500


@dataclass(frozen=True)
class Verdict:
    approve: bool
    note: str | None


def read_verdict(text: str) -> Verdict | None:
    """Return a comment's verdict, if it has one.

    The word must come first. What a reply by mail quotes below it is no part of the note.
    """
    match = re.match(r"\ufeff?\s*/(approve|reject)[:,.!]?(?:\s(.*))?\Z", text, re.IGNORECASE | re.DOTALL)
    if not match:
        return None
    note = " ".join(re.split(r"^>", match[2] or "", maxsplit=1, flags=re.MULTILINE)[0].split())
    return Verdict(match[1].lower() == "approve", note[:NOTE_LENGTH] or None)


def may_decide(service: Service, login: str) -> bool:
    repo = service.gha().repo
    # Anyone who can read a repo can comment in it, so with no list it takes the owner.
    return is_among(login, listed_in(service, repo) or [repo.partition("/")[0]])


def carry_out(service: Service, issue: int, login: str, verdict: Verdict) -> list[Entry]:
    """Apply an approver's verdict to the issue's held jobs, and return those."""
    if stale := poll(service, local=False).stale:
        raise stale[0]
    announced_branch = AnnouncedBranch(service.gha())
    announced_branch.refresh()
    ids = [job_id for ask in announced_branch.read().asks.values() if ask.issue == issue for job_id in ask.jobs]
    held = [entry for entry in service.ledger.get_many(ids).values() if entry.reason == "approval"]
    return decide_holds(service, held, approve=verdict.approve, note=verdict.note, by=login) if held else []


def without_run(service: Service, entries: Sequence[Entry]) -> list[str]:
    """Return those of these jobs that wait for a run which GitHub does not have."""
    records = records_of(service, [entry for entry in entries if entry.reason == "runner"])
    runners = service.gha().observe([record for record in records.values() if record.ticket])
    return [job_id for job_id, seen in runners.items() if seen.state in ("unsent", "absent")]
