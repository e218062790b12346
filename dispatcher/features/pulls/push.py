"""Putting a job's changes on its pull request's branch, as one more commit. Nothing there is ever replaced."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dispatcher.jobs.code.clone import Clone
from dispatcher.jobs.code.large_files import LargeFiles
from dispatcher.jobs.code.merge import JobTrees
from dispatcher.jobs.code.patches import Patches
from dispatcher.jobs.code.scratch_repo import Conflicts, ScratchRepo, open_scratch_repo
from dispatcher.jobs.pulls.api import RepoApi
from dispatcher.state.service import Service
from runner.contract.pull import PullPlan
from runner.errors import BranchrunError

WORKFLOWS = ".github/workflows"


class ChangesWorkflows(BranchrunError):
    """The commit would change a workflow, and nobody has allowed that."""


class Commits:
    """Makes and pushes the commit of one job."""

    def __init__(
        self, service: Service, api: RepoApi, patches: Patches, scratch: ScratchRepo, top: Path | None
    ) -> None:
        self._api, self._patches, self._scratch = api, patches, scratch
        self._large_files = LargeFiles(scratch, top)
        self._trees = JobTrees(service, scratch, patches, self._large_files, api.hosted, handed_on=True)

    def was_checked(self, commit: str) -> bool:
        """Return whether this commit has the very files that the job ended with."""
        return self._tree_of(commit) == self._trees.changed

    def first(self, plan: PullPlan, tip: str, message: str) -> str:
        """Start the branch: on the job's own commit if the base has that, so that its files are those of the check."""
        scratch, trees, job = self._scratch, self._trees, self._patches.job
        ours = self._tree_of(tip)
        try:
            tree = trees.merged_into(ours)
        except Conflicts as conflicts:
            raise BranchrunError(
                f"The changes of job {job.id} conflict with {plan.base} of {self._api.name} in: {conflicts}. If they "
                f"build on work of yours, push that first. Otherwise run `branchrun continue {job.id} --rebase`."
            ) from conflicts
        if tree == ours:
            raise BranchrunError(f"{plan.base} already has the changes of job {job.id}, so there is nothing to pull.")
        own = job.repo and job.repo.base
        is_whole = scratch.sizes_of_changes(ours, tree) == scratch.sizes_of_changes(trees.start, trees.changed)
        if own and is_whole and not self._patches.input() and self._api.merge_base(own, tip) == own:
            tip, tree = own, trees.changed
        return self._push(plan, None, tip, tree, message)

    def later(self, plan: PullPlan, head: str, delivered: set[str], message: str) -> str:
        """Add to the branch, and return its new head. That is the old one if the job has nothing to add."""
        scratch, job, result = self._scratch, self._patches.job, self._patches.record.result
        ours = self._tree_of(head)
        try:
            tree = self._trees.added_to(ours, plan, delivered)
        except Conflicts as conflicts:
            raise BranchrunError(
                f"The changes of job {job.id} conflict with what was pushed to {plan.branch} meanwhile, in: "
                f"{conflicts}. `branchrun continue {job.id} --rebase` resolves it."
            ) from conflicts
        if result and result.partial:  # Its patch lacks these files, and with them what others have done there.
            changes = scratch.differences(ours, tree)
            tree = scratch.replaced(tree, {path: changes[path].old for path in changes if path in result.withheld})
        merges = plan.merges if plan.merges and self._api.merge_base(plan.merges, head) != plan.merges else None
        if tree == ours and not merges:
            return head
        return self._push(plan, head, head, tree, message, merges)

    def _push(
        self, plan: PullPlan, old: str | None, parent: str, tree: str, message: str, merges: str | None = None
    ) -> str:
        scratch, hosted, job_id = self._scratch, self._api.hosted, self._patches.job.id
        ours = self._tree_of(parent)
        own = set(scratch.changed(ours, tree))
        if merges:  # What the base branch brings is not the job's doing.
            own &= set(scratch.changed(self._tree_of(merges), tree))
        workflows = sorted(name for name in own if f"{name}/".startswith(f"{WORKFLOWS}/") or name == ".github")
        if workflows and not plan.allow_workflows:
            raise ChangesWorkflows(
                f"Job {job_id} changed {workflows[0]}, which a push would run with the repo's secrets before anyone "
                f"has read it. Read `branchrun diff {job_id}`, then run `branchrun pr {job_id} --allow-workflows`."
            )
        pointers = self._large_files.new_pointers(ours, tree, moved_too=False)
        if pointers and (contents := self._large_files.contents(ours, tree, pointers)):
            hosted.upload_lfs(contents)
        commit = scratch.commit(tree, parent, message, author=self._api.author(), merges=merges)
        hosted.push(scratch, str(plan.branch), old, commit)
        return commit

    def _tree_of(self, commit: str) -> str:
        if not self._scratch.has(commit):
            self._api.hosted.fetch(self._scratch, commit)
        return self._scratch.patched(commit, b"")


@contextmanager
def commits_of(service: Service, api: RepoApi, patches: Patches) -> Iterator[Commits]:
    repo = patches.job.repo
    clone = Clone.around(Path(repo.path)) if repo and repo.path else None
    with clone.scratch_repo() if clone else open_scratch_repo() as scratch:
        yield Commits(service, api, patches, scratch, clone.top if clone else None)
