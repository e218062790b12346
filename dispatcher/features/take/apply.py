"""Taking jobs' changes into the user's checkout: all of them, or none."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dispatcher.config.disk import locked
from dispatcher.features.take.losses import losses
from dispatcher.features.take.write import write
from dispatcher.jobs.code.clone import Clone
from dispatcher.jobs.code.large_files import LargeFiles
from dispatcher.jobs.code.merge import JobTrees
from dispatcher.jobs.code.patches import Patches
from dispatcher.jobs.code.scratch_repo import Conflicts, ScratchRepo
from dispatcher.jobs.find import current, in_group, tell_if_taken_over
from dispatcher.jobs.taken import mark_taken
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.contract.job import Job
from runner.errors import BadInput, BranchrunError, StillPending
from runner.pages.words import some


@dataclass
class Applied:
    applied: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # Each job's id, with why.
    files: list[str] = field(default_factory=list)  # Those that are different now.


def apply(service: Service, ids: Sequence[str], group: str | None, *, force: bool, partial: bool) -> Applied:
    """Apply the jobs' patches to the checkout.

    Only files change: nothing is staged or committed. Of a group, only the jobs that are done count.
    """
    if not (ids or group):
        raise BadInput("Name a job by its id, or give --group. `branchrun list` shows both.")
    outcome = Applied()
    jobs = _choose(service, ids, group, outcome, partial)
    if not jobs:
        return outcome
    if not (clone := Clone.around(service.folder)):
        raise BadInput(
            f"{service.folder} is in no git checkout. Run this in the repo that the job worked on, "
            f"or use `branchrun diff {jobs[0].job.id} | git apply`."
        )
    for patches in jobs:
        _refuse_other_repo(service, clone, patches.job)
    with locked(service.home.locks / "apply"), clone.scratch_repo() as scratch:
        outcome.files = _merge_and_write(service, clone, scratch, jobs, force)
    outcome.applied = [patches.job.id for patches in jobs]
    mark_taken(service, {job_id for patches in jobs for job_id in (patches.job.id, *patches.ancestors())}, "patch")
    return outcome


def _merge_and_write(
    service: Service, clone: Clone, scratch: ScratchRepo, jobs: Sequence[Patches], force: bool
) -> list[str]:
    """Return the files that are different now."""
    large_files = LargeFiles(scratch, clone.top)
    merges = [JobTrees(service, scratch, patches, large_files) for patches in jobs]
    before = after = clone.snapshot(scratch, [service.home.path], {path for job in merges for path in job.paths})
    included: set[str] = set()
    for position, job in enumerate(merges):
        try:
            after = job.merged_into(after, included)
        except Conflicts as conflicts:
            others = f" and those of {', '.join(other.id for other in merges[:position])}" if position else ""
            raise BranchrunError(
                f"Nothing was changed, because the changes of job {job.id} conflict with your files{others}"
                f" in: {conflicts}. To merge by hand: `branchrun diff {job.id} | git apply --reject`."
            ) from conflicts
        included |= job.earlier.keys()
    if after == before:
        return []
    if not force and (lost := losses(scratch, clone, before, after, merges)):
        raise BranchrunError(
            f"Nothing was changed, because git has no copy of work that this would destroy. It would {some(lost)}. "
            "Commit or `git add` those files first, or add --force."
        )
    write(clone, scratch, large_files, before, after, force=force)
    if hidden := clone.hidden(scratch.differences(before, after)):
        service.tell(f"`git status` will not show these changed files: {', '.join(hidden)}. `git add -f` adds them.")
    return scratch.changed(before, after)


def _choose(service: Service, ids: Sequence[str], group: str | None, outcome: Applied, partial: bool) -> list[Patches]:
    """Return the jobs whose patches are to be merged, oldest first."""
    entries: dict[str, Entry] = {entry.id: entry for entry in (current(service, job_id) for job_id in ids)}
    for entry in in_group(service, group) if group else ():
        if entry.status == "failed" and entry.id not in entries:
            outcome.skipped[entry.id] = f"it failed ({entry.reason})"
        else:
            entries[entry.id] = entry
    if not entries:
        raise BranchrunError(f"No job of group {group} passed. To take a failed job's changes, name it by its id.")
    if pending := next((entry for entry in entries.values() if not entry.is_final), None):
        raise StillPending(f"Job {pending.id} is still {pending.status}. Wait for it first.")

    chosen: list[Patches] = []
    included: dict[str, str] = {}
    for entry in sorted(entries.values(), key=lambda entry: entry.created or entry.ts_utc, reverse=True):
        if entry.id in included:
            outcome.skipped[entry.id] = f"{included[entry.id]} includes its changes"
            continue
        patches = Patches(service, entry)
        changes = patches.changes(partial=partial)
        patches.tell_if_partial()
        tell_if_taken_over(service, entry)
        # A job that is done and has no patch has undone what it was given. A failed one may never have started.
        if changes or entry.status == "done":
            included |= dict.fromkeys(patches.ancestors(), entry.id)
        if changes or (entry.status == "done" and patches.earlier()):
            chosen.insert(0, patches)
        else:
            outcome.skipped[entry.id] = "it changed nothing"
        if changes and entry.status == "failed" and entry.reason != "output":
            service.tell(f"Job {entry.id} failed ({entry.reason}), so its changes may be unfinished.")
    return chosen


def _refuse_other_repo(service: Service, clone: Clone, job: Job) -> None:
    repo = job.repo
    if not repo or (repo.path and Path(repo.path) == clone.top) or (repo.base and clone.commit(repo.base)):
        return
    if repo.name and repo.name.lower() in map(str.lower, clone.remotes(service.access.host).values()):
        return
    raise BadInput(
        f"Job {job.id} worked on {repo.name or repo.path}, and {clone.top} is another repo. Run this in a clone of "
        f"that one, or use `branchrun diff {job.id} | git apply`."
    )
