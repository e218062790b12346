"""Starting the next round of a thread."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from dispatcher.config.disk import locked
from dispatcher.config.userfiles import validate
from dispatcher.jobs.find import find, record_of, records_of, rounds_of
from dispatcher.jobs.follow import wait
from dispatcher.reconcile.poll import poll
from dispatcher.spawn.inputs import read_task
from dispatcher.spawn.lead_config import team_of
from dispatcher.spawn.repeats import Differs
from dispatcher.spawn.request import Request, names_no_code
from dispatcher.spawn.resolve import digest, input_marks
from dispatcher.spawn.submit import OnDurable, spawn
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.admit import rounds
from runner.admit.environment import without_environment
from runner.contract.files import ATTACHMENTS, under
from runner.contract.job import EXCERPT_LENGTH
from runner.contract.record import Record
from runner.errors import BadInput, StillPending


class RoundTaken(StillPending):
    """Another command has started the round, or it is still under way."""


def round_id(thread: str, number: int) -> str:
    """Return the round's one id. It is never used twice, so of two commands that want the round, one loses."""
    return digest("round", thread, number)[:12]


def _require_continuable(entry: Entry) -> None:
    if entry.dry_run or entry.is_foreign:
        raise BadInput(f"Job {entry.id} cannot be continued: it is a dry run, or another tool's job.")
    if entry.thread_type == "context":
        raise BadInput(f"Job {entry.id} belongs to a context file. Append a directive to that, then `spawn --context`.")


def last_round(service: Service, entry: Entry) -> Entry:
    """Return the latest round of this job's thread, if another can follow it."""
    _require_continuable(entry)
    last = (rounds_of(service, entry.thread or entry.id) or [entry])[-1]
    if not last.is_final:
        raise RoundTaken(
            f"Round {last.round} of this thread, job {last.id}, is still {last.status}. "
            f"`branchrun wait {last.id}` waits for it. Continue after that."
        )
    job = record_of(service, last).job
    if job.checks_only and not job.thread:
        raise BadInput(f"Job {job.id} only checked the patch of {job.continues}. Continue that job.")
    return last


def last_with_agent(service: Service, record: Record) -> Record:
    """Return the round whose kind and limits go on. One that has only moved the changes has neither."""
    while record.job.checks_only and record.job.continues:
        record = record_of(service, find(service, record.job.continues))
    return record


def next_round(service: Service, entry: Entry, task: str | None, **options: Any) -> Request:
    """Return the request that goes on from the latest round of this job's thread. `options` are Request fields."""
    thread = entry.thread or entry.id
    _require_continuable(entry)
    given = validate(Request, {**options, "task": task}, None)
    task = read_task(given, service.folder)[0]
    entries, last = rounds_of(service, thread) or [entry], last_round(service, entry)
    if given.start and last.id != entry.id:  # That start was worked out from a round which is no longer the last.
        raise RoundTaken(f"Somebody else has just added round {last.round}, job {last.id}. Continue after that.")
    latest, number = record_of(service, last), last.round + 1
    record = last_with_agent(service, latest)
    kind = None if given.kind is None else service.kinds.get(given.kind)
    gone_back = given.start and given.start.continues
    continues = gone_back or _code_from(service, last, latest, given)
    preamble, files = rounds.next_round(
        kind or record.job.kind,
        number,
        _history(service, entries),
        task,
        has_code=bool(continues),
        without_failures=bool(gone_back),
    )
    usual = {"substrate": last.substrate, "words": task, "id": None if given.dry_run else round_id(thread, number)}
    if not kind:
        usual |= _as_before(service, record, given)
        # Other code brings its own environment.
        kind, old_hosts = without_environment(record.job) if given.repo else (record.job.kind, ())
        added = [] if given.kit else [host for host in service.kinds.added_hosts(record.job) if host not in old_hosts]
        options["allow"] = [*added, *given.allow]
    own = {
        "task": preamble + task,
        "task_file": None,
        "input_at": [len(preamble) + mark for mark in input_marks(task)],
        "kind": kind,
        "project": None if given.repo else record.job.project,
        "thread": thread,
        "thread_type": last.thread_type,
        "round": number,
        "continues": continues,
        "files": _attachments(service, last, latest, given) | files,
    }
    return validate(Request, usual | options | own, None)


def _history(service: Service, entries: Sequence[Entry]) -> list[rounds.Round]:
    """Return the rounds of these jobs, which are one for each round of a thread, oldest first."""
    later: list[rounds.Round] = []
    for entry in reversed(entries):
        record = records_of(service, [entry]).get(entry.id)
        if not record:
            service.tell(f"Round {entry.round} is missing from the history: the branch of job {entry.id} was deleted.")
        elif record.commit:
            return [*rounds.rounds_on(record, service.substrate(entry.state_repo).store.files(record)), *later]
        else:
            if len(record.job.excerpt) >= EXCERPT_LENGTH:
                service.tell(f"Job {entry.id} has been removed, so the history has only the start of its task.")
            later.insert(0, rounds.round_of(record, record.job.excerpt))
    return later


def _as_before(service: Service, record: Record, given: Request) -> dict[str, Any]:
    job, result = record.job, record.result
    fields = job.limits.model_dump(include={"timeout", "fix_rounds", "max_depth"})
    if not job.mission:  # Its rounds each get a part of what is left.
        fields |= {"budget_tokens": job.limits.budget_tokens or None, "budget_usd": job.limits.budget_usd}
    if job.limits.max_depth:
        fields["lead_config"] = team_of(service, job.id)
    if job.models and result and not given.stake:  # A job keeps the models that its --stake chose, not the stake.
        fields["model"] = result.model
    return fields


def _attachments(service: Service, last: Entry, record: Record, given: Request) -> dict[str, bytes]:
    """Return those of the last round, but for any that this one brings anew."""
    replaced = {Path(path).name for path in given.attach}
    return {
        name: data
        for name, data in under(service.substrate(last.state_repo).store.files(record), ATTACHMENTS).items()
        if name != rounds.HISTORY_ATTACHMENT and name.split("/")[1] not in replaced
    }


def _code_from(service: Service, entry: Entry, record: Record, given: Request) -> str | None:
    """Return the job whose changes the next round starts from, if it starts from any."""
    if given.repo:
        result = record.result
        has_changes = bool(result and result.files_changed) or (
            record.status == "failed" and bool(record.job.builds_on)
        )
        if has_changes and (names_no_code(given) or not record.commit or (result and result.partial)):
            service.tell(f"This round starts without the changes of job {record.id}.")
            return None
        return record.id if record.commit and not names_no_code(given) and (has_changes or record.pull) else None
    if entry.pr_url and record.is_delivered:  # The pull request has them, even if the job has been removed.
        return record.id
    if not record.commit and record.result and record.result.files_changed:
        raise BadInput(
            f"Job {record.id} has been removed, and its changes with it. "
            "To go on with its history alone, name the code: --repo . or --repo none."
        )
    if not record.commit and record.job.repo:
        service.tell(f"Job {record.id} has been removed, so this round does not start from its code. See --repo.")
    return record.id if record.commit else None


def look_at(service: Service, thread: str) -> list[Entry]:
    """Return the thread's rounds as they are now. Another machine may have added some."""
    known = rounds_of(service, thread)
    if not known:
        poll(service, search=True)
    elif repos := {entry.state_repo for entry in known if entry.state_repo}:
        poll(service, remote=repos)
    elif not known[-1].is_final:
        poll(service, remote=False)
    return rounds_of(service, thread)


def start_round(service: Service, thread: str, make: Callable[[], Request], on_durable: OnDurable | None) -> Entry:
    """Spawn what `make` returns, or raise RoundTaken. The lock is for rounds that go to different state repos."""
    with ExitStack() as lock:
        lock.enter_context(locked(service.home.locks / f"thread-{digest(thread)[:2]}"))

        def durable(entries: list[Entry]) -> None:
            lock.close()
            if on_durable:
                on_durable(entries)

        request = make()
        try:
            return spawn(service, [request], durable)[0]
        except Differs as error:
            if request.id == round_id(thread, request.round):
                raise RoundTaken(
                    f"Somebody else has just started round {request.round} of this thread, as job {request.id}. "
                    f"Read its answer after `branchrun wait {request.id}`, then continue."
                ) from error
            raise


def continue_thread(
    service: Service,
    entry: Entry,
    task: str | None,
    options: Mapping[str, Any],
    on_durable: OnDurable | None = None,
    *,
    from_review: bool = False,
    rebase: bool = False,
) -> Entry:
    service.refuse_inside_job()
    thread = entry.thread or entry.id
    if (known := look_at(service, thread)) and known[-1].round != entry.round and known[-1].is_final:
        service.tell(f"The thread has moved on to round {known[-1].round}, job {known[-1].id}. This comes after that.")
    if entry.reason == "question":
        for later in service.ledger.select(status=("failed",), group=entry.group):
            if later.reason == "dependency" and entry.id in later.after:
                service.tell(f"Job {later.id} came after it. `branchrun resume {later.id}` starts that on this round.")
    if known and known[-1].due:  # The next round starts from its commit.
        wait(service, known[-1:])
    if not (from_review or rebase):
        return start_round(service, thread, lambda: next_round(service, entry, task, **options), on_durable)
    from dispatcher.spawn.pull_rounds import asked_round

    make = partial(asked_round, service, entry, task, options, from_review=from_review, rebase=rebase)
    return start_round(service, thread, make, on_durable)
