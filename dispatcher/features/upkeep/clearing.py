"""Removing many jobs at once: all that have finished, or those of a group."""

from collections.abc import Sequence

from dispatcher.features.upkeep.removal import remove
from dispatcher.jobs.find import is_in_sight
from dispatcher.jobs.picks import Outcome
from dispatcher.jobs.taken import only_copies
from dispatcher.reconcile.poll import poll
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.pages.words import count


def remove_finished(service: Service, *, force: bool) -> Outcome[Entry]:
    """Remove what nothing is waiting for. Only with `force` does that include work which nobody has taken."""
    service.refuse_inside_job()
    polled = poll(service)
    if polled.stale:  # An open job that we cannot see might need one of them.
        raise polled.stale[0]
    ids = [job_id for state_repo in (None, *polled.state_repos) for job_id in service.ledger.tips(state_repo)]
    entries = sorted(service.ledger.get_many(ids).values(), key=lambda entry: entry.created or entry.ts_utc)
    ours, in_use = [entry for entry in entries if is_in_sight(service, entry)], _in_use(service, entries)
    kept = {entry.id: in_use[entry.id] for entry in ours if entry.id in in_use}
    if not force:
        untaken = only_copies(service, [entry for entry in ours if entry.id not in kept], entries)
        why = "nobody has taken the patch or output. `apply`, `pr` and `result --out` take it, and --force removes it"
        kept |= {entry.id: why for entry in ours if entry.id in untaken}
    removed = remove(service, [entry for entry in ours if entry.id not in kept])
    return Outcome({entry.id: entry for entry in removed}, kept)


def remove_group(service: Service, entries: Sequence[Entry]) -> list[Entry]:
    """Remove all that can go, and then raise for any that has not stopped, or that an open job needs."""
    entries, needed = list(service.ledger.get_many(entry.id for entry in entries).values()), _needed(service)
    free = [entry for entry in entries if entry.is_final and entry.id not in needed]
    if 0 < len(free) < len(entries):
        remove(service, free)
        service.tell(f"Removed {count(len(free), 'job')}, and kept {len(entries) - len(free):,}.")
    return remove(service, entries)


def _needed(service: Service) -> set[str]:
    return {other for entry in service.ledger.open() for other in (*entry.after, entry.lead) if other}


def _in_use(service: Service, entries: Sequence[Entry]) -> dict[str, str]:
    """Return why each job must stay. Of several reasons the last counts."""
    ledger, by_round = service.ledger, sorted(entries, key=lambda entry: entry.round)
    lasting = {beat.id for beat in ledger.heartbeats() if beat.reason != "cancelled"}
    lasting |= {*{entry.thread: entry.id for entry in by_round if entry.thread_type == "ask"}.values()}
    reasons = {
        "the latest round of a heartbeat or an `ask` thread": lasting,
        "polls follow up the pull request": {entry.id for entry in ledger.listening()},
        "a pull request or a comment is still to come": {entry.id for entry in ledger.due()},
        "needed by an open job": _needed(service),
        "still open": {entry.id for entry in entries if not entry.is_final},
    }
    return {job_id: why for why, ids in reasons.items() for job_id in ids}
