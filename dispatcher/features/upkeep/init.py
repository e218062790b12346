"""Making a state repo, or bringing one up to date."""

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dispatcher.config.addresses import repo_name
from dispatcher.config.disk import replace_file
from dispatcher.config.settings import user_file
from dispatcher.config.userfiles import decode, fields_of, parse_yaml, read_text
from dispatcher.config.yaml_reader import write_document
from dispatcher.features.upkeep.publishing import start_listing
from dispatcher.state import workflows
from dispatcher.state.editing import edit_branch
from dispatcher.state.github.errors import Refused
from dispatcher.state.installation import (
    CODE,
    SETTINGS,
    Installation,
    files_for,
    installation_at,
    installed,
    read_file,
    require_installed,
)
from dispatcher.state.secrets import secret_name
from dispatcher.state.service import Service
from dispatcher.state.substrates.gha import Gha
from runner import __version__
from runner.contract.record import version_key
from runner.errors import BadInput, BranchrunError, CredentialsError
from runner.store.branches import Update, blob_id
from runner.store.jobs import ARCHIVE_BRANCH

# The workflows need these too. The rest of the settings are about one machine.
SHARED_SETTINGS = {"keep_done_days", "keep_failed_days", "approvers"}
REGISTRATION_SECONDS = 120
METADATA = "Metadata: read"
SCHEDULE_MEND = "Give one such as `--schedule '17 */6 * * *'`, or `--schedule off`."
FRONT_PAGE = """\
# branchrun state

Each `job/<id>` branch is one job: its task, its logs and its result.
**[The overview]({url}/tree/{overview})** lists open and recent jobs, and what they cost.

`branchrun init` writes `branchrun/code/` and the `branchrun-*.yml` workflows, and overwrites any edit to them.
Whoever can push to this repo can use its secrets.
"""


@dataclass(frozen=True)
class Initialised:
    state_repo: str
    url: str
    created: bool
    changed: bool
    version: str
    schedule: str
    secrets: list[str]  # Those that the workflow passes to the runner.


def init(
    service: Service,
    repo: str | None = None,
    *,
    public: bool = False,
    secrets: Sequence[str] = (),
    schedule: str | None = None,
    runs_on: Sequence[str] = (),
) -> Initialised:
    """Make or upgrade a state repo. Options other than `public` stay as the last `init` left them, unless given."""
    service.refuse_inside_job()
    repo = repo and repo_name(repo, service.access.server_url)
    options = {"version": __version__, "public": public, **_checked_options(schedule, runs_on)}
    secrets = _checked_secrets(secrets)
    gha = service.gha(repo)
    exists = _adopt(service, gha, repo or gha.repo, public)

    def upgraded(old: Installation | None) -> Installation:
        old = old or Installation()
        if version_key(old.version) > version_key(__version__):
            raise BranchrunError(
                f"{gha.repo} has branchrun {old.version}, and this is {__version__}: upgrade branchrun."
            )
        kept = [name for name in map(str.upper, old.secrets) if name not in workflows.own_variables()]
        return old.model_copy(update=options | {"secrets": tuple(dict.fromkeys([*kept, *secrets]))})

    new = upgraded(installed(gha)[1] if exists else None)
    _require_runnable(service, new)
    if not exists:
        _create(service, gha, repo or gha.repo, public)
    branch = gha.default_branch()

    def install(tip: str | None) -> Update | None:
        nonlocal new
        new = upgraded(installation_at(gha, tip))
        changes = _changes(service, gha, tip, files_for(new))
        return Update(branch, tip, f"Install branchrun {__version__}", changes) if changes else None

    changed = edit_branch(gha, branch, install, is_fetched=exists)
    require_installed(gha)
    start_listing(service, gha.repo, is_new=not exists)
    _remember(service, gha.repo)
    _enable_workflows(service, gha)
    url = str(gha.store.web_url)
    return Initialised(gha.repo, url, not exists, changed, __version__, new.schedule, new.all_secrets)


def _checked_options(schedule: str | None, runs_on: Sequence[str]) -> dict[str, object]:
    """Return the options that were given, as they are stored."""
    options: dict[str, object] = {}
    if bad := [label for label in runs_on if not re.fullmatch(r"[\w.-]+", label)]:
        raise BadInput(f"--runs-on {bad[0]} is not a runner label. Repeat the option for each label.")
    if runs_on:  # GitHub ignores a label's letter case.
        options["runs_on"] = tuple({label.lower(): label for label in runs_on}.values())
    if schedule is not None:
        options["schedule"] = schedule = " ".join(schedule.lower().split())
        if problem := workflows.schedule_problem(schedule):
            raise BadInput(f"GitHub would refuse that --schedule. {problem} {SCHEDULE_MEND}")
    return options


def _checked_secrets(names: Sequence[str]) -> list[str]:
    names = [secret_name(name) for name in names]
    if taken := sorted(workflows.own_variables().intersection(names)):
        raise BadInput(f"The workflows set {taken[0]} themselves. Choose another name for the secret.")
    return names


def _require_runnable(service: Service, installation: Installation) -> None:
    """Refuse options, given now or stored earlier, with which a workflow would never run."""
    if problem := workflows.schedule_problem(installation.schedule):
        raise BadInput(f"GitHub refuses the stored schedule `{installation.schedule}`. {problem} {SCHEDULE_MEND}")
    if not installation.runs_on and "installed_version" in service.rest.get("/meta", "describe itself", METADATA):
        raise BadInput(
            f"{service.access.host} is an Enterprise Server, which has no hosted runners. "
            "Name your own, for example with `--runs-on self-hosted`."
        )


def _adopt(service: Service, gha: Gha, name: str, public: bool) -> bool:
    """Return whether the repo exists."""
    try:
        found = service.rest.repo(name)
    except Refused as refusal:
        if refusal.status != 404:
            raise
        return False
    if not (found["private"] or public):
        raise BadInput(
            f"{name} is public, so every prompt, log and result would be. Use a private repo, or add --public."
        )
    gha.set_default_branch(found["default_branch"])
    return True


def _create(service: Service, gha: Gha, name: str, public: bool) -> None:
    owner, _, short = name.partition("/")
    # The owner is asked about first, since an App's token cannot say whose it is.
    is_organisation = service.rest.get(f"/users/{owner}", f"find {owner}", METADATA)["type"] == "Organization"
    if not (is_organisation or _is_token_of(service, owner)):
        raise CredentialsError(
            f"{name} does not exist or the token cannot see it, and only {owner}'s own token can create it. "
            f"Create it on GitHub, give this token or App access to it, and run `branchrun init {name}` again."
        )
    with service.rest.admin(f"create {name}", "Administration: write") as github:
        account = github.get_organization(owner) if is_organisation else github.get_user()
        made = account.create_repo(short, private=not public, description="Jobs of branchrun")
    gha.set_default_branch(made.default_branch)


def _is_token_of(service: Service, user: str) -> bool:
    try:
        return service.login().lower() == user.lower()
    except CredentialsError:
        return False


def _changes(service: Service, gha: Gha, tip: str | None, files: dict[str, bytes]) -> Mapping[str, bytes | None]:
    there = gha.branches.listing(tip) if tip else {}
    if not any(name.lower().startswith("readme") for name in there):
        files["README.md"] = FRONT_PAGE.format(url=gha.store.web_url, overview=ARCHIVE_BRANCH).encode()
    kept = parse_yaml(decode(read_file(gha, tip, SETTINGS), SETTINGS), SETTINGS) if tip and SETTINGS in there else None
    kept = fields_of(kept or {}, SETTINGS)
    shared = service.settings.model_dump(mode="json", include=SHARED_SETTINGS, exclude_unset=True)
    if kept | shared != kept:
        plain = {name: list(value) if isinstance(value, list) else value for name, value in (kept | shared).items()}
        files[SETTINGS] = write_document(plain).encode()
    stale = [
        name for name in there if name.startswith((f"{CODE}/", ".github/workflows/branchrun-")) and name not in files
    ]
    return {name: data for name, data in files.items() if there.get(name) != blob_id(data)} | dict.fromkeys(stale)


def _enable_workflows(service: Service, gha: Gha) -> None:
    for name, state in _registered_workflows(service, gha).items():
        if state != "active":
            path = f"/repos/{gha.repo}/actions/workflows/{name}/enable"
            service.rest.request("PUT", path, f"enable {name}", "Actions: write")


def _registered_workflows(service: Service, gha: Gha) -> Mapping[str, str | None]:
    """Return the workflows' states once GitHub knows them all. Until then it would refuse every job."""
    deadline, pause = time.monotonic() + REGISTRATION_SECONDS, 0.5
    while not all((states := gha.runs.workflow_states()).values()):
        if time.monotonic() >= deadline:
            unknown = " and ".join(name for name, state in states.items() if not state)
            raise BranchrunError(
                f"The files are in {gha.repo}, but after {REGISTRATION_SECONDS} s GitHub has not registered {unknown}. "
                f"Check at {gha.store.web_url}/actions that Actions is on, and run `branchrun init {gha.repo}` again. "
                "That is safe, and keeps your options."
            )
        service.tell("Waiting for GitHub to register the workflows.")
        time.sleep(pause)
        pause = min(2 * pause, 8)
    return states


def _remember(service: Service, repo: str) -> None:
    """Name the state repo in the user's settings, whose other lines stay as they are."""
    if (service.settings.state_repo or "").lower() == repo:
        return
    path = user_file()
    others = [
        line
        for line in (read_text(path) if path.exists() else "").splitlines()
        if not re.match(r"state[-_]repo\s*:", line, re.I)
    ]
    replace_file(path, "\n".join([*others, f"state_repo: {repo}", ""]).encode())
    service.tell(f"{path} now names {repo} as the state repo. On other machines, set BRANCHRUN_STATE_REPO={repo}.")
