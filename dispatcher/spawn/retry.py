"""A new job with the input of an old one. Nothing retries unless the user asks."""

from datetime import datetime, timedelta

from dispatcher.config.settings import why_held
from dispatcher.jobs.find import record_of
from dispatcher.spawn.request import SpawnRequest
from dispatcher.spawn.resolve import Draft, check_timeout
from dispatcher.spawn.submit import OnDurable, submit
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.admit.handover import INPUT
from runner.contract.base import FORMAT
from runner.contract.events import Event
from runner.contract.files import RECORD_FILES
from runner.contract.job import MIN_RUNNER, new_id
from runner.contract.record import Record
from runner.contract.template import render
from runner.errors import BadInput, StillPending
from runner.store.jobs import Change

# What a run has added to the branch. Everything else was there at the spawn.
OUTPUTS = (*RECORD_FILES, "README.md", "stdout.log", "stderr.log", "changes.patch", "output/", "late/", "earlier/")


def retry(service: Service, entry: Entry, changes: SpawnRequest, on_durable: OnDurable | None = None) -> list[Entry]:
    """Also starts again the jobs whose failure failed this one, and those that failed for want of it.

    The timeout, caps and model in `changes` apply to the jobs that failed by themselves.
    """
    service.refuse_inside_job()
    if not entry.is_final:
        raise StillPending(f"Job {entry.id} is still {entry.status}. Wait for it or cancel it first.")
    failed = service.ledger.select(status=("failed",))
    new_ids = (
        {other.retry_of: other.id for other in service.ledger.select(group=entry.group) if other.retry_of}
        if entry.group
        else {}
    )
    again = _affected(entry, [other for other in failed if other.id not in new_ids])
    new_ids |= {other.id: new_id() for other in again}
    drafts = []
    for position, other in enumerate(again):
        created = service.clock() + timedelta(microseconds=position)
        own = SpawnRequest() if other.reason == "dependency" else changes
        drafts.append(copy_of(service, other, own, new_ids, created))
    return submit(service, drafts, on_durable, wait_for_budget=len(drafts) > 1)


def _affected(entry: Entry, failed: list[Entry]) -> list[Entry]:
    """Oldest first, which puts each job after those that it comes after."""
    chosen = {entry.id: entry}
    for other in reversed(failed):
        if any(other.id in later.after for later in chosen.values()):
            chosen[other.id] = other
    for other in failed:
        if other.reason == "dependency" and chosen.keys() & set(other.after):
            chosen[other.id] = other
    return sorted(chosen.values(), key=lambda other: other.created or other.ts_utc)


def copy_of(service: Service, entry: Entry, changes: SpawnRequest, new_ids: dict[str, str], created: datetime) -> Draft:
    """The job again, made from its branch alone. `new_ids` maps each old id, its own too, to the one that follows."""
    record = record_of(service, entry)
    old = record.job
    if not record.commit or old.dry_run:
        why = "was a dry run" if old.dry_run else "has been removed, and its task with it"
        raise BadInput(f"Job {old.id} {why}. Spawn it anew.")
    limits = old.limits.model_copy(
        update=changes.model_dump(include={"timeout", "budget_tokens", "budget_usd"}, exclude_none=True)
    )
    check_timeout(limits.timeout, old.substrate)
    files = service.substrate(entry.state_repo).store.files(record)
    task = (files.get("task.txt") or files["task.json"]).decode()

    # The prompt names the job, and may end with more than its template gave.
    template, job_id = old.kind.prompt_template, new_ids[old.id]
    before, starts = render(template, task, old.id, [0])
    marks = [at - starts[0] for at in old.input_at if at + len(INPUT) <= starts[0] + len(task)]
    prompt, input_at = render(template, task, job_id, marks)
    prompt += files["prompt.txt"].decode()[len(before) :]

    job = old.model_copy(
        update={
            "format": FORMAT,
            "min_runner": MIN_RUNNER,
            "id": job_id,
            "created": created,
            "retry_of": old.id,
            "lead": None,
            "kind": old.kind.model_copy(update={"model": changes.model or old.kind.model}),
            "limits": limits,
            "after": tuple(_latest(earlier, new_ids) for earlier in old.after),
            "after_elsewhere": tuple(_latest(earlier, new_ids) for earlier in old.after_elsewhere),
            "input_at": tuple(input_at),
        }
    )
    held = record.last("held")
    why_hold = (held.detail or "Its first try was held.") if held else why_held(service.settings, job, task)
    events = (Event(ts=created, type="held", detail=why_hold),) if why_hold else ()
    kept = {
        name: data
        for name, data in files.items()
        if not name.startswith(OUTPUTS) or name.startswith(f"earlier/{old.continues}.")
    }
    return Draft(Change(Record(job, events), kept | {"prompt.txt": prompt.encode()}))


def _latest(job_id: str, new_ids: dict[str, str]) -> str:
    while job_id in new_ids:
        job_id = new_ids[job_id]
    return job_id
