"""Who may approve or reject a held job."""

from collections.abc import Iterable, Sequence

from dispatcher.config.disk import locked
from dispatcher.config.settings import Settings
from dispatcher.config.userfiles import decode, fields_of, parse_yaml, validate
from dispatcher.state.installation import SETTINGS, read_file
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.errors import BranchrunError


def is_among(login: str, names: Iterable[str]) -> bool:
    return login.lower() in {name.lower().lstrip("@") for name in names}


def listed_in(service: Service, state_repo: str) -> tuple[str, ...]:
    """Return the approvers on the state repo's default branch at this moment."""
    gha = service.gha(state_repo)
    branch, branches = gha.default_branch(), gha.store.branches
    with locked(gha.lock):
        branches.refresh(branch)
    tip = branches.tips(branch).get(branch)
    if not (tip and branches.listing(tip, SETTINGS)):
        return ()
    source = f"{SETTINGS} in {state_repo}"
    fields = fields_of(parse_yaml(decode(read_file(gha, tip, SETTINGS), source), source) or {}, source)
    # A later version may have written settings that this one does not know.
    return validate(Settings, {"approvers": fields.get("approvers", ())}, source).approvers


def require_approver(service: Service, held: Sequence[Entry], login: str) -> None:
    """Refuse a login that may not decide on these holds.

    Both this home's list and the state repo's apply, so a home cannot lift the other by leaving its own out.
    """
    repos = sorted({entry.state_repo for entry in held if entry.state_repo})
    for names in (service.settings.approvers, *(listed_in(service, repo) for repo in repos)):
        if names and not is_among(login, names):
            raise BranchrunError(
                f"Only {', '.join(names)} may approve or reject, and you are {login}. Ask one of them."
            )


def approvers_of(service: Service, state_repo: str | None) -> Sequence[str]:
    """Return those of this home's settings, or else those of the state repo's."""
    if service.settings.approvers or not state_repo:
        return service.settings.approvers
    return listed_in(service, state_repo)
