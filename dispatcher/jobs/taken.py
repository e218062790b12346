"""Which jobs' work somebody has taken, so that `gc` may remove it.

The marks are on the state repo's archive branch, where a `gc` on another machine finds them too.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Literal

from dispatcher.jobs.find import records_of
from dispatcher.reconcile.workdir import folder_of
from dispatcher.state.editing import edit_branch
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from dispatcher.state.substrates.base import Substrate
from runner.admit.handover import same_repo
from runner.contract.files import OUTPUT, PATCH, RESULT
from runner.contract.record import Record
from runner.errors import BranchrunError
from runner.store.branches import Update
from runner.store.jobs import ARCHIVE_BRANCH, archive_folder

Work = Literal["patch", "output"]
_FOLDER = "taken"


def marks_of(job_id: str) -> str:
    """Return the folder that holds a job's marks."""
    return archive_folder(job_id).replace("archive", _FOLDER, 1)


def patch_marks(entries: Iterable[Entry]) -> dict[str, str]:
    """Return the jobs whose patch may wait to be taken, each by the mark that would say that it has been."""
    return {f"{marks_of(e.id)}/patch": e.id for e in entries if e.files_changed and e.commit and not e.pr_url}


def mark_taken(service: Service, ids: Iterable[str], work: Work) -> None:
    """Note that these jobs' work was taken. The work has arrived whatever happens here, so a failure is only told."""
    entries = [entry for entry in service.ledger.get_many(ids).values() if entry.commit]
    for state_repo in {entry.state_repo for entry in entries}:
        marks = [f"{marks_of(entry.id)}/{work}" for entry in entries if entry.state_repo == state_repo]
        try:
            _write(service.substrate(state_repo), marks)
        except (BranchrunError, OSError) as error:
            service.tell(f"It could not be noted that the work was taken, so `gc` will keep it. {error}")


def only_copies(service: Service, entries: Sequence[Entry], others: Sequence[Entry]) -> set[str]:
    """Return the ids of those jobs that hold work which nobody has taken. `others` may hold copies of patches."""
    marks = {mark for repo in {entry.state_repo for entry in entries} for mark in _read(service.substrate(repo))}
    records = records_of(service, entries)
    untaken = {entry.id: _untaken(service, entry, records[entry.id], marks) for entry in entries if entry.id in records}
    if any("patch" in work for work in untaken.values()):
        # A later round or step holds the patch as it was given, and its own is the sum of both.
        builders = [entry for entry in others if entry.after or entry.round > 1 or entry.retry_of]
        for later in records_of(service, builders).values():
            if later.result and later.result.files_changed and not later.result.partial:
                for job_id in untaken.keys() & {later.job.continues, *later.job.after}:
                    untaken[job_id] -= {"patch"} if same_repo(later.job, records[job_id].job) else set()
    return {job_id for job_id, work in untaken.items() if work}


def _untaken(service: Service, entry: Entry, record: Record, marks: Collection[str]) -> set[str]:
    result, folder = record.result, folder_of(service, entry.id, entry.workdir)
    assert result
    # A --workdir is the user's, and stays.
    is_copied = folder != service.home.subagents / entry.id and (folder / RESULT).exists()
    held = {"patch": result.files_changed and PATCH not in result.withheld, "output": result.output_files}
    work = {
        name for name, files in held.items() if files and not is_copied and f"{marks_of(entry.id)}/{name}" not in marks
    }
    if (late := record.late_result) and (late.files_changed or late.output_files):
        work.add("late")
    if {PATCH, OUTPUT} & set(result.withheld) and (service.home.scratch / entry.id).exists():
        work.add("workspace")  # It could not be searched for secrets, so it is only there.
    return work


def _read(substrate: Substrate) -> Collection[str]:
    branches = substrate.store.branches
    tip = branches.tips(ARCHIVE_BRANCH).get(ARCHIVE_BRANCH)
    return branches.listing(tip, _FOLDER) if tip else ()


def _write(substrate: Substrate, marks: Sequence[str]) -> None:
    def add_marks(tip: str | None) -> Update | None:
        known = _read(substrate)
        new = {mark: b"" for mark in marks if mark not in known}
        return Update(ARCHIVE_BRANCH, tip, "Note work that was taken", new) if new else None

    edit_branch(substrate, ARCHIVE_BRANCH, add_marks)
