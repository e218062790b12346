"""Waiting for jobs, and reading their progress, logs and results."""

import errno
import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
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


@dataclass(eq=False)
class Wait:
    """One caller's wait: for its jobs to end, and then for their pull requests and comments."""

    latest: list[Entry]
    deadline: float = math.inf  # By the monotonic clock.
    on_progress: Callable[[list[Entry]], None] | None = None
    is_delivering: bool = False
    read_at: int = -1  # The ledger's size when `latest` was read.

    @property
    def has_ended(self) -> bool:
        return all(entry.is_final for entry in self.latest)

    def can_skip_a_look(self, service: Service) -> bool:
        """Return whether the jobs were spawned this instant: nothing is new, and their runner needs the processor."""
        ages = (service.known_now(entry.state_repo) - entry.ts_utc for entry in self.latest)
        return all(age.total_seconds() < 1 for age in ages) and time.monotonic() < self.deadline

    def is_over(self, service: Service) -> bool:
        """Act on the jobs as they were last read, and return whether nothing is left to wait for."""
        is_late = time.monotonic() >= self.deadline
        if self.is_delivering:
            return is_late or not any(e.due and not (e.pr_error or is_overdue(service, e)) for e in self.latest)
        refuse_displaced(service, (entry.id for entry in self.latest))
        if self.on_progress:
            self.on_progress(self.latest)
        if not (self.has_ended or is_late):
            return False
        react(service, ended=[entry for entry in self.latest if entry.is_final])
        self.is_delivering = self.has_ended and any(entry.due for entry in self.latest)
        self.deadline = min(self.deadline, time.monotonic() + DELIVERY_SECONDS)
        return not self.is_delivering


def deadline_in(timeout: float | None) -> float:
    return math.inf if timeout is None else time.monotonic() + timeout


def keep_current(service: Service, waits: Callable[[], Sequence[Wait]]) -> Iterator[None]:
    """Yield a few times a second, with the jobs of these waits up to date. One look serves them all."""

    def look(remote: bool) -> Polled:
        unmet = [wait for wait in waits() if wait.is_delivering or not wait.has_ended]
        if not unmet:
            return Polled()
        polled = look_again(service, [entry for wait in unmet for entry in wait.latest], remote=remote)
        problem = next((error for error in polled.stale if isinstance(error, CredentialsError)), None)
        if problem and not all(wait.has_ended for wait in unmet):
            raise problem
        return polled

    look_first = not all(wait.can_skip_a_look(service) for wait in waits())
    for _ in keep_looking(service, partial(_while_disk_is_full, look), look_first=look_first):
        size = os.stat(service.home.ledger).st_size
        if behind := [wait for wait in waits() if wait.read_at != size]:
            found = _while_disk_is_full(service.ledger.get_many, {entry.id for wait in behind for entry in wait.latest})
            for wait in behind:
                wait.latest, wait.read_at = [found.get(entry.id, entry) for entry in wait.latest], size
        yield


def watch(service: Service, entries: Sequence[Entry], timeout: float | None = None) -> Iterator[list[Entry]]:
    """Yield these jobs a few times a second, until all have ended or the time is up."""
    watched = Wait(list(entries), deadline_in(timeout))
    for _ in keep_current(service, lambda: [watched]):
        yield watched.latest
        if watched.has_ended or time.monotonic() >= watched.deadline:
            return


def wait(
    service: Service,
    entries: Sequence[Entry],
    timeout: float | None = None,
    on_progress: Callable[[list[Entry]], None] | None = None,
) -> list[Entry]:
    waited = Wait(list(entries), deadline_in(timeout), on_progress)
    for _ in keep_current(service, lambda: [waited]):
        if waited.is_over(service):
            break
    return waited.latest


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
