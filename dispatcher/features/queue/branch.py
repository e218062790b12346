"""Moving a heartbeat's code along with its branch."""

from pathlib import Path

from dispatcher.jobs.code.clone import Clone
from dispatcher.spawn.tip import code_in_clone, hosted_of, is_followed_on_github, ref_in_clone, tip_on_github
from dispatcher.state.service import Service
from runner.admit.description import Description
from runner.contract.base import Substrate
from runner.contract.files import CODE_FILES
from runner.contract.job import Repo
from runner.errors import BadInput

Code = tuple[Repo, dict[str, bytes]]


def at_tip(service: Service, wanted: Description) -> Description:
    """Return the round with its branch's newest commit. Work that was not on the branch stays until that moves."""
    repo = wanted.repo
    if not (repo and repo.branch):  # A commit or a tag was named.
        return wanted
    is_hosted = is_followed_on_github(repo, wanted.substrate)
    has_own_work = any(name in wanted.files for name in CODE_FILES)
    code = _on_github(service, repo, wanted.substrate, has_own_work) if is_hosted else _in_clone(service, wanted, repo)
    if not code:
        return wanted
    others = {name: data for name, data in wanted.files.items() if name not in CODE_FILES}
    return wanted.model_copy(update={"repo": code[0], "files": others | code[1]})


def _on_github(service: Service, repo: Repo, substrate: Substrate, has_own_work: bool) -> Code | None:
    tip = tip_on_github(hosted_of(service, repo, substrate), repo)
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
    if not (tip := clone.commit(ref_in_clone(repo))):
        raise BadInput(f"{repo.path} has no branch {repo.branch} any more, so no round starts. Stop it, or restore it.")
    if tip == (repo.head or repo.base):
        return None
    return code_in_clone(service, clone, repo, wanted.substrate)
