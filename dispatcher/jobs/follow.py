"""Waiting for jobs, and reading their progress, logs and results."""

import errno
import os
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_fixed

from dispatcher.config.disk import CacheUnwritable
from dispatcher.jobs.find import look_again, record_of, records_of, tell_if_taken_over
from dispatcher.jobs.taken import mark_taken
from dispatcher.jobs.waiting import keep_looking
from dispatcher.reconcile.imported import imported
from dispatcher.reconcile.poll import Polled
from dispatcher.reconcile.react import react
from dispatcher.reconcile.workdir import folder_of, mirror, write_files
from dispatcher.state.displaced import refuse_displaced
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.contract.files import OUTPUT, PATCH, RESULT, STDERR, STDOUT, TRANSCRIPT, under
from runner.contract.result import Progress, Result
from runner.errors import CredentialsError, StillPending
from runner.work.spool import Spool

FULL_DISK_SECONDS = 60
DELIVERY_SECONDS = 120
T = TypeVar("T")


def _while_disk_is_full(look: Callable[..., T], *args: object) -> T:
    """Look again for a while. A job that has filled the disk is about to be stopped, and its files removed."""

    def is_full(error: BaseException) -> bool:
        return isinstance(error, CacheUnwritable) or getattr(error, "errno", None) == errno.ENOSPC

    stop = stop_after_delay(FULL_DISK_SECONDS)
    return Retrying(retry=retry_if_exception(is_full), stop=stop, wait=wait_fixed(0.5), reraise=True)(look, *args)


def watch(service: Service, entries: Sequence[Entry], timeout: float | None = None) -> Iterator[list[Entry]]:
    """Yield these jobs a few times a second, until all have ended or the time is up."""
    ids, size, latest = [entry.id for entry in entries], -1, list(entries)

    def look(remote: bool) -> Polled:
        polled = Polled() if all(entry.is_final for entry in latest) else look_again(service, latest, remote=remote)
        if problem := next((error for error in polled.stale if isinstance(error, CredentialsError)), None):
            raise problem
        return polled

    # A job that was spawned this instant has nothing new to show, and its runner needs the processor.
    ages = (service.known_now(entry.state_repo) - entry.ts_utc for entry in entries)
    is_fresh = all(age.total_seconds() < 1 for age in ages) and timeout != 0
    for _ in keep_looking(service, partial(_while_disk_is_full, look), timeout, look_first=not is_fresh):
        if size != (size := os.stat(service.home.ledger).st_size):
            found = _while_disk_is_full(service.ledger.get_many, ids)
            latest = [found.get(entry.id, entry) for entry in latest]
        yield latest
        if all(entry.is_final for entry in latest):
            return


def wait(
    service: Service,
    entries: Sequence[Entry],
    timeout: float | None = None,
    on_progress: Callable[[list[Entry]], None] | None = None,
) -> list[Entry]:
    latest, started = list(entries), time.monotonic()
    for latest in watch(service, entries, timeout):
        refuse_displaced(service, (entry.id for entry in entries))
        if on_progress:
            on_progress(latest)
    react(service, ended=[entry for entry in latest if entry.is_final])
    if any(entry.due for entry in latest) and all(entry.is_final for entry in latest):
        left = DELIVERY_SECONDS if timeout is None else timeout - (time.monotonic() - started)
        latest = _until_delivered(service, latest, min(left, DELIVERY_SECONDS))
    return latest


def _until_delivered(service: Service, entries: list[Entry], seconds: float) -> list[Entry]:
    """Wait for the pull requests and comments of jobs that have just ended. Their runner is at them."""

    def look(remote: bool) -> Polled:
        return look_again(service, entries, remote=remote)

    for _ in keep_looking(service, look, seconds, look_first=False):
        found = service.ledger.get_many(entry.id for entry in entries)
        entries = [found.get(entry.id, entry) for entry in entries]
        if not any(entry.due and not (entry.pr_error or is_overdue(service, entry)) for entry in entries):
            break
    return entries


def is_overdue(service: Service, entry: Entry) -> bool:
    """Return whether the job's runner has had its time to deliver."""
    return (service.known_now(entry.state_repo) - entry.ts_utc).total_seconds() > DELIVERY_SECONDS


def progress_of(service: Service, entries: Sequence[Entry]) -> dict[str, Progress]:
    """Return that of the running jobs: live for local jobs, and from the last checkpoint for others."""
    running = [entry for entry in entries if entry.status == "running" and not entry.is_foreign]
    found = {e.id: Spool(service.home.scratch / e.id / "spool").progress() for e in running if not e.state_repo}
    found |= {i: record.progress for i, record in records_of(service, [e for e in running if e.state_repo]).items()}
    return {job_id: progress for job_id, progress in found.items() if progress}


def results_of(service: Service, entries: Sequence[Entry]) -> list[Result]:
    if pending := next((entry for entry in entries if not entry.is_final), None):
        state = f"{pending.status} ({pending.reason})" if pending.reason else pending.status
        raise StillPending(f"Job {pending.id} is still {state}. `branchrun wait {pending.id}` waits for it.")
    refuse_displaced(service, (entry.id for entry in entries))
    if len(entries) == 1:
        tell_if_taken_over(service, entries[0])
    records = records_of(service, entries)
    return [
        (entry.id in records and records[entry.id].result) or _result_without_record(service, entry)
        for entry in entries
    ]


def _result_without_record(service: Service, entry: Entry) -> Result:
    facts = entry.model_dump(include={"kind", "status", "reason", "substrate"})
    facts |= {"task_id": entry.id, "summary": entry.summary or "", "finished_at": entry.ts_utc}
    return Result.model_validate(facts | imported(service, entry).fields if entry.is_foreign else facts)


def files_of(service: Service, entry: Entry) -> Path:
    """Return the job's folder of plain files, filled first if another home spawned it."""
    if entry.is_foreign:
        return imported(service, entry).folder
    folder = folder_of(service, entry.id, entry.workdir)
    if entry.commit and not (folder / RESULT).exists():
        mirror(service, service.substrate(entry.state_repo).store, [(record_of(service, entry), entry)])
    return folder


def log_name(service: Service, entry: Entry, *, stderr: bool, transcript: bool) -> str:
    if stderr:
        return STDERR
    return TRANSCRIPT if transcript and entry.commit and record_of(service, entry).job.has_transcript else STDOUT


def read_log(service: Service, entry: Entry, name: str) -> bytes:
    if not entry.commit:
        path = files_of(service, entry) / name
        if entry.is_final and not path.exists():
            service.tell(f"Job {entry.id} has been removed, and its logs with it. `branchrun result` still works.")
        return path.read_bytes() if path.exists() else b""
    # The spool comes first: once it is gone, the branch has the log.
    if not (entry.state_repo or entry.is_final) and (
        live := Spool(service.home.scratch / entry.id / "spool").log(name)
    ):
        return live
    return service.substrate(entry.state_repo).store.files(record_of(service, entry), name).get(name, b"")


def follow_log(service: Service, entry: Entry, name: str) -> Iterator[bytes]:
    """Yield the log as it grows, until the job ends."""
    shown, read_at = b"", None
    for (latest,) in watch(service, [entry]):
        if read_at == (latest.commit, latest.status) and (latest.state_repo or latest.status == "queued"):
            continue
        log, read_at = read_log(service, latest, name), (latest.commit, latest.status)
        if log.startswith(shown):
            yield log[len(shown) :]
        elif log:  # It has reached its cap and lost its middle. Go on from where our last lines now are.
            seam = log.rfind(shown[-256:])
            yield log[seam + len(shown[-256:]) :] if seam >= 0 else log[len(log) // 2 :]
        shown = log or shown


def save_results(service: Service, entries: Sequence[Entry], results: Sequence[Result], folder: Path) -> list[Path]:
    """Save each job's answer, result, patch and output files, in a folder named by its id."""
    records = records_of(service, entries)
    for entry, result in zip(entries, results, strict=True):
        record = records.get(entry.id)
        files = service.substrate(entry.state_repo).store.files(record) if record else {}
        work = under(files, OUTPUT, PATCH)
        write_files(folder / entry.id, work | {"answer.md": result.output.encode(), RESULT: result.to_bytes()})
    mark_taken(service, [result.task_id for result in results if result.files_changed], "patch")
    mark_taken(service, [result.task_id for result in results if result.output_files], "output")
    return [folder / entry.id for entry in entries]
