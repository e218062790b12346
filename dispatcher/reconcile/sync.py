"""Bringing the ledger, and the plain files beside it, up to date with the branches."""

from collections.abc import Iterable, Mapping, Sequence, Set
from pathlib import Path

from dispatcher.reconcile.budget.home import write_budget_file
from dispatcher.reconcile.workdir import Placement, folder_of, mirror
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.ledger.projection import entry_of
from dispatcher.state.service import Service
from dispatcher.state.substrates.base import Substrate
from runner.contract.record import Record
from runner.errors import BranchrunError
from runner.store.jobs import ARCHIVE_BRANCH

# Records are read in batches, so that memory does not grow with the state repo.
BATCH = 1000


def note(
    service: Service, substrate: Substrate, records: Iterable[Record], placed: Mapping[str, Placement] | None = None
) -> list[Entry]:
    """Append these records' lines. `placed` are the jobs just spawned here.

    The caller holds the substrate's lock and the budget lock.
    """
    records, placed = list(records), placed or {}
    before = service.ledger.get_many(record.id for record in records)
    entries, to_mirror = [], []
    for record in records:
        old = before.get(record.id)
        if old and old.state_repo != substrate.state_repo and not _is_renamed(service, old.state_repo, substrate):
            service.tell(
                f"Two state repos hold a job {record.id}. The one in {substrate.state_repo or 'this home'} is ignored."
            )
            continue
        place = placed.get(record.id) or (Placement(old.workdir, old.result_file) if old else Placement())
        workdir = str(folder_of(service, record.id, place.workdir))
        entry = entry_of(record, substrate.state_repo, workdir, place.result_file)
        if entry != old:
            entries.append(entry)
            # Other homes' jobs get a folder only when somebody asks for them: it would cost a download each.
            if record.commit and (record.id in placed or not substrate.state_repo or Path(workdir).is_dir()):
                to_mirror.append((record, entry))
    mirror(service, substrate.store, to_mirror)  # First, so that a final line means that the files are there.
    append(service, entries)
    service.news += [(before.get(entry.id), entry) for entry in entries]
    return entries


def _is_renamed(service: Service, name: str | None, substrate: Substrate) -> bool:
    """Return whether this is another name of the state repo that the settings name, to which its jobs then move."""
    if not (name and substrate.state_repo and substrate.state_repo == service.gha().repo):
        return False
    return service.gha(name).repo_id is not None and service.gha(name).repo_id == service.gha().repo_id


def append(service: Service, entries: Sequence[Entry]) -> None:
    """Write `budget.json` first: a command that waits for a job returns as soon as it sees the job's last line."""
    try:
        if any(entry.budget_day for entry in entries):
            write_budget_file(service, coming=entries)
    finally:
        service.ledger.append(entries)


def sync(
    service: Service, substrate: Substrate, unconfirmed: Sequence[Entry] = (), only: Set[str] | None = None
) -> list[Entry]:
    """Note every branch that has moved, appeared or gone. The caller holds both locks, and has fetched them all.

    With `only`, it has fetched just those jobs, and no other is looked at.
    """
    store, noted = substrate.store, []
    tips, seen = store.tips(only), service.ledger.tips(substrate.state_repo)
    if only is not None:
        seen = {job_id: tip for job_id, tip in seen.items() if job_id in only}
    moved = [job_id for job_id, tip in tips.items() if seen.get(job_id) != tip]
    gone = seen.keys() - tips.keys()

    def unreadable(error: BranchrunError) -> None:
        service.tell(str(error))

    for start in range(0, len(moved), BATCH):
        batch = {job_id: tips[job_id] for job_id in moved[start : start + BATCH]}
        noted += note(service, substrate, store.load(batch, on_unreadable=unreadable).values())
    if len(moved) > 200:
        store.branches.pack_refs()

    archive_tip = store.branches.tips(ARCHIVE_BRANCH).get(ARCHIVE_BRANCH)
    is_new = only is None and archive_tip and archive_tip != service.ledger.archive_seen(substrate.state_repo)
    archive = {}
    if only is None and (gone or is_new or unconfirmed):
        archive = store.archived()
    elif only and (absent := only - tips.keys() - service.ledger.ids_without_branch()):
        store.fetch_archived(absent)
        archive = store.archived(absent)
    gone |= {entry.id for entry in unconfirmed if entry.id in archive}
    wanted = list((archive.keys() - service.ledger.ids()) | (archive.keys() & gone)) if archive else []
    for start in range(0, len(wanted), BATCH):
        batch = {job_id: archive[job_id] for job_id in wanted[start : start + BATCH]}
        noted += note(service, substrate, store.load(batch, archived=True, on_unreadable=unreadable).values())
    if archive_tip and is_new:
        service.ledger.see_archive(substrate.state_repo, archive_tip)

    deleted = [without_branch(service, entry) for entry in service.ledger.get_many(gone - archive.keys()).values()]
    append(service, deleted)
    return noted + deleted


def without_branch(service: Service, entry: Entry) -> Entry:
    if entry.is_final:
        return entry.model_copy(update={"commit": None})
    summary = "Its branch was deleted before the job ended. Spawn it again."
    lost = {"status": "failed", "reason": "lost", "summary": summary, "ts_utc": service.clock(), "commit": None}
    return entry.model_copy(update=lost | {"used_tokens": None, "cost_usd": None})
