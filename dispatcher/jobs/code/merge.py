"""Merging a job's changes into a tree that may have moved on since the job started."""

from collections.abc import Collection, Iterator
from contextlib import suppress

from dispatcher.jobs.code.hosted import Hosted
from dispatcher.jobs.code.large_files import LargeFiles
from dispatcher.jobs.code.patches import Patches
from dispatcher.jobs.code.scratch_repo import Conflicts, ScratchRepo
from dispatcher.state.service import Service
from runner.contract.job import Repo
from runner.contract.pull import PullPlan
from runner.errors import BranchrunError
from runner.git import GitError


class JobTrees:
    """A job's changes as trees in a scratch repo."""

    def __init__(
        self,
        service: Service,
        scratch: ScratchRepo,
        patches: Patches,
        large_files: LargeFiles,
        hosted: Hosted | None = None,
        *,
        handed_on: bool = False,
    ) -> None:
        """`hosted` is where the job's commits are fetched. `handed_on` takes those of `Patches.handed_on`."""
        self.id, self._continues = patches.job.id, patches.job.continues
        self._scratch, self._large_files, self._hosted = scratch, large_files, hosted
        start = start_tree(service, scratch, patches.job.repo, patches.input(), hosted)
        changed = scratch.patched(start, patches.handed_on() if handed_on else patches.changes(partial=True))
        self._given: dict[str, list[str]] = {}  # For this job and each before it: whose changes it was given.
        earlier: dict[str, str] = {}
        for job in patches.lineage():
            self._given[job.job.id] = job.earlier()
            for job_id in self._given[job.job.id]:
                with suppress(GitError):  # Its patch does not fit if it started from other files.
                    earlier[job_id] = scratch.patched(start, job.given_by(job_id))

        self.paths = {path for tree in (changed, *earlier.values()) for path in scratch.differences(start, tree)}
        self._lfs_paths = large_files.among(self.paths, start, changed)
        self.start, self.changed = self._comparable(start), self._comparable(changed)
        self.earlier = {job_id: self._comparable(tree) for job_id, tree in earlier.items()}

    def merged_into(self, ours: str, included: Collection[str] = ()) -> str:
        """Return our tree with the job's changes, or raise Conflicts. `included` are jobs that ours has taken in."""
        scratch, comparable = self._scratch, self._comparable(ours)
        # Earlier rounds that we have taken are common ground, or each line that two rounds touch would conflict.
        base = self.start
        for taken in self._taken(self.id, comparable, included, set()):
            with suppress(Conflicts):
                base = scratch.merge(self.start, base, taken)
        merged = scratch.merge(base, comparable, self.changed)
        if comparable == ours:
            return merged
        return scratch.replaced(ours, {path: new for path, (_, new) in scratch.differences(comparable, merged).items()})

    def added_to(self, head: str, plan: PullPlan | None, delivered: Collection[str]) -> str:
        """Return the tree of a pull request's head with what the job adds to it, or raise Conflicts."""
        if not (plan and plan.head and self._hosted):
            return self.merged_into(head, delivered)
        # It started from a commit of the pull request, so all that has happened there since is somebody else's.
        if self._continues in delivered and self._continues in self.earlier and not plan.merges:
            return self._scratch.merge(self.earlier[self._continues], head, self.changed)
        if not self._scratch.has(plan.head):
            self._hosted.fetch(self._scratch, plan.head)
        return self._scratch.merge(self._scratch.patched(plan.head, b""), head, self.changed)

    def _comparable(self, tree: str) -> str:
        return self._large_files.as_pointers(tree, self._lfs_paths)

    def _taken(self, job_id: str, ours: str, included: Collection[str], seen: set[str]) -> Iterator[str]:
        """Yield the trees of the latest earlier jobs whose changes are in ours."""
        for other in self._given.get(job_id, ()):
            if other in seen:
                continue
            seen.add(other)
            with suppress(Conflicts):
                tree = self.earlier.get(other)
                if tree and (other in included or self._scratch.merge(self.start, ours, tree) == ours):
                    yield tree
                    continue
            yield from self._taken(other, ours, included, seen)


def start_tree(service: Service, scratch: ScratchRepo, repo: Repo | None, input: bytes, hosted: Hosted | None) -> str:
    """Return the files that a job starts from: its base, and the user's work on top."""
    if repo and repo.base and not scratch.has(repo.base):
        if not repo.name:
            raise BranchrunError(
                f"The job started from commit {repo.base[:12]}, which this repo lacks. Fetch it first."
            )
        (hosted or Hosted.of(service, repo.name, repo.server)).fetch(scratch, repo.base)
    return scratch.patched(repo.base if repo else None, input)
