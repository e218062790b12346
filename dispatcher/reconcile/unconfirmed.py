"""Jobs whose ids were printed although nothing showed that their first push had arrived.

The home keeps a copy of each, and the next look at the state repo pushes those that are not there. Both pushes
need the branch to be absent, so only one of them can make it.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from dispatcher.reconcile.decide import CUT_SHORT, GIVE_UP_AFTER, RETRY
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from dispatcher.state.substrates.base import Substrate
from runner.contract.record import Record
from runner.contract.result import Result, Usage
from runner.errors import PushRefused
from runner.store.branches import Branches, Conflict
from runner.store.jobs import Change, JobStore, branch_of


class Copies(Branches):
    """In the embedded repo, but where its reconciler does not look."""

    namespace = "refs/unconfirmed/"


def keep(service: Service, changes: Sequence[Change]) -> None:
    """Keep these first commits, which have no reservation yet."""
    store = JobStore(Copies(service.home.state_repo))
    forget(service, [change.record.id for change in changes])
    store.write(changes)


def forget(service: Service, ids: Sequence[str]) -> None:
    copies = Copies(service.home.state_repo)
    if tips := copies.tips(*map(branch_of, ids)):
        copies.move({branch: (tip, None) for branch, tip in tips.items()})


def deliver(service: Service, substrate: Substrate, entries: Sequence[Entry]) -> list[Entry]:
    """Push those that the state repo lacks, and return the last lines of any that cannot be pushed.

    The caller holds the substrate's lock, and has fetched.
    """
    there = substrate.store.records(entry.id for entry in entries)
    for entry in entries:
        if entry.id in there and there[entry.id].job.fingerprint != entry.fingerprint:
            service.tell(f"Another machine's job took the id {entry.id} first. Yours never started: spawn it again.")
    missing = [entry for entry in entries if entry.id not in there]
    store = JobStore(Copies(service.home.state_repo))
    copies = store.load(store.tips(entry.id for entry in missing))
    why = "This home has no copy of it."
    try:
        if copies and (problem := _exposure(service, substrate)):
            raise PushRefused(problem)
        with suppress(Conflict):  # The first push has arrived after all.
            substrate.store.write([_again(service, substrate, record, store) for record in copies.values()])
    except PushRefused as refusal:
        why, copies = str(refusal), {}
    last = {"status": "failed", "reason": "dispatch", "used_tokens": 0, "cost_usd": 0.0, "ts_utc": service.clock()}
    last["summary"] = f"Its push never reached the state repo. {why} Spawn it again."
    return [entry.model_copy(update=last) for entry in missing if entry.id not in copies]


def _exposure(service: Service, substrate: Substrate) -> str | None:
    from dispatcher.state.exposure import exposure

    return exposure(service, substrate.state_repo)


def _again(service: Service, substrate: Substrate, record: Record, copies: JobStore) -> Change:
    job, now = record.job, service.now(substrate.state_repo)
    change = Change(replace(record, commit=None, tree=""), copies.files(record))
    if job.mission:  # Its place in the mission was in the same push, and only the door gives one.
        summary = f"Its push never reached the state repo, and its mission may have moved on. {RETRY}"
    elif now - job.created > GIVE_UP_AFTER:
        summary = CUT_SHORT
    else:
        return change
    result = Result.of(job, "dispatch", summary, usage=Usage.nothing(), finished_at=now)
    return replace(change, record=replace(change.record, result=result))
