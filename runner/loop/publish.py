"""The commits that take a job's spool to its branch.

GitHub advises six pushes a minute for a repo, and names no hard limit. A pack makes three for each wave of jobs, and
some for logs, so 20 runs of short jobs exceed that advice. Larger packs make fewer pushes.
"""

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
from runner.errors import BranchrunError, Declined, PushRefused
from runner.store.jobs import Change, JobStore
from runner.work.spool import Spool

Refusals = tuple[type[BranchrunError], ...]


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


def write(site: Site, changes: Sequence[Change], *, last_try: bool = False) -> dict[str, Record]:
    """Write the changes, in one push if GitHub takes it.

    What it refuses of one job must keep no other job's result back. A refusal that names no rule is raised, for a
    later try, and only at the last try is anything left out for it.
    """
    store = site.store
    if any(map(_may_show_code, changes)) and (exposure := site.exposure()):
        changes = list(filter(None, (_unexposed(each, exposure) if _may_show_code(each) else each for each in changes)))
    if len(changes) > 1:
        with suppress(PushRefused, Declined):
            return store.write(changes)
    final: Refusals = (PushRefused, Declined) if last_try else (PushRefused,)
    written: dict[str, Record] = {}
    declined: list[Declined] = []
    for change in changes:
        try:
            written |= _write_one(store, change, final)
        except Declined as refusal:
            if not change.record.progress:  # A checkpoint is dropped, since another follows.
                declined.append(refusal)
    if declined:
        raise declined[0]
    return written


def _write_one(store: JobStore, change: Change, final: Refusals) -> dict[str, Record]:
    try:
        return store.write([change])
    except final as refusal:
        return _write_less(store, change, refusal, final)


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


def _write_less(store: JobStore, change: Change, refusal: BranchrunError, final: Refusals) -> dict[str, Record]:
    """Write a refused result without its session, its files, or even the agent's words. A checkpoint is dropped."""
    record = change.record
    if not (result := record.late_result or record.result):
        if record.progress:
            return {}
        raise refusal
    if SESSION in change.files:  # It holds all that the agent has read, and the job is whole without it.
        change = replace(change, files={name: data for name, data in change.files.items() if name != SESSION})
        with suppress(*final):
            return store.write([change])
    facts = _without_files(result, change, str(refusal))
    with suppress(*final):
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
