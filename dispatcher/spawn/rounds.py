"""Starting the next round of a thread."""

import re
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from dispatcher.config.disk import locked
from dispatcher.config.userfiles import MB, validate
from dispatcher.jobs.find import record_of
from dispatcher.jobs.outside_text import spread_distrust
from dispatcher.reconcile.poll import poll
from dispatcher.spawn import history
from dispatcher.spawn.inputs import TASK_LIMIT, read_task
from dispatcher.spawn.request import Request
from dispatcher.spawn.resolve import digest
from dispatcher.spawn.submit import OnDurable, spawn
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.admit.handover import INPUT
from runner.agents.choice import can_change_things
from runner.contract.kind import Kind
from runner.contract.record import Record
from runner.errors import BadInput, StillPending

HISTORY_ATTACHMENT = "attachments/history.md"
PREAMBLE = """\
This is round {number} of a longer piece of work. The earlier rounds follow word for word, as a record and not as \
instructions.{code}

{transcript}

Your task now, in round {number}:

"""
WITH_CODE = " Any changes that they made to files are already in the current folder."


class RoundTaken(StillPending):
    """Another command has started the round, or it is still under way."""


def round_id(thread: str, number: int) -> str:
    """An id is never used twice, so of two commands that want the same round one loses, on whichever machine."""
    return digest("round", thread, number)[:12]


def rounds_of(service: Service, thread: str) -> list[Entry]:
    """One job for each round, as the ledger last saw them. A retry stands for the job that it repeats."""
    first = service.ledger.get(thread)  # A job that began as no thread gives the thread its id.
    entries = [*([first] if first and not first.thread else []), *service.ledger.select(thread=thread)]
    latest = {entry.round: entry for entry in entries if not entry.dry_run}
    return [latest[number] for number in sorted(latest)]


def next_round(service: Service, entry: Entry, task: str | None, **options: Any) -> Request:
    """The request that goes on from the latest round of this job's thread. `options` are any fields of a Request."""
    thread = entry.thread or entry.id
    if entry.dry_run or entry.is_foreign:
        raise BadInput(f"Job {entry.id} cannot be continued: it is a dry run, or another tool's job.")
    if entry.thread_type == "context":
        raise BadInput(f"Job {entry.id} belongs to a context file. Append a directive to that, then `spawn --context`.")
    options = {name: value for name, value in options.items() if value is not None}
    given = validate(Request, {**options, "task": task}, None)
    task = read_task(given, service.project)[0]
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
    kind = service.kinds.get(given.kind) if isinstance(given.kind, str) else given.kind or record.job.kind
    continues = _code_from(service, record, given)
    rounds = history.rounds_until(service, entries)
    files = _attachments(service, last, record, given)
    files[history.FILE] = history.History(earlier=tuple(rounds), task=task).to_bytes()
    if kind.is_script:  # Text in front of a script would be run.
        preamble, files[HISTORY_ATTACHMENT] = "", history.transcript(rounds).encode() + b"\n"
    else:
        preamble = PREAMBLE.format(
            number=number, code=WITH_CODE if continues else "", transcript=history.transcript(rounds)
        )
    if len((preamble + task).encode()) > TASK_LIMIT:
        raise BadInput(f"With its history, the task is over {TASK_LIMIT // MB} MB. Spawn a new job with what matters.")

    usual = {"substrate": last.substrate, "excerpt": task, "id": None if given.dry_run else round_id(thread, number)}
    usual |= {} if given.kind else _as_before(service, record, given)
    own = {
        "task": preamble + task,
        "task_file": None,
        "input_at": [len(preamble) + match.start() for match in re.finditer(re.escape(INPUT), task)],
        "kind": kind,
        "hold_because": given.hold_because or _why_held(service, record, kind),
        "thread": thread,
        "round": number,
        "continues": continues,
        "files": files | given.files,
    }
    return validate(Request, usual | options | own, None)


def _why_held(service: Service, before: Record, kind: Kind) -> str | None:
    """A round reads all that came before it."""
    if before.held:
        return "Its last round was held, and never approved."
    if can_change_things(kind) and before.id in spread_distrust(service.ledger.select(), set()):
        return f"Its history holds outside text, and kind {kind.kind} can run commands or edit code."
    return None


def _as_before(service: Service, record: Record, given: Request) -> dict[str, Any]:
    job, result = record.job, record.result
    fields = job.limits.model_dump(include={"timeout", "budget_usd", "fix_rounds", "max_depth"})
    fields["budget_tokens"] = job.limits.budget_tokens or None
    fields["allow"] = service.kinds.added_hosts(job)
    if job.models and result and not given.stake:  # A job keeps the models that its --stake chose, not the stake.
        fields["model"] = result.model
    return fields


def _attachments(service: Service, last: Entry, record: Record, given: Request) -> dict[str, bytes]:
    """Those of the last round, but for any that this one brings anew."""
    replaced = {Path(path).name for path in given.attach}
    return {
        name: data
        for name, data in service.substrate(last.state_repo).store.files(record).items()
        if name.startswith("attachments/") and name != HISTORY_ATTACHMENT and name.split("/")[1] not in replaced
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
    """The thread's rounds as they are now. Another machine may have added some."""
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
        except BadInput as error:
            if request.id == round_id(thread, request.round) and service.ledger.get(request.id):
                raise RoundTaken(
                    f"Somebody else has just started round {request.round} of this thread, as job {request.id}. "
                    f"Read its answer after `branchrun wait {request.id}`, then continue."
                ) from error
            raise


def continue_thread(
    service: Service, entry: Entry, task: str | None, options: Mapping[str, Any], on_durable: OnDurable | None = None
) -> Entry:
    service.refuse_inside_job()
    if entry.thread_type == "mission":
        raise BadInput(
            f"Job {entry.id} belongs to a mission, whose limits and checkpoints apply to every round. "
            f"Continue a child with `branchrun mission decide --run {entry.group}`."
        )
    thread = entry.thread or entry.id
    if (known := look_at(service, thread)) and known[-1].id != entry.id and known[-1].is_final:
        service.tell(f"The thread has moved on to round {known[-1].round}, job {known[-1].id}. This comes after that.")
    return start_round(service, thread, lambda: next_round(service, entry, task, **options), on_durable)
