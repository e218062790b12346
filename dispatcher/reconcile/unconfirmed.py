"""Jobs whose ids were printed although nothing showed that their first push had arrived.

The home keeps a copy of each, and the next look at the state repo pushes those that are not there. Both pushes
need the branch to be absent, so only one of them can make it.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from dispatcher.config.disk import replace_file
from dispatcher.reconcile.budget.allowance import Allowance
from dispatcher.reconcile.budget.groups import Account
from dispatcher.reconcile.decide import CUT_SHORT, GIVE_UP_AFTER, RETRY
from dispatcher.state.displaced import why_displaced
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from dispatcher.state.substrates.base import Substrate
from runner.contract.base import FailReason
from runner.contract.files import task_in
from runner.contract.record import Record
from runner.contract.result import Result, Usage
from runner.errors import BranchrunError, PushRefused
from runner.store.branches import Branches, Conflict
from runner.store.jobs import Change, JobStore, branch_of

CAPS = "group-caps.json"  # Only in a copy.


class Copies(Branches):
    """In the embedded repo, but where its reconciler does not look."""

    namespace = "refs/unconfirmed/"


def keep(service: Service, changes: Sequence[Change], caps: Mapping[str, Account]) -> None:
    """Keep these first commits, which have no reservation yet, with the caps that the push gave their groups."""
    forget(service, [change.record.id for change in changes])

    def with_caps(change: Change) -> Change:
        account = caps.get(change.record.job.group or "")
        return replace(change, files={**change.files, CAPS: account.to_bytes()}) if account else change

    JobStore(Copies(service.home.state_repo)).write(list(map(with_caps, changes)))


def forget(service: Service, ids: Sequence[str]) -> None:
    copies = Copies(service.home.state_repo)
    if tips := copies.tips(*map(branch_of, ids)):
        copies.move({branch: (tip, None) for branch, tip in tips.items()})


def given_up(service: Service, entry: Entry, reason: FailReason, why: str) -> Entry:
    """Return the last line of a job that will never have a branch."""
    summary = f"Its push never reached the state repo. {why}"
    last = {"status": "failed", "reason": reason, "summary": summary, "ts_utc": service.known_now(entry.state_repo)}
    return entry.model_copy(update=last | {"used_tokens": 0, "cost_usd": 0.0})


def deliver(service: Service, substrate: Substrate, entries: Sequence[Entry]) -> list[Entry]:
    """Push those that the state repo lacks, and return the last lines of any that never can be.

    The caller holds the substrate's lock, and has fetched. Trouble with these must not stop its other work.
    """
    there, store = substrate.store.records(entry.id for entry in entries), JobStore(Copies(service.home.state_repo))
    copies = store.load(store.tips(entry.id for entry in entries))
    for job_id in copies.keys() & there.keys():
        ours = copies[job_id].job
        if there[job_id].job.fingerprint != ours.fingerprint and not ours.every:
            replace_file(service.home.unsent / job_id, task_in(store.files(copies[job_id])).encode(), sync=True)
            service.tell(why_displaced(service, job_id))
    missing = [entry for entry in entries if entry.id not in there]
    changes = [_again(service, substrate, copies[entry.id], store) for entry in missing if entry.id in copies]
    problem = _push(service, substrate, changes) if changes else None

    def why_never(entry: Entry) -> str | None:
        if entry.id not in copies:
            return "This home has no copy of it."
        is_late = service.now(substrate.state_repo) - entry.ts_utc > GIVE_UP_AFTER
        return str(problem) if problem and (is_late or isinstance(problem, PushRefused)) else None

    ends = [
        given_up(service, entry, "dispatch", f"{why} Spawn it again.") for entry in missing if (why := why_never(entry))
    ]
    if problem and len(ends) < len(missing):
        service.tell(
            f"Job {missing[0].id} has not reached the state repo yet, and the next poll tries again. {problem}"
        )
    return ends


def _push(service: Service, substrate: Substrate, changes: Sequence[Change]) -> BranchrunError | None:
    from dispatcher.state.exposure import exposure

    try:
        if why := exposure(service, substrate.state_repo):
            return PushRefused(why)
        allowance, jobs = Allowance(service, substrate), []
        for change in changes:
            files = dict(change.files)
            if caps := files.pop(CAPS, None):
                allowance.set_caps(Account.model_validate_json(caps))
            jobs.append(replace(change, files=files))
        with suppress(Conflict):  # The first push has arrived after all.
            substrate.store.write(jobs, allowance.updates())
    except BranchrunError as error:
        return error
    return None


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
