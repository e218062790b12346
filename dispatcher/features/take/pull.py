"""Turning a job's changes into a pull request on the repo that it worked on."""

from dataclasses import dataclass
from pathlib import Path

from dispatcher.features.take.merge import JobTrees
from dispatcher.jobs.code.clone import Clone
from dispatcher.jobs.code.hosted import Hosted
from dispatcher.jobs.code.large_files import LargeFiles
from dispatcher.jobs.code.patches import Patches
from dispatcher.jobs.code.scratch_repo import Conflicts, open_scratch_repo
from dispatcher.jobs.find import current
from dispatcher.jobs.taken import mark_taken
from dispatcher.state.service import Service
from runner.errors import BadInput, BranchrunError
from runner.pages.markdown import plain
from runner.pages.pull import pull_request_body


@dataclass(frozen=True)
class PullRequest:
    url: str
    number: int
    branch: str
    created: bool  # False: an earlier call opened it.


def open_pull_request(service: Service, job_id: str, base: str | None, *, draft: bool, partial: bool) -> PullRequest:
    """Open a pull request for a job.

    It holds the job's changes alone, never the user's unpushed work. A second call finds the first one's.
    """
    service.refuse_inside_job()
    entry = current(service, job_id)
    patches = Patches(service, entry)
    job = patches.job
    clone = Clone.around(Path(job.repo.path)) if job.repo and job.repo.path else None
    names = [job.repo and job.repo.name, *(clone.remotes(service.access.host).values() if clone else ())]
    if not (job.repo and (name := next(filter(None, names), None))):
        raise BadInput(f"Job {job.id} did not work on a repo on GitHub. `branchrun apply {job.id}` takes its changes.")
    hosted = Hosted.of(service, name, job.repo.server if job.repo.name else None)
    # Users choose ids too, and two of them may choose the same.
    branch = f"branchrun/{job.id}-{job.fingerprint[:6]}"
    name = service.rest.repo(name)["full_name"]  # After a transfer, only the new owner's name finds the branch.

    with service.rest.admin(f"open a pull request in {name}", "Pull requests: write") as github:
        target = github.get_repo(name)
        for pull in target.get_pulls(state="all", head=f"{name.partition('/')[0]}:{branch}"):
            return PullRequest(pull.html_url, pull.number, branch, created=False)
        if not patches.changes(partial=partial):
            raise BranchrunError(f"Job {job.id} changed nothing, so there is nothing to pull.")

        refs, default = hosted.refs(*filter(None, (branch, base, job.repo.branch)))
        base = base or (job.repo.branch if f"refs/heads/{job.repo.branch}" in refs else default)
        tip = refs.get(f"refs/heads/{base}") or (refs.get("HEAD") if base == default else None)
        if not (base and tip):
            raise BadInput(f"{name} has no branch {base or 'yet'}. Push it, or name another with --base.")
        title = plain(job.title) or f"Changes of job {job.id}"
        with clone.scratch_repo() if clone else open_scratch_repo() as scratch:
            hosted.fetch(scratch, tip)
            large_files = LargeFiles(scratch, clone.top if clone else None)
            ours, trees = scratch.patched(tip, b""), JobTrees(service, scratch, patches, large_files)
            if f"refs/heads/{branch}" not in refs:  # Otherwise an earlier call got this far.
                try:
                    tree = trees.merged_into(ours)
                except Conflicts as conflicts:
                    raise BranchrunError(
                        f"The changes of job {job.id} conflict with {base} of {name} in: {conflicts}. If they build on "
                        f"work of yours, push that first. Or use `branchrun apply {job.id}`."
                    ) from conflicts
                _check(scratch.changed(ours, tree), job.id, base)
                if pointers := large_files.new_pointers(ours, tree, moved_too=False):
                    hosted.upload_lfs(large_files.contents(ours, tree, pointers))
                message = f"{title}\n\nMade by branchrun job {job.id}, of kind {job.kind.kind}.\n"
                hosted.create_branch(scratch, branch, scratch.commit(tree, tip, message))

        web_url = service.substrate(entry.state_repo).store.web_url
        body = pull_request_body(patches.record, web_url, same_files=ours == trees.start)
        pull = target.create_pull(base=base, head=branch, title=title, body=body, draft=draft)
    mark_taken(service, {job.id, *patches.ancestors()}, "patch")
    return PullRequest(pull.html_url, pull.number, branch, created=True)


def _check(files: list[str], job_id: str, base: str) -> None:
    if not files:
        raise BranchrunError(f"{base} already has the changes of job {job_id}, so there is nothing to pull.")
    if workflows := [name for name in files if name.startswith(".github/workflows/")]:
        raise BranchrunError(
            f"Job {job_id} changed {workflows[0]}, which a push would run with the repo's secrets before anyone has "
            f"read it. Read `branchrun diff {job_id}`, then `branchrun apply {job_id}` and push it yourself."
        )
