"""Writing `pull.json` to the branch of a job that has ended."""

from dataclasses import replace

from dispatcher.config.disk import locked
from dispatcher.jobs.find import record_of
from dispatcher.reconcile.sync import note
from dispatcher.state.editing import until_no_conflict
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.contract.files import PATCH
from runner.contract.pull import Delivery
from runner.contract.record import Record
from runner.store.jobs import Change


def fresh(service: Service, entry: Entry) -> Record:
    """Return the job's record as the state repo has it now."""
    substrate = service.substrate(entry.state_repo)
    with locked(substrate.lock):
        substrate.store.refresh([entry.id])
        with locked(service.home.locks / "budget"):
            note(service, substrate, substrate.store.load(substrate.store.tips([entry.id])).values())
    return record_of(service, entry)


def write_note(service: Service, entry: Entry, before: Delivery | None, new: Delivery) -> bool:
    """Replace the note that was read, and return whether it was still there. If not, only a success replaces it."""
    substrate = service.substrate(entry.state_repo)
    store, is_ours = substrate.store, False
    for attempt in until_no_conflict():
        with attempt, locked(substrate.lock):
            if attempt.retry_state.attempt_number > 1:
                store.refresh([entry.id])
            if not (record := store.load(store.tips([entry.id])).get(entry.id)):
                return False
            theirs, is_ours = record.delivery, record.delivery == before
            wanted = new if is_ours else theirs
            if not is_ours and theirs and new.commit and not theirs.commit:
                wanted = new.model_copy(update={"comment": theirs.comment})
            if wanted != theirs:
                # The page shows the diff, so the patch is given again.
                change = Change(replace(record, delivery=wanted), store.files(record, PATCH))
                record = store.write([change])[entry.id]
            with locked(service.home.locks / "budget"):
                note(service, substrate, [record])
    return is_ours
