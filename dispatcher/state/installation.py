"""What `init` keeps on the state repo's default branch: this version's code, its workflows, and their options."""

from pathlib import Path

from pydantic import Field, ValidationError, ValidationInfo, field_validator

import runner
from dispatcher.config.disk import locked
from dispatcher.state import workflows
from dispatcher.state.github.errors import Refused
from dispatcher.state.substrates.gha import Gha
from runner.contract.base import Model
from runner.contract.environment import VariableName
from runner.contract.job import MIN_RUNNER
from runner.contract.providers import KNOWN_SECRETS
from runner.contract.record import version_key
from runner.errors import BranchrunError, CredentialsError

CODE = "branchrun/code"
MANIFEST = "branchrun/install.json"
# The workflows read it as the user's settings.
SETTINGS = "branchrun/config.yaml"
PACKAGE = Path(__file__).parents[1]
# Only what keeps the YAML whole: a stored schedule that GitHub refuses must open, so that `init` can replace it.
CRON = r"^(off|[\w*/,-]+( [\w*/,-]+){4})$"


class Installation(Model):
    version: str = runner.__version__
    secrets: tuple[VariableName, ...] = Field((), description="Passed to the runner besides the providers' keys.")
    # A poll costs $0.002 in a private repo: $1.44 a month if hourly, and $17.28 every five minutes.
    schedule: str = Field("17 * * * *", pattern=CRON)  # Not on the hour, when GitHub drops the most.
    public: bool = Field(False, description="Whether `init --public` has accepted that everybody can read the jobs.")
    runs_on: tuple[str, ...] = Field((), description="With no labels, each workflow has its own hosted runner.")

    @field_validator("runs_on")
    @classmethod
    def _chosen_labels(cls, labels: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        """Drop the label that versions before 0.7 stored when none was given."""
        is_early = version_key(info.data.get("version", "0")) < (0, 7)
        return () if is_early and labels == ("ubuntu-24.04",) else labels

    @property
    def all_secrets(self) -> list[str]:
        return list(dict.fromkeys([*KNOWN_SECRETS, *self.secrets]))


def installed(gha: Gha) -> tuple[str | None, Installation | None]:
    """Return the tip of the default branch, and what `init` has left there."""
    with locked(gha.lock):
        return fetch_installation(gha)


def fetch_installation(gha: Gha) -> tuple[str | None, Installation | None]:
    """Do the same for a caller that holds the state repo's lock."""
    branch, branches = gha.default_branch(), gha.store.branches
    branches.refresh(branch)
    tip = branches.tips(branch).get(branch)
    return tip, installation_at(gha, tip)


def installation_at(gha: Gha, tip: str | None) -> Installation | None:
    """Return what `init` has left in this commit of the default branch."""
    if not (tip and gha.store.branches.listing(tip, MANIFEST)):
        return None
    try:
        return Installation.model_validate_json(read_file(gha, tip, MANIFEST))
    except ValidationError as error:
        raise BranchrunError(f"{MANIFEST} in {gha.repo} is damaged. Delete it, then run `branchrun init`.") from error


def require_installed(gha: Gha) -> None:
    """Refuse a repo without a runner that can run this version's jobs.

    This is checked before a home's first push: a repo that `init` has not seen may be public, or have no default branch
    yet. It is checked again after an upgrade, since an older runner would leave the job alone.
    """
    if (marker := gha.branches.git_dir / f"installed-{MIN_RUNNER}").exists():
        return
    try:
        installation = installed(gha)[1]
    except Refused:
        installation = None
    if not installation:
        raise CredentialsError(
            f"{gha.repo} is no state repo yet, or the token cannot see it. Run `branchrun init {gha.repo}`."
        )
    if version_key(installation.version) < version_key(MIN_RUNNER):
        raise BranchrunError(
            f"{gha.repo} has the runner of branchrun {installation.version}, which cannot run this job. "
            "Run `branchrun init` to upgrade it."
        )
    marker.touch()


def read_file(gha: Gha, tip: str, path: str) -> bytes:
    folder, _, name = path.rpartition("/")
    tree = gha.store.branches.listing(tip, folder, folders=True)[folder] if folder else tip
    return gha.store.branches.read([tree], [name])[0].get(name, b"")


def files_for(installation: Installation) -> dict[str, bytes]:
    files = {MANIFEST: installation.to_bytes()}
    for package in (Path(runner.__file__).parent, PACKAGE):
        files |= _package_files(package, f"{CODE}/{package.name}")
    return files | {f".github/workflows/{name}": text.encode() for name, text in workflows_for(installation).items()}


def workflows_for(installation: Installation) -> dict[str, str]:
    options = installation.model_dump(exclude={"version"})
    return {name: workflows.fill(template, **options) for name, template in workflows.templates().items()}


def _package_files(folder: Path, name: str) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for path in sorted(folder.iterdir()):
        if path.is_dir() and path.name != "__pycache__" and path != workflows.FOLDER:
            files |= _package_files(path, f"{name}/{path.name}")
        elif path.is_file() and not path.name.startswith("."):
            files[f"{name}/{path.name}"] = path.read_bytes()
    return files
