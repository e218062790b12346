"""Removing finished jobs. Their records move to the archive, so results stay readable and ids stay taken."""

import time
from collections.abc import Sequence
from datetime import timedelta

from dispatcher.config.disk import locked
from dispatcher.jobs.find import is_in_sight
from dispatcher.jobs.taken import marks_of, only_copies
from dispatcher.reconcile.poll import catch_up, poll
from dispatcher.state.editing import until_no_conflict
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from dispatcher.state.substrates.base import Substrate
from dispatcher.state.substrates.tickets import look_up
from runner.contract.files import RECORD_FILES
from runner.contract.job import is_safe_id
from runner.errors import BadInput, StillPending
from runner.pages.words import count, some
from runner.store import live
from runner.store.branches import Update
from runner.store.jobs import ARCHIVE_BRANCH, archive_folder, branch_of
from runner.work import scratch
from runner.work.environment.cache import Cache

# Branches to one push.
BATCH = 500
# A ticket is made a moment before the commit that mentions it, and its log may explain a recent failure.
TICKET_DAYS = 2


def needed_jobs(service: Service) -> dict[str, Entry]:
    """Return the jobs that open ones come after, continue or belong to, each with one of those."""
    return {other: entry for entry in service.ledger.open() for other in (*entry.after, entry.lead) if other}


def in_use(service: Service, entries: Sequence[Entry]) -> dict[str, str]:
    """Return why each job must stay. Of several reasons the last counts."""
    ledger, by_round = service.ledger, sorted(entries, key=lambda entry: entry.round)
    # The next round of a lasting thread is made from the branch of its latest.
    lasting = {beat.id for beat in ledger.heartbeats() if beat.reason != "cancelled"}
    lasting |= {*{entry.thread: entry.id for entry in by_round if entry.thread_type == "ask"}.values()}
    reasons = {
        "the latest round of a heartbeat or an `ask` thread": lasting,
        "polls follow up the pull request": {entry.id for entry in ledger.listening()},
        "a pull request or a comment is still to come": {entry.id for entry in ledger.due()},
        "needed by an open job": needed_jobs(service).keys(),
        "still open": {entry.id for entry in entries if not entry.is_final},
    }
    return {job_id: why for why, ids in reasons.items() for job_id in ids}


def with_branches(service: Service) -> list[Entry]:
    """Return the jobs that have not been removed, oldest first and as they are now."""
    polled = poll(service)
    if polled.stale:  # An open job that we cannot see might need one of them.
        raise polled.stale[0]
    ids = [job_id for state_repo in (None, *polled.state_repos) for job_id in service.ledger.tips(state_repo)]
    return sorted(service.ledger.get_many(ids).values(), key=lambda entry: entry.created or entry.ts_utc)


def remove(service: Service, entries: Sequence[Entry]) -> list[Entry]:
    service.refuse_inside_job()
    entries = list(service.ledger.get_many(entry.id for entry in entries).values())
    needed = needed_jobs(service)
    for entry in entries:
        if not entry.is_final:
            raise StillPending(f"Job {entry.id} has not stopped yet. Wait a little, or add --force.")
        if other := needed.get(entry.id):
            which = f"Job {other.id}" if is_in_sight(service, other) else "A job of another project"
            raise BadInput(f"{which} is open and needs {entry.id}. Wait for it, or remove both.")
    for state_repo in {entry.state_repo for entry in entries if entry.commit}:
        ids = [entry.id for entry in entries if entry.commit and entry.state_repo == state_repo]
        _archive(service, service.substrate(state_repo), ids)
    for entry in entries:
        _remove_folders(service, entry.id)
    with locked(service.home.brain_lock):  # It holds their answers, and those that other homes have removed.
        if service.home.brain_index.exists():
            service.home.brain_index.unlink()
    return list(service.ledger.get_many(entry.id for entry in entries).values())


def collect_garbage(
    service: Service, done_days: float | None = None, failed_days: float | None = None, *, dry_run: bool = False
) -> list[Entry]:
    """Remove the jobs that ended long enough ago and hold no work that waits to be taken, and return them."""
    service.refuse_inside_job()
    entries, settings = with_branches(service), service.settings
    days = {
        "done": settings.keep_done_days if done_days is None else done_days,
        "failed": settings.keep_failed_days if failed_days is None else failed_days,
    }
    needed = in_use(service, entries)
    now = {state_repo: service.now(state_repo) for state_repo in {entry.state_repo for entry in entries}}
    old = [
        entry
        for entry in entries
        if entry.id not in needed and now[entry.state_repo] - entry.ts_utc >= timedelta(days=days[entry.status])
    ]
    if kept := only_copies(service, old, entries):
        service.tell(
            f"Kept {count(len(kept), 'old job')} whose patch or output nobody has taken: {some(sorted(kept))}. "
            "`apply`, `pr` and `result --out` take it, and `rm` removes it."
        )
        old = [entry for entry in old if entry.id not in kept]
    if freed := Cache.among(service.home.tools).trim(dry_run=dry_run):
        service.tell(f"{'Would remove' if dry_run else 'Removed'} {freed / 10**6:,.0f} MB of cached set-ups.")
    if dry_run:
        return old
    removed = remove(service, old)
    _sweep(service)
    if any(not entry.state_repo for entry in removed):
        # Without --cruft, each object that is too young to prune would be written out as a file of its own.
        service.local.store.branches.git("gc", "--quiet", "--cruft", "--prune=1.hour.ago")
    return removed


def _archive(service: Service, substrate: Substrate, ids: Sequence[str]) -> None:
    """Move these jobs to the archive. Each push deletes some branches and archives them, or does neither."""
    store, left = substrate.store, list(ids)
    for attempt in until_no_conflict():
        with attempt, locked(substrate.lock):
            catch_up(service, substrate)
            needed = needed_jobs(service)
            tips = list(store.tips(job_id for job_id in left if job_id not in needed).items())
            for start in range(0, len(tips), BATCH):
                batch = dict(tips[start : start + BATCH])
                records = zip(batch, store.branches.read(list(batch.values()), RECORD_FILES), strict=True)
                files: dict[str, bytes | None] = {
                    f"{archive_folder(job_id)}/{name}": data
                    for job_id, found in records
                    for name, data in found.items()
                }
                files |= dict.fromkeys(map(marks_of, batch))
                tip = store.branches.tips(ARCHIVE_BRANCH).get(ARCHIVE_BRANCH)
                deletions = [Update(branch_of(job_id), commit, delete=True) for job_id, commit in batch.items()]
                sweep = [live.addition(asks_for_sweep=True)] if substrate.state_repo else []
                archive = Update(ARCHIVE_BRANCH, tip, f"Archive {len(batch)} jobs", files)
                store.branches.write([archive, *sweep, *deletions])
            catch_up(service, substrate)


def _remove_folders(service: Service, job_id: str) -> None:
    """Remove a job's folders, but only the home's own. A --workdir is the user's."""
    for folder in (service.home.subagents / job_id, service.home.scratch / job_id):
        if is_safe_id(job_id) and folder.is_dir() and not folder.is_symlink():
            scratch.remove(folder)


def _sweep(service: Service) -> None:
    """Remove what other homes' removals and killed runners have left here."""
    home = service.home
    for entry in service.ledger.get_many(folder.name for folder in home.subagents.glob("*")).values():
        if entry.is_final and not (entry.commit or entry.is_foreign):
            _remove_folders(service, entry.id)
    for path in home.tickets.glob("*"):
        if time.time() - path.stat().st_mtime > TICKET_DAYS * 86400 and not look_up(home.tickets, path.stem)[0]:
            path.unlink(missing_ok=True)
