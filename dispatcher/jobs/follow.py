"""Waiting for jobs, and reading their progress, logs and results."""

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from dispatcher.jobs.find import look_again, record_of, records_of
from dispatcher.jobs.taken import mark_taken
from dispatcher.reconcile.imported import foreign_folder, foreign_result
from dispatcher.reconcile.react import react
from dispatcher.reconcile.workdir import folder_of, mirror, write_files
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.contract.result import Progress, Result
from runner.errors import CredentialsError, StillPending, Unreachable
from runner.work.spool import Spool

LOCAL_POLL_SECONDS = 1.0
# Looks at GitHub slow down to this many times the `poll_interval` setting.
SLOWEST = 4


def watch(service: Service, entries: Sequence[Entry], timeout: float | None = None) -> Iterator[list[Entry]]:
    """These jobs, a few times a second, until all have ended or the time is up."""
    ids, interval = [entry.id for entry in entries], service.settings.poll_interval
    started = time.monotonic()
    deadline = started + (math.inf if timeout is None else timeout)
    # A job that was spawned this instant has nothing new to show, and its runner needs the processor.
    fresh = all((service.clock() - entry.ts_utc).total_seconds() < 1 for entry in entries) and timeout != 0
    local_at, remote_at = (started + LOCAL_POLL_SECONDS, started + interval) if fresh else (started, started)
    looks, size, latest = 0, -1, list(entries)
    while True:
        now = time.monotonic()
        if now >= min(local_at, remote_at) and not all(entry.is_final for entry in latest):
            polled = look_again(service, latest, remote=now >= remote_at)
            if problem := next((error for error in polled.stale if isinstance(error, CredentialsError)), None):
                raise problem
            local_at = time.monotonic() + LOCAL_POLL_SECONDS
            if now >= remote_at:
                looks += 1
                pauses = [error.retry_after or 0 for error in polled.stale if isinstance(error, Unreachable)]
                remote_at = time.monotonic() + max([interval * min(SLOWEST, 1 + looks / 10), *pauses])
        if size != (size := os.stat(service.home.ledger).st_size):
            found = service.ledger.get_many(ids)
            latest = [found.get(entry.id, entry) for entry in latest]
        yield latest
        if all(entry.is_final for entry in latest) or time.monotonic() >= deadline:
            return
        time.sleep(min(0.2, 0.01 + (time.monotonic() - started) / 50))


def wait(
    service: Service,
    entries: Sequence[Entry],
    timeout: float | None = None,
    on_progress: Callable[[list[Entry]], None] | None = None,
) -> list[Entry]:
    latest = list(entries)
    for latest in watch(service, entries, timeout):
        if on_progress:
            on_progress(latest)
    react(service, ended=[entry for entry in latest if entry.is_final])
    return latest


def progress_of(service: Service, entries: Sequence[Entry]) -> dict[str, Progress]:
    """Of those that are running: live for local jobs, and from the last checkpoint for others."""
    running = [entry for entry in entries if entry.status == "running" and not entry.is_foreign]
    found = {e.id: Spool(service.home.scratch / e.id / "spool").progress() for e in running if not e.state_repo}
    found |= {i: record.progress for i, record in records_of(service, [e for e in running if e.state_repo]).items()}
    return {job_id: progress for job_id, progress in found.items() if progress}


def results_of(service: Service, entries: Sequence[Entry]) -> list[Result]:
    if pending := next((entry for entry in entries if not entry.is_final), None):
        state = f"{pending.status} ({pending.reason})" if pending.reason else pending.status
        raise StillPending(f"Job {pending.id} is still {state}. `branchrun wait {pending.id}` waits for it.")
    records = records_of(service, entries)
    return [
        (entry.id in records and records[entry.id].result) or _result_without_record(service, entry)
        for entry in entries
    ]


def _result_without_record(service: Service, entry: Entry) -> Result:
    left = foreign_result(service, entry) if entry.is_foreign else {}
    summary, changed = str(left.get("summary") or entry.summary or ""), left.get("files_changed")
    return Result.model_validate(
        {
            "task_id": entry.id,
            "kind": entry.kind,
            "status": entry.status,
            "reason": entry.reason,
            "summary": summary,
            "output": str(left.get("output") or left.get("summary") or ""),
            "data": left or None,
            "files_changed": [str(name) for name in changed] if isinstance(changed, list) else (),
            "substrate": entry.substrate,
            "finished_at": entry.ts_utc,
        }
    )


def files_of(service: Service, entry: Entry) -> Path:
    """The job's folder of plain files, filled first if another home spawned it."""
    if entry.is_foreign:
        return foreign_folder(service, entry)
    folder = folder_of(service, entry.id, entry.workdir)
    if entry.commit and not (folder / "result.json").exists():
        mirror(service, service.substrate(entry.state_repo).store, [(record_of(service, entry), entry)])
    return folder


def read_log(service: Service, entry: Entry, name: str) -> bytes:
    if not entry.commit:
        path = files_of(service, entry) / name
        if not path.exists():
            service.tell(f"Job {entry.id} has been removed, and its logs with it. `branchrun result` still works.")
        return path.read_bytes() if path.exists() else b""
    # The spool comes first: once it is gone, the branch has the log.
    if not (entry.state_repo or entry.is_final) and (
        live := Spool(service.home.scratch / entry.id / "spool").log(name)
    ):
        return live
    return service.substrate(entry.state_repo).store.files(record_of(service, entry), name).get(name, b"")


def follow_log(service: Service, entry: Entry, name: str) -> Iterator[bytes]:
    """The log as it grows, until the job ends."""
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
    """Each job's answer, result, patch and output files, in a folder named by its id."""
    records = records_of(service, entries)
    for entry, result in zip(entries, results, strict=True):
        record = records.get(entry.id)
        files = service.substrate(entry.state_repo).store.files(record) if record else {}
        work = {name: data for name, data in files.items() if name.startswith(("output/", "changes.patch"))}
        write_files(folder / entry.id, work | {"answer.md": result.output.encode(), "result.json": result.to_bytes()})
    mark_taken(service, [result.task_id for result in results if result.files_changed], "patch")
    mark_taken(service, [result.task_id for result in results if result.output_files], "output")
    return [folder / entry.id for entry in entries]
