"""Job records on `job/<id>` branches, and the archive that keeps them once a branch is removed.

A job's branch starts from a parentless commit, and never holds a workflow or a commit of the user's. Every write is a
compare-and-swap, and the first final commit stands. What a runner delivers after that is kept as `late-result.json` and
`late/`, and only its usage counts.
"""

import hashlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from runner.contract.events import Event
from runner.contract.files import JOB, PAGE, PATCH, PROGRESS, RECORD_FILES
from runner.contract.job import Job
from runner.contract.record import Record
from runner.errors import BranchrunError
from runner.pages.job import commit_subject, job_page
from runner.store import live
from runner.store.branches import Branches, Update

ARCHIVE_BRANCH = "ledger"
LISTENING_BRANCH = "listening"
# In a clone without the archive's branch: the folders that were fetched from it one by one.
ARCHIVED_REFS = "refs/archived/"

Relatives = Callable[[Sequence[Job]], set[str]]


def branch_of(job_id: str) -> str:
    return f"job/{job_id}"


def archive_folder(job_id: str) -> str:
    # Spread over 256 folders, since GitHub advises at most 3,000 entries in one. That is 750,000 jobs.
    return f"archive/{hashlib.sha256(job_id.encode()).hexdigest()[:2]}/{job_id}"


@dataclass(frozen=True)
class Change:
    """A record as it shall become, with any other files to commit. Its `commit` is still the tip it was read at."""

    record: Record
    files: Mapping[str, bytes] = field(default_factory=dict)

    def with_events(self, *events: Event) -> "Change":
        return replace(self, record=replace(self.record, events=(*self.record.events, *events)))


class JobStore:
    def __init__(self, branches: Branches, web_url: str | None = None, relatives: Relatives | None = None) -> None:
        self.branches = branches
        self.web_url = web_url  # The repo's page, if it is on GitHub.
        self._relatives = relatives  # A runner has no ledger to find them in.

    def refresh(self, ids: Iterable[str]) -> None:
        self.branches.refresh(*map(branch_of, ids))

    def tips(self, ids: Iterable[str] | None = None) -> dict[str, str]:
        """Return the tip of each of these jobs that has a branch, or of every job."""
        tips = self.branches.tips("job/") if ids is None else self.branches.tips(*map(branch_of, ids))
        return {branch.removeprefix("job/"): commit for branch, commit in tips.items()}

    def archived(self, ids: Iterable[str] | None = None) -> dict[str, str]:
        """Return the tree of each of these jobs that is in the archive, or of every one."""
        tip = self.branches.tips(ARCHIVE_BRANCH).get(ARCHIVE_BRANCH)
        if not tip and self.web_url and ids is not None:
            found = self.branches.git("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", ARCHIVED_REFS)
            trees = dict(line.split(" ") for line in found.stdout.decode().splitlines())
            return {job_id: trees[job_id] for job_id in ids if job_id in trees}
        paths = ["archive"] if ids is None else [archive_folder(job_id) for job_id in ids]
        folders = self.branches.listing(tip, *paths, folders=True) if tip and paths else {}
        return {path.split("/")[2]: tree for path, tree in folders.items() if path.count("/") == 2}

    def fetch_archived(self, ids: Collection[str]) -> None:
        """Fetch those of these jobs that are in the archive, without the rest of it unless that is here anyway."""
        from runner.store.remote import RemoteBranches, patiently
        from runner.store.sparse import SparseBranch

        if not isinstance(self.branches, RemoteBranches) or self.branches.tips(ARCHIVE_BRANCH):
            self.branches.refresh(ARCHIVE_BRANCH)
        elif folders := {archive_folder(job_id): job_id for job_id in set(ids) - self.archived(ids).keys()}:
            archive = SparseBranch(self.branches, ARCHIVE_BRANCH)
            archive.refresh()
            if wanted := [f"+{tree}:{ARCHIVED_REFS}{folders[path]}" for path, tree in archive.find(folders).items()]:
                options = (f"--negotiation-tip={self.branches.namespace}none*", "--stdin", "origin")
                patiently()(self.branches.fetch, *options, input="\n".join(wanted).encode())

    def load(
        self,
        trees: Mapping[str, str],
        *,
        archived: bool = False,
        on_unreadable: Callable[[BranchrunError], None] | None = None,
    ) -> dict[str, Record]:
        """Return the records behind what `tips` or `archived` returned."""
        records = {}
        for (job_id, tree), files in zip(
            trees.items(), self.branches.read(list(trees.values()), RECORD_FILES), strict=True
        ):
            try:
                records[job_id] = Record.parse(job_id, files, None if archived else tree, tree)
            except BranchrunError as error:
                if not on_unreadable:
                    raise
                on_unreadable(error)
        return records

    def records(self, ids: Iterable[str]) -> dict[str, Record]:
        """Return these jobs as last fetched, from their branches or else the archive. Unknown ones are left out."""
        ids = list(ids)
        records = self.load(self.tips(ids))
        if missing := [job_id for job_id in ids if job_id not in records]:
            records |= self.load(self.archived(missing), archived=True)
        return records

    def files(self, record: Record, *names: str) -> dict[str, bytes]:
        """Return the record's top-level files of these names, or all its files."""
        return self.branches.read([record.tree], names or None)[0]

    def write(self, changes: Sequence[Change], also: Sequence[Update] = ()) -> dict[str, Record]:
        """Commit all of it in one step, or raise Conflict."""
        commits = self.branches.write([*map(self._update, changes), *self._listed(changes), *also])
        tips = {change.record.id: commits[branch_of(change.record.id)] for change in changes}
        return {c.record.id: replace(c.record, commit=tips[c.record.id], tree=tips[c.record.id]) for c in changes}

    def _listed(self, changes: Sequence[Change]) -> list[Update]:
        """Return what tells the polls of the jobs that are new, or that they may have taken to be at rest."""
        if not self.web_url:
            return []
        records = [change.record for change in changes]
        amended = self.load({r.id: r.commit for r in records if r.commit and (r.delivery or r.late_result)})
        woken = [record.job for record in amended.values() if not record.is_due]
        jobs = [record.job for record in records if not record.commit] + (woken if self._relatives else [])
        if not (jobs or woken):
            return []
        ids = {job.id for job in jobs} | (self._relatives(jobs) if self._relatives else set())
        groups = {job.group for job in jobs if job.group}
        return [live.addition(ids, groups, asks_for_sweep=bool(woken and not self._relatives))]

    def _update(self, change: Change) -> Update:
        record = change.record
        files: dict[str, bytes | None] = {PROGRESS: None, **change.files, **record.to_files()}
        if record.commit:
            del files[JOB]  # It may hold fields that only a later version knows.
        files[PAGE] = job_page(record, change.files.get(PATCH), self.web_url).encode()
        return Update(branch_of(record.id), record.commit, commit_subject(record), files)
