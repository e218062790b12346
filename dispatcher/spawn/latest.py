"""`retry --latest`: moving a job onto its branch's newest commit, with the user's work that it had on top."""

import posixpath
from collections.abc import Collection
from pathlib import Path

from dispatcher.config.project import SETTINGS
from dispatcher.jobs.code.clone import Clone
from dispatcher.jobs.code.hosted import Hosted
from dispatcher.jobs.code.merge import start_tree
from dispatcher.jobs.code.scratch_repo import Conflicts, ScratchRepo, open_scratch_repo
from dispatcher.jobs.find import find, record_of
from dispatcher.spawn import environment
from dispatcher.spawn.code import Files, code_for, with_secret
from dispatcher.spawn.request import Request
from dispatcher.spawn.screen import Screen
from dispatcher.spawn.tip import code_in_clone, hosted_of, is_followed_on_github, ref_in_clone, tip_on_github
from dispatcher.state.service import Service
from runner.admit.description import Description
from runner.admit.environment import without_environment
from runner.admit.handover import same_repo
from runner.contract.base import Substrate
from runner.contract.environment import Environment
from runner.contract.files import CODE_FILES, EARLIER, EARLIER_SESSION, INPUT_PATCH, UNCOMMITTED_PATCH, under
from runner.contract.job import Job, Repo
from runner.errors import BadInput
from runner.pages.words import some

Code = tuple[Repo, Files]
_OR_AS_IT_WAS = "Leave out --latest, or spawn it anew."


def _has_branch(job: Job) -> bool:
    return bool(job.repo and (job.repo.branch or job.repo.pull))


class Latest:
    """Moves the jobs of one spawn. Those that had the same code get the same again, so a chain's changes still fit."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._found: dict[object, Code | None] = {}

    def moved(self, job: Job, wanted: Description, restarted: Collection[str], *, is_named: bool) -> Description:
        """Return the copy of the job at the newest commit. `restarted` are the new jobs that it may come after.

        A step that only goes along, and has no branch, stays as it was.
        """
        if not (is_named or _has_branch(job)):
            return wanted
        repo = self._require_branch(job)
        if job.resumes:  # The work that was cut short belongs to the old commit.
            files = {
                name: data for name, data in wanted.files.items() if not name.startswith((EARLIER, EARLIER_SESSION))
            }
            wanted = wanted.model_copy(update={"resumes": False, "continues": None, "files": files})
        old = under(wanted.files, *CODE_FILES)
        key = (repo.model_dump_json(), job.substrate, *sorted(old.items()))
        if key not in self._found:
            self._found[key] = self._newest(job, repo, old)
        if not (code := self._found[key]):
            self._service.tell(f"{repo.name or repo.path} has no newer commit than job {job.id} had.")
            return wanted
        self._require_no_old_changes(job, [other for other in wanted.after if other not in restarted])
        kind, old_hosts = without_environment(job)
        dropped = set(old_hosts) & set(self._service.kinds.added_hosts(job))
        hosts = tuple(host for host in wanted.policy.hosts if host not in dropped)
        files = {name: data for name, data in wanted.files.items() if name not in CODE_FILES} | code[1]
        policy = wanted.policy.model_copy(update={"hosts": hosts})
        return wanted.model_copy(update={"repo": code[0], "files": files, "kind": kind, "policy": policy})

    def _require_branch(self, job: Job) -> Repo:
        first = job
        while first.resumes and first.continues:
            first = self._job(first.continues)
        if first.checks_only and not first.thread:
            raise BadInput(
                f"Job {job.id} only checked a patch. `branchrun retry {first.continues} --latest` redoes it."
            )
        if first.continues:
            raise BadInput(
                f"Job {job.id} goes on from the changes of job {first.continues}, which --latest does not move. "
                f"`branchrun continue {job.id} --rebase` moves them."
            )
        if not job.repo:
            raise BadInput(f"Job {job.id} worked on no repo, so there is no newer commit. Leave out --latest.")
        if not _has_branch(job):
            raise BadInput(f"Job {job.id} started from a commit or a tag, and has no branch to follow. {_OR_AS_IT_WAS}")
        return job.repo

    def _require_no_old_changes(self, job: Job, earlier: Collection[str]) -> None:
        for job_id in earlier:
            record = record_of(self._service, find(self._service, job_id))
            if same_repo(job, record.job) and (not record.result or record.result.files_changed):
                raise BadInput(
                    f"Job {job.id} starts from the changes of job {job_id}, which belong to the old commit. "
                    f"{_OR_AS_IT_WAS}"
                )

    def _job(self, job_id: str) -> Job:
        return record_of(self._service, find(self._service, job_id)).job

    def _newest(self, job: Job, repo: Repo, files: Files) -> Code | None:
        """Return None if the branch has not moved."""
        if repo.pull:
            return self._at_pull(repo, job.substrate)
        clone = Clone.around(Path(repo.path)) if repo.path else None
        own_tip = clone.commit(ref_in_clone(repo)) if clone else None
        if is_followed_on_github(repo, job.substrate):
            hosted = hosted_of(self._service, repo, job.substrate)
            if job.substrate == "local":
                hosted = hosted.for_local_runner(repo.secret)
            tip = tip_on_github(hosted, repo)
            # A clone that has all of GitHub's branch may have commits that are not pushed yet.
            if tip and not (clone and own_tip and clone.ask("merge-base", tip, own_tip) == tip):
                return None if tip == repo.base else self._on_github(job, (repo, files), hosted, tip, clone)
        elif not clone:
            raise BadInput(f"The clone in {repo.path} is gone. Put it back, or spawn the job anew.")
        if not (clone and own_tip):
            place = repo.path if clone else repo.name
            raise BadInput(f"{place} has no branch {repo.branch} any more. {_OR_AS_IT_WAS}")
        return None if own_tip == (repo.head or repo.base) else self._in_clone(job, (repo, files), clone)

    def _at_pull(self, repo: Repo, substrate: Substrate) -> Code | None:
        request = Request(repo=f"{repo.server}/{repo.name}/pull/{repo.pull}", repo_secret=repo.secret)
        moved = code_for(self._service, request, substrate, Screen(self._service, ()))[0]
        return (moved, {}) if moved and moved.base != repo.base else None

    def _on_github(self, job: Job, old: Code, hosted: Hosted, tip: str, clone: Clone | None) -> Code:
        """Keep as the user's work all that GitHub lacked then, committed or not."""
        repo, work, files = old[0], old[1].get(INPUT_PATCH), {}
        name = f"{hosted.name}@{tip[:12]}"
        if work:
            with clone.scratch_repo() if clone else open_scratch_repo() as scratch:
                before = start_tree(self._service, scratch, repo, work, hosted)
                hosted.fetch(scratch, tip)
                start = scratch.patched(tip, b"")
                tree = _merged(job, scratch, scratch.patched(repo.base, b""), start, before)
                files = {INPUT_PATCH: patch} if (patch := scratch.diff(start, tree)) else {}
                found = _environment(scratch, tree, repo, name, clone)
        else:
            with hosted.glance(tip) as scratch:
                found = _environment(scratch, tip, repo, name, clone)
        moved = repo.model_copy(update={"base": tip, "head": None, "tags": {}, "environment": found})
        return self._readable(job, moved, files)

    def _in_clone(self, job: Job, old: Code, clone: Clone) -> Code:
        """Keep the uncommitted work. The user's commits are on the branch."""
        repo, files = old
        moved, new = code_in_clone(self._service, clone, repo, job.substrate, keeps_environment=False)
        with clone.scratch_repo() as scratch:
            start = tree = scratch.patched(moved.base, new.get(INPUT_PATCH, b""))
            if files.get(UNCOMMITTED_PATCH if repo.head else INPUT_PATCH):
                before = start_tree(self._service, scratch, repo, files.get(INPUT_PATCH, b""), None)
                if repo.head and not scratch.has(repo.head):
                    raise BadInput(f"{clone.top} has lost commit {repo.head[:12]} of job {job.id}. {_OR_AS_IT_WAS}")
                tree = _merged(job, scratch, scratch.patched(repo.head or repo.base, b""), start, before)
                starts = {INPUT_PATCH: moved.base or scratch.empty} | ({UNCOMMITTED_PATCH: start} if moved.head else {})
                new = {name: patch for name, each in starts.items() if (patch := scratch.diff(each, tree))}
            found = _environment(scratch, tree, repo, str(clone.top), clone)
        return self._readable(job, moved.model_copy(update={"environment": found}), new)

    def _readable(self, job: Job, repo: Repo, files: Files) -> Code:
        """Add the secret, if the first try had no commit to fetch."""
        if job.repo and job.repo.base:
            return repo, files
        return with_secret(self._service, Request(repo_secret=repo.secret), job.substrate, repo, files)[
            0
        ] or repo, files


def _merged(job: Job, scratch: ScratchRepo, old: str, new: str, work: str) -> str:
    try:
        return scratch.merge(old, new, work)
    except Conflicts as conflicts:
        raise BadInput(
            f"Job {job.id} started with work of yours that conflicts with the newest commit, in "
            f"{some(conflicts.paths)}. {_OR_AS_IT_WAS}"
        ) from conflicts


def _environment(scratch: ScratchRepo, tree: str, repo: Repo, name: str, clone: Clone | None) -> Environment:
    """Return that of the new code. Settings that git ignores are in no commit, so they are read from the clone."""
    settings = {SETTINGS, posixpath.join(repo.folder, SETTINGS)}
    is_ignored = clone and clone.hidden([path for path in settings if (clone.top / path).is_file()])
    checkout = clone.top if clone and is_ignored else None
    return environment.of_tree(scratch, tree, repo.folder, name=name, checkout=checkout)
