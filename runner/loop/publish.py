"""The commits that take a job's spool to its branch."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from runner.admit.claim import cancelled
from runner.admit.site import Site
from runner.contract.base import FailReason
from runner.contract.files import LATE, LIVE_FILES, PATCH, PROGRESS, RESULT, SESSION
from runner.contract.record import Record
from runner.contract.result import Progress, Result, Usage
from runner.errors import PushRefused
from runner.store.jobs import Change, JobStore
from runner.work.spool import Spool


def _spooled(spool: Spool) -> dict[str, bytes]:
    return {name: data for name, data in spool.files().items() if name not in (PROGRESS, RESULT)}


def checkpoint(record: Record, folder: Path) -> Change | None:
    """Return a commit of the logs so far."""
    spool = Spool(folder / "spool")
    logs = {name: data for name, data in _spooled(spool).items() if name in LIVE_FILES}
    return None if record.result else Change(replace(record, progress=spool.progress()), logs)


def is_published(record: Record, result: Result) -> bool:
    return bool(record.late_result or (record.result and record.result.finished_at == result.finished_at))


def finish(record: Record, folder: Path, result: Result) -> Change | None:
    """Return the last commit of a claimed job. None when it is already there."""
    if is_published(record, result):
        return None
    result = result.model_copy(update={"run_url": record.claim and record.claim.run_url})
    if result.reason == "cancelled" and record.cancel:  # The run's signal may have come before the request was seen.
        result = result.with_summary(cancelled(record.cancel))
    files = _spooled(Spool(folder / "spool"))
    if record.result:
        return Change(replace(record, late_result=result), {LATE + name: data for name, data in files.items()})
    return Change(replace(record, result=result, progress=None), files)


def leftover(
    record: Record, folder: Path | None, environ: Mapping[str, str], reason: FailReason, summary: str
) -> Change | None:
    """Return the last commit of a job whose runner is dead: its result if it got that far, else the work so far."""
    assert record.claim
    spool = Spool(folder / "spool") if folder and folder.exists() else None
    if folder and spool and (result := spool.result()):
        return finish(record, folder, result)
    if record.result:
        return None
    # The usage stays unknown: a request may have been under way since the last count.
    progress = (spool and spool.progress()) or record.progress or Progress()
    fields = {"started_at": record.claim.started_at, "run_url": record.claim.run_url, "timeline": progress.timeline}
    if not (folder and spool):
        return Change(replace(record, result=Result.of(record.job, reason, summary, **fields), progress=None))
    from runner.work.salvage import salvage

    return finish(
        record, folder, Result.of(record.job, reason, summary, **fields, **salvage(record.job, folder, environ))
    )


def write(site: Site, changes: Sequence[Change]) -> dict[str, Record]:
    """Write the changes, in one push if GitHub takes it.

    What it refuses of one job must keep no other job's result back.
    """
    store = site.store
    if any(map(_may_show_code, changes)) and (exposure := site.exposure()):
        changes = list(filter(None, (_unexposed(each, exposure) if _may_show_code(each) else each for each in changes)))
    with suppress(PushRefused):
        return store.write(changes)
    written: dict[str, Record] = {}
    for change in changes:
        try:
            written |= store.write([change])
        except PushRefused as refusal:
            written |= _write_less(store, change, refusal)
    return written


def _may_show_code(change: Change) -> bool:
    return bool(change.record.job.repo and (change.files or change.record.progress))


def _unexposed(change: Change, why: str) -> Change | None:
    """Return what may go to a state repo that has become public: that the job has ended, and what it has used."""
    record = change.record
    if result := record.late_result or record.result:
        fields = _without_files(result, change, why) | _without_words(result)
        return _with_fields(record, result, fields | {"summary": f"Its work was withheld. {why}"})
    if record.commit:  # A checkpoint.
        return None
    return Change(replace(record, claim=None, result=Result.of(record.job, "dispatch", why, usage=Usage.nothing())))


def _write_less(store: JobStore, change: Change, refusal: PushRefused) -> dict[str, Record]:
    """Write a refused result without its session, its files, or even the agent's words. A checkpoint is dropped."""
    record = change.record
    if not (result := record.late_result or record.result):
        if record.progress:
            return {}
        raise refusal
    if SESSION in change.files:  # It holds all that the agent has read, and the job is whole without it.
        change = replace(change, files={name: data for name, data in change.files.items() if name != SESSION})
        with suppress(PushRefused):
            return store.write([change])
    facts = _without_files(result, change, str(refusal))
    with suppress(PushRefused):
        return store.write([_with_fields(record, result, facts)])
    return store.write([_with_fields(record, result, facts | _without_words(result))])


def _without_files(result: Result, change: Change, why: str) -> dict[str, object]:
    facts: dict[str, object] = {"withheld": (*result.withheld, *change.files), "notes": (*result.notes, why)}
    facts |= {"output_files": (), "partial": result.partial or PATCH in change.files}
    if result.status == "done" and (PATCH in change.files or result.output_files):
        summary = "The state repo refused the job's files, so its work did not come back. See the notes."
        facts |= {"status": "failed", "reason": "output", "summary": summary}
    return facts


def _without_words(result: Result) -> dict[str, object]:
    words = {"output": "", "data": None, "timeline": (), "verification": None}
    summary = "Its answer was withheld: see the notes."
    return {**words, "summary": summary, "status": "failed", "reason": result.reason or "output"}


def _with_fields(record: Record, result: Result, fields: Mapping[str, object]) -> Change:
    less = result.model_copy(update=fields)
    return Change(replace(record, late_result=less) if record.late_result else replace(record, result=less))
