"""Moving a heartbeat's code along with its branch."""

from pathlib import Path

from dispatcher.jobs.code.clone import Clone
from dispatcher.jobs.code.hosted import Hosted
from dispatcher.spawn.code import from_clone
from dispatcher.state.service import Service
from runner.admit.description import Description
from runner.contract.files import CODE_FILES
from runner.contract.job import Repo
from runner.errors import BadInput

Code = tuple[Repo, dict[str, bytes]]


def at_tip(service: Service, wanted: Description) -> Description:
    """Return the round with its branch's newest commit. Work that was not on the branch stays until that moves."""
    repo = wanted.repo
    if not (repo and repo.branch):  # A commit or a tag was named.
        return wanted
    is_hosted = repo.name and (wanted.substrate == "gha" or not repo.path)
    has_own_work = any(name in wanted.files for name in CODE_FILES)
    code = _on_github(service, repo, wanted.substrate, has_own_work) if is_hosted else _in_clone(service, wanted, repo)
    if not code:
        return wanted
    others = {name: data for name, data in wanted.files.items() if name not in CODE_FILES}
    return wanted.model_copy(update={"repo": code[0], "files": others | code[1]})


def _on_github(service: Service, repo: Repo, substrate: str, has_own_work: bool) -> Code | None:
    hosted, ref = (
        Hosted.of(service, str(repo.name), repo.server if substrate == "local" else None, repo.secret),
        f"refs/heads/{repo.branch}",
    )
    tip = hosted.refs(ref)[0].get(ref)
    if not tip and repo.path:  # It has not been pushed yet.
        return None
    if not tip:
        raise BadInput(f"{repo.name} has no branch {repo.branch} any more, so no round starts. Stop it, or push one.")
    if tip == repo.base and has_own_work:
        return None
    return repo.model_copy(update={"base": tip, "path": None, "head": None, "tags": {}}), {}


def _in_clone(service: Service, wanted: Description, repo: Repo) -> Code | None:
    clone = Clone.around(Path(str(repo.path)))
    if not clone and wanted.substrate == "gha":  # Only the machine that has the clone can see the branch.
        return None
    if not clone:
        raise BadInput(f"The clone in {repo.path} is gone, so no round starts. Stop it, or put the clone back.")
    ref = repo.follows or f"refs/heads/{repo.branch}"
    if not (tip := clone.commit(ref)):
        raise BadInput(f"{repo.path} has no branch {repo.branch} any more, so no round starts. Stop it, or restore it.")
    if tip == (repo.head or repo.base):
        return None
    moved, files = from_clone(service, clone, ref, wanted.substrate)
    return moved.model_copy(
        update={"folder": repo.folder, "secret": repo.secret, "environment": repo.environment}
    ), files
