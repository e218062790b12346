"""The state repo's secrets."""

import re
from collections.abc import Collection

from dispatcher.state.github.errors import Refused
from dispatcher.state.installation import installed
from dispatcher.state.service import Service
from runner import __version__
from runner.contract.notify import NOTIFY_SECRET
from runner.errors import BadInput, CredentialsError

LARGEST = 48_000
# The workflows' own steps would be changed by a secret of such a name.
RESERVED = (
    r"GITHUB_.*|GH_TOKEN|BRANCHRUN_(JOBS|TICKET|PUBLIC|SECRET_NAMES|STATE_REPO)|RUNNER_.*|PYTHON.*|PATH|HOME|XDG_CONFIG_HOME"
    r"|BASH_ENV|LD_.*"
)


def secret_name(name: str) -> str:
    """Check a secret's name, and return it in capitals, as GitHub keeps it."""
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise BadInput("A secret's name is letters, digits and `_`. Its value comes from that variable, or from stdin.")
    if re.fullmatch(RESERVED, name.upper()):
        raise BadInput(f"{name} is reserved, by GitHub or by the runner. Choose another name, such as REPO_TOKEN.")
    return name.upper()


def set_secret(service: Service, name: str, value: str) -> str:
    """Seal the value with the repo's public key, and store it."""
    service.refuse_inside_job()
    name, gha = secret_name(name), service.gha()
    if not value.strip():
        raise BadInput(f"There is no value for {name}. Export that variable, or pipe the value in.")
    if len(value.encode()) > LARGEST:
        raise BadInput(f"The value of {name} is over GitHub's limit of 48 KB. Pass a key to it instead.")
    _, installation = installed(gha)
    with service.rest.admin(f"set secrets in {gha.repo}", "Secrets: write") as github:
        github.get_repo(gha.repo).create_secret(name, value.strip())
    if name == NOTIFY_SECRET:
        if not installation or installation.version != __version__:
            service.tell("The workflows may be too old to notify. `branchrun init` renews them.")
    elif not installation or name not in installation.all_secrets:
        service.tell(f"The workflow does not pass {name} to jobs yet. Run `branchrun init --secret {name}`.")
    return name


def list_secrets(service: Service) -> list[str]:
    """Return the names of all that the state repo's workflows can use."""
    return sorted(own_secrets(service) | organisation_secrets(service))


def own_secrets(service: Service) -> set[str]:
    return _names(service, "secrets")


def organisation_secrets(service: Service) -> set[str]:
    """Return those that the state repo's organisation shares with it."""
    try:
        return _names(service, "organization-secrets")
    except Refused as refusal:
        if refusal.status not in (404, 422):  # The repo is a user's.
            raise
        return set()


def _names(service: Service, listing: str) -> set[str]:
    repo = service.gha().repo
    path, action = f"/repos/{repo}/actions/{listing}", f"list the secrets of {repo}"
    return {secret["name"] for secret in service.rest.items(path, action, "Secrets: read", key="secrets")}


def lacking_secrets(service: Service, names: Collection[str]) -> dict[str, BadInput]:
    """Return the error for each secret whose lack would fail a job after its dispatch."""
    gha = service.gha()
    _, installation = installed(gha)
    lacking = {
        name: BadInput(
            f"On gha the job needs the secret {name}, which the workflow does not pass. "
            f"Run `branchrun secrets set {name}` and `branchrun init --secret {name}`."
        )
        for name in set(names) - set(installation.all_secrets if installation else ())
    }
    unset = set(names) - lacking.keys()
    try:
        if unset:
            unset -= own_secrets(service)
        if unset:
            unset -= organisation_secrets(service)
    except CredentialsError:  # A token that may only spawn cannot tell. The runner checks before it spends anything.
        return lacking
    return lacking | {
        name: BadInput(f"The job needs the secret {name}, which {gha.repo} lacks. Run `branchrun secrets set {name}`.")
        for name in unset
    }
