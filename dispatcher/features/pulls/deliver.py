"""Delivering a job's pull request and comment: by any poll that has a token for it, or by `pr`.

GitHub lets a token create 80 pull requests and comments a minute, and 500 an hour. What it refuses waits for a later
poll. These requests use the code repo's token, which has 5,000 an hour, and not the 1,000 that a repo's runs share.
"""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from dispatcher.config.disk import locked, replace_file
from dispatcher.features.pulls.comments import settle
from dispatcher.features.pulls.notes import fresh, write_note
from dispatcher.features.pulls.push import ChangesWorkflows
from dispatcher.features.pulls.update import Update
from dispatcher.jobs.code.clone import Clone
from dispatcher.jobs.code.patches import Patches
from dispatcher.jobs.find import current, record_of
from dispatcher.jobs.follow import is_overdue
from dispatcher.jobs.pulls.api import RepoApi, is_workflow_of
from dispatcher.jobs.pulls.thread import Thread
from dispatcher.jobs.taken import mark_taken
from dispatcher.reconcile.poll import poll
from dispatcher.spawn.pull_options import with_wishes
from dispatcher.spawn.request import PullText
from dispatcher.spawn.resolve import digest
from dispatcher.state.github.errors import Refused
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.contract.job import Job
from runner.contract.pull import Delivery, PullPlan
from runner.contract.record import Record
from runner.errors import BadInput, BranchrunError, CredentialsError, Unreachable
from runner.store.remote import patiently

# After a failure, only `poll` and `pr` try again within this time.
PAUSE_SECONDS = 60
GIVEN_UP_AFTER = timedelta(days=7)


@dataclass(frozen=True)
class PullRequest:
    url: str
    number: int
    branch: str
    created: bool  # False: the thread had it already.


def deliver_due(service: Service, entries: Sequence[Entry], *, is_asked: bool = False) -> None:
    """Deliver those that this machine has a token for. `is_asked` says that somebody has run `poll`."""
    if os.environ.get("BRANCHRUN_JOB_ID"):
        return
    latest = service.ledger.get_many(entry.id for entry in entries).values()
    due = [each for each in latest if each.due]
    for entry in sorted(due, key=lambda each: (_is_of_another_run(each), each.created or each.ts_utc)):
        if _is_of_another_run(entry) and not is_overdue(service, entry):
            continue  # A batch's runs end together, and each would go through all of its pull requests.
        failed = service.home.cache / "undelivered" / entry.id
        if not is_asked and failed.exists() and 0 <= time.time() - failed.stat().st_mtime < PAUSE_SECONDS:
            continue
        try:
            job = record_of(service, entry).job
            if _is_for_us(service, entry, job, is_asked):
                with _turn(service, entry) as record:
                    if record.is_due:
                        _deliver(service, entry, record)
            failed.unlink(missing_ok=True)
        except (BranchrunError, OSError) as error:
            replace_file(failed, b"")
            service.tell(f"Job {entry.id} has not reached GitHub. {error}")


def _is_of_another_run(entry: Entry) -> bool:
    """Return whether this is the last step of a run of jobs, and the job has had a run of its own."""
    if not (os.environ.get("BRANCHRUN_JOBS") and is_workflow_of(entry.state_repo) and entry.run_url):
        return False
    return f"/runs/{os.environ.get('GITHUB_RUN_ID')}/" not in f"{entry.run_url}/"


def _has_own_token(entry: Entry, job: Job) -> bool:
    """Return whether this is where the job's delivery was meant to be made, so that a refusal here is final."""
    if job.substrate == "local":
        return True
    return bool(job.write_secret and (os.environ.get(job.write_secret) or is_workflow_of(entry.state_repo)))


def _is_for_us(service: Service, entry: Entry, job: Job, is_asked: bool) -> bool:
    """Return whether to try. Another token stands in for the job's secret only once its run has had its time."""
    if _has_own_token(entry, job):
        return True
    if is_workflow_of(entry.state_repo):
        return RepoApi.for_job(service, job, _name_of(service, job)).has_secret
    return not job.write_secret or is_asked or is_overdue(service, entry)


@contextmanager
def _turn(service: Service, entry: Entry) -> Iterator[Record]:
    """Keep this home's other processes from the thread. Other homes may be at it too, which only costs requests."""
    first = Thread.of(service, entry).records[0]
    with locked(service.home.locks / f"pull-{digest(first.id)[:2]}"):
        yield fresh(service, entry)


def _deliver(service: Service, entry: Entry, record: Record) -> None:
    job, now = record.job, service.now(entry.state_repo)
    note, failure = record.delivery or Delivery(at=now), None
    is_late = now - entry.ts_utc > GIVEN_UP_AFTER
    if record.wants_push and not note.comment:  # The comment says how the push went, so that is over.
        update, failure = _update(service, entry, record)
        is_refused = isinstance(failure, CredentialsError) or (isinstance(failure, Refused) and failure.status == 404)
        if failure and is_refused and not (_has_own_token(entry, job) or is_late):
            raise failure
        note = _noted(note, update, failure, job.id)
    if isinstance(failure, Unreachable | OSError) and not is_late:
        write_note(service, entry, record.delivery, note)
        raise failure
    subject = record.comments_on
    api = RepoApi.for_job(service, job, subject.repo) if subject and not is_late else None
    try:
        settle(service, entry, record, note, api)
    finally:
        _mark_taken(service, entry, record, note)
    if failure:
        raise failure


def _update(
    service: Service,
    entry: Entry,
    record: Record,
    wishes: PullText | None = None,
    base: str | None = None,
    *,
    ready: bool = False,
    partial: bool = False,
) -> tuple[Update | None, Exception | None]:
    """Try to bring the pull request up to date. Return how far that got, and what stopped it."""
    update = None
    try:
        thread, job = Thread.of(service, entry), record.job
        plan = thread.plan(record.pull or thread.round.pull) or PullPlan()
        if wishes:
            plan = with_wishes(service, plan, wishes)
        if base and plan.number and base != plan.base:
            raise BadInput(f"{plan.url} is open already, and targets {plan.base}. Change its base on GitHub.")
        if base:
            plan = plan.model_copy(update={"base": base})
        api = RepoApi.for_job(service, job, _name_of(service, job), own_token=wishes is not None)
        if plan.number and not thread.has_pull_in(api.name):
            raise BadInput(f"The thread's pull request, {plan.url}, is in another repo. Use `apply`, or a new job.")
        update = Update(service, api, Patches(service, entry), thread, plan, ready=ready, partial=partial)
        patiently()(update.run)
        if thread.round.id != record.id and update.commit:  # The thread does not know the job that checks its round.
            _note_on_round(service, thread.round, update)
    except (BranchrunError, OSError) as error:
        return update, error
    return update, None


def _name_of(service: Service, job: Job) -> str:
    clone = Clone.around(Path(job.repo.path)) if job.repo and job.repo.path and not job.repo.name else None
    names = [job.repo and job.repo.name, *(clone.remotes(service.access.host).values() if clone else ())]
    if not (name := next(filter(None, names), None)):
        raise BadInput(f"Job {job.id} did not work on a repo on GitHub. `branchrun apply {job.id}` takes its changes.")
    return name


def _noted(note: Delivery, update: Update | None, failure: Exception | None, job_id: str) -> Delivery:
    error = failure and str(failure)
    if error and "`branchrun " not in error:
        error += f" Then `branchrun pr {job_id}` tries again."
    note = note.model_copy(update={"changes_workflows": isinstance(failure, ChangesWorkflows)})
    if not (update and update.plan.number):
        return note.model_copy(update={"error": error})
    fields = {"pull": update.done, "state": update.state, "commit": update.commit, "error": error or update.shortfall}
    return note.model_copy(update=fields)


def _note_on_round(service: Service, record: Record, update: Update) -> None:
    if entry := service.ledger.get(record.id):
        note = record.delivery or Delivery(at=service.now(entry.state_repo), settled=not record.comments_on)
        write_note(service, entry, record.delivery, _noted(note, update, None, record.id))


def _mark_taken(service: Service, entry: Entry, before: Record, note: Delivery) -> None:
    if note.commit and not before.is_delivered:
        mark_taken(service, {entry.id, *Patches(service, entry).ancestors()}, "patch")


def open_pull_request(
    service: Service, job_id: str, wishes: PullText, base: str | None, *, ready: bool, partial: bool
) -> PullRequest:
    """Open the thread's pull request with this job's changes, or add them to it. A repeat changes nothing."""
    service.refuse_inside_job()
    entry = current(service, job_id)
    if entry.state_repo:  # Another machine may have opened it for another round.
        poll(service, remote=[entry.state_repo], local=False)
    Patches(service, entry).require_ended()
    with _turn(service, entry) as record:
        note = record.delivery or Delivery(at=service.known_now(entry.state_repo))
        if note.pull and note.commit and not note.error and not (wishes.model_fields_set or base or ready):
            return _shown(note.pull, created=False)
        if wishes.branch and not Thread.of(service, entry).noted:  # Or a repeat without it would open a second one.
            named = with_wishes(service, record.pull or PullPlan(), PullText(branch=wishes.branch))
            write_note(service, entry, record.delivery, note := note.model_copy(update={"pull": named}))
            record = record_of(service, entry)
        update, failure = _update(service, entry, record, wishes, base, ready=ready, partial=partial)
        note = _noted(note, update, failure, entry.id)
        if not failure or (record.job.pull and not record.is_delivered) or (update and update.created):
            is_over = note.settled or not (failure or record.comments_on)
            try:
                write_note(service, entry, record.delivery, note.model_copy(update={"settled": is_over}))
            except (BranchrunError, OSError) as error:
                service.tell(f"The pull request could not be noted on the job's branch. {error}")
            _mark_taken(service, entry, record, note)
    if failure:
        raise failure
    assert update
    if update.shortfall:
        service.tell(update.shortfall)
    return _shown(update.plan, created=update.created)


def _shown(plan: PullPlan, *, created: bool) -> PullRequest:
    return PullRequest(str(plan.url), plan.number or 0, str(plan.branch), created)
