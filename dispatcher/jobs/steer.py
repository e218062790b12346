"""Approving, rejecting and cancelling."""

import getpass
import os
import time
from collections.abc import Callable, Sequence

from dispatcher.jobs.approvers import require_approver
from dispatcher.jobs.find import records_of
from dispatcher.jobs.follow import wait
from dispatcher.reconcile.decide import End
from dispatcher.reconcile.plan import ended
from dispatcher.reconcile.poll import open_records, reconcile
from dispatcher.reconcile.react import react
from dispatcher.reconcile.unconfirmed import forget, given_up
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from dispatcher.state.substrates.base import Substrate
from runner.admit.claim import cancelled
from runner.contract.events import Event
from runner.contract.record import Record
from runner.contract.secrets import Redactor
from runner.errors import BadInput, BranchrunError, CredentialsError
from runner.store.jobs import Change

# A runner on GitHub looks for requests every 15 seconds, and then needs a few to stop and publish.
CONFIRM_SECONDS = 90
FORCE_SECONDS = 10


def who(service: Service, entries: Sequence[Entry]) -> str:
    """Return the token's owner where GitHub is involved or must vouch for an approver, else this machine's user."""
    if service.settings.approvers or any(entry.state_repo for entry in entries):
        try:
            return service.login()
        except CredentialsError:
            return "a token with no user"
    return getpass.getuser()


def _redacted(note: str | None) -> str | None:
    return note and Redactor.for_keys(os.environ).text(note)


def amend(
    service: Service, entries: Sequence[Entry], change: Callable[[Record, Substrate], Change | None]
) -> list[Entry]:
    """Change those of these jobs that are still open, and carry out what follows."""
    ids = {entry.id for entry in entries}
    for state_repo in {entry.state_repo for entry in entries if not entry.is_final}:
        substrate = service.substrate(state_repo)

        def ours(record: Record, substrate: Substrate = substrate) -> Change | None:
            return change(record, substrate) if record.id in ids else None

        for error in reconcile(service, substrate, ours).stale:
            service.tell(str(error))
    react(service)
    found = service.ledger.get_many(ids)
    return [found[entry.id] for entry in entries]


def decide_holds(
    service: Service, entries: Sequence[Entry], *, approve: bool, note: str | None, by: str | None = None
) -> list[Entry]:
    """Approve or reject those that are held. `by` is for a caller that has itself established who is asking."""
    service.refuse_inside_job()
    if not (held := [entry for entry in entries if entry.reason == "approval"]):
        raise BadInput(
            f"Job {entries[0].id} is {entries[0].status}, and not held. `branchrun list` shows which jobs are."
        )
    by = by or who(service, held)
    require_approver(service, held, by)
    event = Event(type="approved" if approve else "rejected", by=by, detail=_redacted(note))
    return amend(service, held, lambda record, at: _with_event(service, record, at, event) if record.held else None)


def _with_event(service: Service, record: Record, substrate: Substrate, event: Event) -> Change:
    return Change(record).with_events(event.model_copy(update={"ts": service.now(substrate.state_repo)}))


def cancel(
    service: Service,
    entries: Sequence[Entry],
    *,
    force: bool = False,
    note: str | None = None,
    confirm: bool = True,
    by: str | None = None,
) -> list[Entry]:
    """Cancel the jobs, and return them once they have stopped, or once it has taken too long."""
    service.refuse_inside_job()
    foreign = [entry for entry in entries if entry.is_foreign and not entry.is_final]
    service.ledger.append([entry.model_copy(update={"status": "failed", "reason": "cancelled"}) for entry in foreign])
    if all(entry.is_final for entry in entries):
        return list(entries)
    event = Event(type="cancel", by=by or who(service, entries), detail=_redacted(note))
    asked = [entry for entry in entries if not entry.is_final]
    entries = amend(
        service, entries, lambda record, at: None if record.cancel else _with_event(service, record, at, event)
    )
    entries = _drop_undelivered(service, entries)
    _stop_runners(service, asked, force=False)
    if confirm or force:
        entries = wait(service, entries, _patience(entries, force))
    if force and not all(entry.is_final for entry in entries):
        _stop_runners(service, asked, force=True)
        time.sleep(0.2)

        def end(record: Record, substrate: Substrate) -> Change:
            return ended(Change(record), End("cancelled", cancelled(record.cancel or event)), service, substrate)

        entries = amend(service, entries, end)
    return entries


def _drop_undelivered(service: Service, entries: Sequence[Entry]) -> list[Entry]:
    """End those that a fresh look has neither found in their state repo nor been able to push there."""
    stuck = [entry for entry in entries if not (entry.is_final or entry.commit)]
    there = records_of(service, stuck)
    ends = {e.id: given_up(service, e, "cancelled", "It was cancelled.") for e in stuck if e.id not in there}
    if ends:
        service.ledger.append(list(ends.values()))
        forget(service, list(ends))
    return [ends.get(entry.id, entry) for entry in entries]


def _patience(entries: Sequence[Entry], force: bool) -> float:
    if not force:
        return CONFIRM_SECONDS
    return FORCE_SECONDS if any(entry.state_repo for entry in entries) else 2


def _stop_runners(service: Service, entries: Sequence[Entry], *, force: bool) -> None:
    """Stop the runners that have nothing left to do. One that also has other jobs ends only the cancelled ones."""
    records = records_of(service, entries)
    for state_repo in {entry.state_repo for entry in entries}:
        substrate = service.substrate(state_repo)
        wanted = [other for other in open_records(service, substrate) if not (other.cancel or other.job.lead)]
        # A run that is at work may take a further job of its group at any moment. It sees the request by itself.
        busy, groups = {other.ticket for other in wanted}, {other.job.group for other in wanted if not force} - {None}
        ours = (records[entry.id] for entry in entries if entry.state_repo == state_repo and entry.id in records)
        idle = {
            record.ticket: record
            for record in ours
            if record.ticket
            and record.ticket not in busy
            and not (record.job.lead or (record.claim and record.job.group in groups))
        }
        try:
            for job_id, seen in substrate.observe(list(idle.values())).items():
                if seen.state in ("alive", "blocked", "unknown"):
                    substrate.stop(records[job_id], seen, force=force)
        except BranchrunError as error:  # The request is on the branch, where the runner will see it.
            service.tell(str(error))
