"""Removing many jobs at once: all that have finished, or those of a group."""

from collections.abc import Sequence

from dispatcher.features.upkeep.removal import in_use, needed_jobs, remove, with_branches
from dispatcher.jobs.find import is_in_sight
from dispatcher.jobs.picks import Outcome
from dispatcher.jobs.taken import only_copies
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.pages.words import count


def remove_finished(service: Service, *, force: bool) -> Outcome[Entry]:
    """Remove what nothing is waiting for. Only with `force` does that include work which nobody has taken."""
    service.refuse_inside_job()
    entries = with_branches(service)
    ours, reasons = [entry for entry in entries if is_in_sight(service, entry)], in_use(service, entries)
    kept = {entry.id: reasons[entry.id] for entry in ours if entry.id in reasons}
    if not force:
        untaken = only_copies(service, [entry for entry in ours if entry.id not in kept], entries)
        why = "nobody has taken the patch or output. `apply`, `pr` and `result --out` take it, and --force removes it"
        for entry in ours:  # A later try stands for its job, and is how a group leads to that work.
            if entry.id in untaken or entry.retry_of in untaken:
                untaken.add(entry.id)
                kept.setdefault(entry.id, why)
    removed = remove(service, [entry for entry in ours if entry.id not in kept])
    return Outcome({entry.id: entry for entry in removed}, kept)


def remove_group(service: Service, entries: Sequence[Entry]) -> list[Entry]:
    """Remove all that can go, and then raise for any that has not stopped, or that an open job needs."""
    entries, needed = list(service.ledger.get_many(entry.id for entry in entries).values()), needed_jobs(service)
    free = [entry for entry in entries if entry.is_final and entry.id not in needed]
    if 0 < len(free) < len(entries):
        remove(service, free)
        service.tell(f"Removed {count(len(free), 'job')}, and kept {len(entries) - len(free):,}.")
    return remove(service, entries)
