"""Moving a thread's changes onto other code: its pull request's head, its base's tip, or what --repo names.

A round's patch always holds all of the thread's changes, so that its verdict is about the whole of them.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from dispatcher.jobs.code.clone import Clone
from dispatcher.jobs.code.hosted import Hosted
from dispatcher.jobs.code.large_files import LargeFiles
from dispatcher.jobs.code.merge import JobTrees, start_tree
from dispatcher.jobs.code.patches import Patches
from dispatcher.jobs.code.scratch_repo import Conflicts, ScratchRepo, open_scratch_repo
from dispatcher.jobs.pulls.api import Pull, RepoApi
from dispatcher.spawn.code import MAX_INPUT_BYTES, Code, Files
from dispatcher.spawn.tip import code_in_clone
from dispatcher.state.service import Service
from runner.contract.base import Substrate
from runner.contract.files import ACCEPTED_PATCH, INPUT_PATCH, earlier_patch, earlier_result
from runner.contract.job import Repo
from runner.errors import BadInput, BranchrunError, Unreachable
from runner.pages.words import some
from runner.work.conflicts import unresolved
from runner.work.trees import TreeEntry


@dataclass(frozen=True)
class Moved:
    """Where a round starts."""

    repo: Repo | None
    files: Files = field(default_factory=dict)
    conflicts: tuple[str, ...] = ()
    head: str | None = None  # As in a PullPlan.
    merges: str | None = None


class Carrier:
    """Moves the changes of one job, which has ended."""

    def __init__(self, service: Service, earlier: Patches, substrate: Substrate) -> None:
        self._service, self._earlier, self._substrate = service, earlier, substrate
        self._conflicts: list[str] = []

    def onto_pull(self, api: RepoApi, pull: Pull, delivered: set[str], *, rebase: bool) -> Moved:
        """Start from the head, with all that people have pushed there and all that no round could deliver yet."""
        record, plan = self._earlier.record, self._earlier.job.pull
        refs = api.hosted.refs(pull.branch, pull.base)[0]
        head, tip = refs.get(f"refs/heads/{pull.branch}"), refs.get(f"refs/heads/{pull.base}")
        if not (head and tip and (fork := api.merge_base(tip, head))):
            raise BadInput(f"The branches of {pull.url} are gone, or share no history. Restore them, or close it.")
        base, is_behind = fork, bool(record.commit) and record.id not in delivered
        if is_behind and plan and plan.merges and api.merge_base(plan.merges, head) != plan.merges:
            base = plan.merges  # It has moved the work there, and that has not arrived.
        with self._scratch_repo(record.job.repo) as (scratch, large_files):
            api.hosted.fetch(scratch, head, base, *([tip] if rebase else []))
            work = accepted = scratch.patched(head, b"")
            if record.commit:
                trees = JobTrees(self._service, scratch, self._earlier, large_files, api.hosted, handed_on=True)
                if is_behind:
                    work = self._merged(lambda: trees.added_to(accepted, plan, delivered))
            if rebase and tip != base:
                old, new, before = scratch.patched(base, b""), scratch.patched(tip, b""), work
                work, base = self._moved(scratch, lambda: scratch.merge(old, new, before)), tip
            files = self._files(scratch, large_files, base, work, accepted if base == fork else None)
            conflicts = self._still_marked(scratch, work)
        repo = self._at(api.hosted, base, pull.base)
        return Moved(repo, files, conflicts, head, None if base == fork else base)

    def onto_tip(self, api: RepoApi | None) -> Moved:
        """Start from the newest commit of the job's branch: on GitHub if there is an `api`, and else in its clone."""
        job, repo = self._earlier.job, self._earlier.job.repo
        if not (repo and repo.branch):
            raise BadInput(f"Job {job.id} started from no branch, so there is no tip to move to. Name one with --repo.")
        if api:
            refs, default = api.hosted.refs(repo.branch)
            branch = repo.branch if f"refs/heads/{repo.branch}" in refs else default
            if not (branch and (tip := refs.get(f"refs/heads/{branch}") or refs.get("HEAD"))):
                raise BadInput(f"{api.name} has no branch yet. Push one, or name the code with --repo.")
            return self.onto((self._at(api.hosted, tip, branch), {}), api.hosted)
        if not (clone := Clone.around(Path(str(repo.path)))):
            raise BadInput(f"The clone in {repo.path} is gone. Put it back, or name the code with --repo.")
        return self.onto(code_in_clone(self._service, clone, repo, self._substrate))

    def onto(self, code: Code, hosted: Hosted | None = None) -> Moved:
        repo, files = code
        with self._scratch_repo(repo) as (scratch, large_files):
            start = start_tree(self._service, scratch, repo, files.get(INPUT_PATCH, b""), hosted)
            trees = JobTrees(self._service, scratch, self._earlier, large_files, hosted, handed_on=True)
            work = self._moved(scratch, lambda: trees.merged_into(start))
            files = files | self._files(scratch, large_files, start, work, None)
            return Moved(repo, files, self._still_marked(scratch, work))

    @contextmanager
    def _scratch_repo(self, repo: Repo | None) -> Iterator[tuple[ScratchRepo, LargeFiles]]:
        """Yield a repo that can read the clones of this code and of the earlier job's."""
        paths = [each.path for each in (repo, self._earlier.job.repo) if each and each.path]
        clones = list(filter(None, (Clone.around(Path(path)) for path in dict.fromkeys(paths))))
        with clones[0].scratch_repo() if clones else open_scratch_repo() as scratch:
            for other in clones[1:]:
                scratch.borrow(other.objects)
            yield scratch, LargeFiles(scratch, clones[0].top if clones else None)

    def _merged(self, merge: Callable[[], str]) -> str:
        try:
            return merge()
        except Conflicts as conflicts:
            self._conflicts += conflicts.paths
            return conflicts.tree

    def _moved(self, scratch: ScratchRepo, merge: Callable[[], str]) -> str:
        """Merge with other code. Where git cannot mark a conflict it keeps only that code's side, so refuse that."""
        known = len(self._conflicts)
        work = self._merged(merge)
        entries = scratch.entries(work) if self._conflicts[known:] else {}
        if whole := [path for path in self._conflicts[known:] if path in entries and _is_whole(scratch, entries[path])]:
            raise BadInput(
                f"Both sides have changed {some(whole)}, which cannot be merged by lines. Merge that yourself: on the "
                f"pull request's branch, or with `branchrun apply {self._earlier.job.id}`."
            )
        return work

    def _still_marked(self, scratch: ScratchRepo, work: str) -> tuple[str, ...]:
        """Return the new conflicts, and those that the earlier job has left."""
        return tuple(dict.fromkeys([*self._conflicts, *unresolved(scratch, work, self._earlier.job.conflicts)]))

    def _files(
        self, scratch: ScratchRepo, large_files: LargeFiles, start: str, work: str, accepted: str | None
    ) -> Files:
        record = self._earlier.record
        assert record.result
        patch = scratch.diff(start, large_files.with_content(start, work, moved_too=False))
        if len(patch) > MAX_INPUT_BYTES:
            raise BadInput(f"The thread's changes make a patch of over {MAX_INPUT_BYTES // 10**6} MB. Spawn a new job.")
        files = {earlier_patch(record.id): patch, earlier_result(record.id): record.result.to_bytes()}
        if accepted and record.status == "failed":
            files[ACCEPTED_PATCH] = scratch.diff(start, accepted)
        return {name: data for name, data in files.items() if data}

    def _at(self, hosted: Hosted, commit: str, branch: str) -> Repo:
        """Return the job's repo at a commit on GitHub. Its environment stays, so no commit can change its check."""
        job, repo = self._earlier.job, self._earlier.job.repo
        assert repo
        if self._earlier.record.commit and self._earlier.input():
            self._service.tell("This round starts from what is on GitHub, without your work that is not pushed.")
        clone = Clone.around(Path(repo.path)) if repo.path else None
        path = repo.path if clone and clone.commit(commit) else None
        if self._substrate == "local" and not path:
            _require_readable(hosted, repo, job.id)
        fields = {"name": hosted.name, "server": hosted.server_url, "base": commit, "branch": branch, "path": path}
        return repo.model_copy(update=fields | dict.fromkeys(("head", "follows", "pull", "against")) | {"tags": {}})


def _is_whole(scratch: ScratchRepo, entry: TreeEntry) -> bool:
    """Return whether it is a link, a submodule, a binary file or the pointer of an LFS file."""
    start = scratch.read(entry)[:8000]
    return not entry.is_file or b"\0" in start or start.startswith(b"version https://git-lfs.")


def _require_readable(hosted: Hosted, repo: Repo, job_id: str) -> None:
    try:
        hosted.for_local_runner(repo.secret).refs()
    except Unreachable:
        raise
    except BranchrunError as error:
        fetch = f"Run `git fetch` in {repo.path}, or export" if repo.path else "Export"
        raise BadInput(f"The next round of job {job_id} could not fetch its code. {fetch} GH_TOKEN. {error}") from error
