"""Starting the next round of a thread."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from dispatcher.config.disk import locked
from dispatcher.config.userfiles import validate
from dispatcher.jobs.find import record_of, records_of, rounds_of
from dispatcher.reconcile.poll import poll
from dispatcher.spawn.inputs import read_task
from dispatcher.spawn.lead_config import team_of
from dispatcher.spawn.repeats import Differs
from dispatcher.spawn.request import Request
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


def next_round(service: Service, entry: Entry, task: str | None, **options: Any) -> Request:
    """Return the request that goes on from the latest round of this job's thread. `options` are Request fields."""
    thread = entry.thread or entry.id
    if entry.dry_run or entry.is_foreign:
        raise BadInput(f"Job {entry.id} cannot be continued: it is a dry run, or another tool's job.")
    if entry.thread_type == "context":
        raise BadInput(f"Job {entry.id} belongs to a context file. Append a directive to that, then `spawn --context`.")
    given = validate(Request, {**options, "task": task}, None)
    task = read_task(given, service.folder)[0]
    entries = rounds_of(service, thread) or [entry]
    last = entries[-1]
    if not last.is_final:
        raise RoundTaken(
            f"Round {last.round} of this thread, job {last.id}, is still {last.status}. "
            f"`branchrun wait {last.id}` waits for it. Continue after that."
        )
    record, number = record_of(service, last), last.round + 1
    if record.job.checks_only:
        raise BadInput(f"Job {record.id} only checked the patch of {record.job.continues}. Continue that job.")
    kind = None if given.kind is None else service.kinds.get(given.kind)
    continues = _code_from(service, record, given)
    preamble, files = rounds.next_round(
        kind or record.job.kind, number, _history(service, entries), task, has_code=bool(continues)
    )
    usual = {"substrate": last.substrate, "words": task, "id": None if given.dry_run else round_id(thread, number)}
    if not kind:
        usual |= _as_before(service, record, given)
        # Other code brings its own environment.
        kind, old_hosts = without_environment(record.job) if given.repo else (record.job.kind, ())
        added = [host for host in service.kinds.added_hosts(record.job) if host not in old_hosts]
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
        "files": _attachments(service, last, record, given) | files,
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


def _code_from(service: Service, record: Record, given: Request) -> str | None:
    if given.repo:
        return None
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
    service: Service, entry: Entry, task: str | None, options: Mapping[str, Any], on_durable: OnDurable | None = None
) -> Entry:
    service.refuse_inside_job()
    thread = entry.thread or entry.id
    if (known := look_at(service, thread)) and known[-1].round != entry.round and known[-1].is_final:
        service.tell(f"The thread has moved on to round {known[-1].round}, job {known[-1].id}. This comes after that.")
    if entry.reason == "question":
        for later in service.ledger.select(status=("failed",), group=entry.group):
            if later.reason == "dependency" and entry.id in later.after:
                service.tell(f"Job {later.id} came after it. `branchrun resume {later.id}` starts that on this round.")
    return start_round(service, thread, lambda: next_round(service, entry, task, **options), on_durable)
