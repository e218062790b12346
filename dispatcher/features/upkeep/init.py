"""Making a state repo, or bringing one up to date."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import yaml

from dispatcher.config.disk import replace_file
from dispatcher.config.settings import REPO_NAME, user_file
from dispatcher.config.userfiles import decode, fields_of, parse_yaml, read_text, validate
from dispatcher.state.editing import edit_branch
from dispatcher.state.github.admin import admin
from dispatcher.state.github.errors import Refused
from dispatcher.state.installation import (
    CODE,
    SETTINGS,
    Installation,
    files_for,
    installation_at,
    read_file,
    require_installed,
)
from dispatcher.state.secrets import secret_name
from dispatcher.state.service import Service
from dispatcher.state.substrates.gha import Gha
from runner import __version__
from runner.contract.record import version_key
from runner.errors import BadInput, BranchrunError
from runner.store.branches import Update, blob_id
from runner.store.jobs import ARCHIVE_BRANCH

# The workflows need these too. The rest of the settings are about one machine.
SHARED_SETTINGS = {"keep_done_days", "keep_failed_days", "approvers"}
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
    if repo and not re.fullmatch(REPO_NAME, repo):
        raise BadInput(f"{repo} is not a repo's name. Write it as OWNER/NAME.")
    if bad := [label for label in runs_on if not re.fullmatch(r"[\w.-]+", label)]:
        raise BadInput(f"--runs-on {bad[0]} is not a runner label. Repeat the option for each label.")
    options: dict[str, object] = {"version": __version__, "public": public}
    options |= {"runs_on": tuple(runs_on)} if runs_on else {}
    if schedule is not None:
        options["schedule"] = " ".join(schedule.lower().split())
        validate(Installation, options, "--schedule takes five cron fields, or `off`")
    secrets = [secret_name(name) for name in secrets]
    gha = service.gha(repo)
    created = _find_or_create(service, gha, repo or gha.repo, public)
    branch, new = gha.default_branch(), Installation()

    def install(tip: str | None) -> Update | None:
        nonlocal new
        old = installation_at(gha, tip) or Installation()
        if version_key(old.version) > version_key(__version__):
            raise BranchrunError(
                f"{gha.repo} has branchrun {old.version}, and this is {__version__}: upgrade branchrun."
            )
        new = old.model_copy(update=options | {"secrets": tuple(dict.fromkeys([*old.secrets, *secrets]))})
        changes = _changes(service, gha, tip, files_for(new))
        return Update(branch, tip, f"Install branchrun {__version__}", changes) if changes else None

    changed = edit_branch(gha, branch, install)
    require_installed(gha)
    _enable_workflows(service, gha)
    _remember(service, gha.repo)
    return Initialised(gha.repo, str(gha.store.web_url), created, changed, __version__, new.schedule, new.all_secrets)


def _find_or_create(service: Service, gha: Gha, name: str, public: bool) -> bool:
    try:
        found = service.rest.repo(name)
    except Refused as refusal:
        if refusal.status != 404:
            raise
        owner, _, short = name.partition("/")
        with admin(service.access.api_url, service.access.token(), f"create {name}", "Administration: write") as github:
            account = github.get_user() if owner.lower() == service.login().lower() else github.get_organization(owner)
            made = account.create_repo(short, private=not public, description="Jobs of branchrun")
        gha.set_default_branch(made.default_branch)
        return True
    if not (found["private"] or public):
        raise BadInput(
            f"{name} is public, so every prompt, log and result would be. Use a private repo, or add --public."
        )
    gha.set_default_branch(found["default_branch"])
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
        files[SETTINGS] = yaml.safe_dump(plain).encode()
    stale = [
        name for name in there if name.startswith((f"{CODE}/", ".github/workflows/branchrun-")) and name not in files
    ]
    return {name: data for name, data in files.items() if there.get(name) != blob_id(data)} | dict.fromkeys(stale)


def _enable_workflows(service: Service, gha: Gha) -> None:
    for name, state in gha.runs.workflow_states().items():
        if state and state != "active":
            path = f"/repos/{gha.repo}/actions/workflows/{name}/enable"
            service.rest.request("PUT", path, f"enable {name}", "Actions: write")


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
