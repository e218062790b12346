"""Finding the newest commit of the branch that a job was spawned from."""

from dataclasses import replace

from dispatcher.jobs.code.clone import Clone
from dispatcher.jobs.code.hosted import Hosted
from dispatcher.spawn.code import Files, from_clone
from dispatcher.state.service import Service
from runner.contract.base import Substrate
from runner.contract.job import Repo


def is_followed_on_github(repo: Repo, substrate: Substrate) -> bool:
    """Return whether the branch to follow is GitHub's, and not that of the job's clone."""
    return bool(repo.name) and (substrate == "gha" or not repo.path)


def hosted_of(service: Service, repo: Repo, substrate: Substrate) -> Hosted:
    return Hosted.of(service, str(repo.name), repo.server if substrate == "local" else None, repo.secret)


def tip_on_github(hosted: Hosted, repo: Repo) -> str | None:
    ref = f"refs/heads/{repo.branch}"
    return hosted.refs(ref)[0].get(ref)


def ref_in_clone(repo: Repo) -> str:
    return repo.follows or f"refs/heads/{repo.branch}"


def code_in_clone(
    service: Service, clone: Clone, repo: Repo, substrate: Substrate, *, keeps_environment: bool = True
) -> tuple[Repo, Files]:
    """Return the branch as the clone has it now, without uncommitted work."""
    moved, files = from_clone(service, replace(clone, folder=repo.folder), ref_in_clone(repo), substrate)
    environment = repo.environment if keeps_environment else moved.environment
    return moved.model_copy(update={"secret": repo.secret, "environment": environment}), files
