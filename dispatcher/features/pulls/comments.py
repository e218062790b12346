"""Posting a job's comment exactly once.

GitHub takes no key for a repeat. So the comment is claimed on the job's branch first, and carries the claim's mark.
"""

import secrets
from datetime import timedelta

from dispatcher.features.pulls.notes import write_note
from dispatcher.jobs.pulls.api import WRITE_PULLS, RepoApi
from dispatcher.state.github.errors import Paused
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.contract.pull import Comment, Delivery
from runner.contract.record import Record
from runner.errors import BranchrunError, Unreachable
from runner.pages.comment import comment, signed

# How long whoever has claimed a comment has to post it, before another may.
GRACE = timedelta(minutes=2)


def settle(service: Service, entry: Entry, record: Record, note: Delivery, api: RepoApi | None) -> None:
    """Write the note, and post the comment that the job owes. `api` is that of the comment's repo."""
    subject, before, claim = record.comments_on, record.delivery, note.comment
    text = subject and comment(record, note, service.substrate(entry.state_repo).store.web_url)
    if not (subject and text and api) or (claim and claim.posted):
        write_note(service, entry, before, note.model_copy(update={"settled": True}))
        return
    path, permission = f"/issues/{subject.number}/comments", WRITE_PULLS if subject.is_pull else "Issues: write"
    now = service.now(entry.state_repo)
    if claim:
        written = api.rest.items(f"/repos/{api.name}{path}", f"read {subject}", permission)
        if any(claim.mark in (each.get("body") or "") for each in written):
            write_note(service, entry, before, _with(note, claim, posted=True, error=None, settled=True))
            return
        if now - claim.at < GRACE:
            write_note(service, entry, before, note)
            return
    claim = Comment(mark=claim.mark if claim else secrets.token_hex(16), at=now)
    claimed = _with(note, claim, settled=False)
    if not write_note(service, entry, before, claimed):
        return
    try:
        api.send("POST", path, "comment", permission, body=signed(text, claim.mark))
    except BranchrunError as error:
        at = now - GRACE if isinstance(error, Paused) else now  # That one has had no effect.
        failed = _with(note, claim, error=str(error), at=at, settled=not isinstance(error, Unreachable))
        write_note(service, entry, claimed, failed)
        raise
    write_note(service, entry, claimed, _with(note, claim, posted=True, settled=True))


def _with(note: Delivery, claim: Comment, *, settled: bool, **fields: object) -> Delivery:
    return note.model_copy(update={"comment": claim.model_copy(update=fields), "settled": settled})
