"""The repos whose labelled issues become jobs. Each is a file on the `listening` branch, so that any poll knows it."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from pydantic import ValidationError

from dispatcher.config.addresses import repo_name
from dispatcher.config.settings import hold_settings
from dispatcher.config.userfiles import validate
from dispatcher.jobs.pulls.api import RepoApi
from dispatcher.jobs.pulls.checks import WAKE_WORKFLOW
from dispatcher.reconcile.poll import known_repos
from dispatcher.spawn.kit import Kit
from dispatcher.spawn.overrides import overridden
from dispatcher.spawn.request import Request
from dispatcher.spawn.submit import try_out
from dispatcher.state.editing import edit_branch
from dispatcher.state.service import Service
from dispatcher.state.substrates.base import Substrate
from runner.contract.base import Model
from runner.contract.kind import Kind
from runner.contract.pull import DEFAULT_SECRET, Subject
from runner.errors import BadInput, CredentialsError
from runner.store.branches import Update
from runner.store.jobs import LISTENING_BRANCH

LABEL = "branchrun"
USUAL_KIND = "coder"
_PREFIX = "connected+"
# The others are in the kind, once that is resolved.
_KEPT = {"substrate", "timeout", "budget_tokens", "budget_usd", "fix_rounds", "unconfined", "repo_secret"} | {
    "follow_up",
    "label",
    "allow_workflows",
}


class Connection(Model):
    repo: str
    repo_id: int  # It outlasts a new name, so no issue is taken twice.
    server: str
    kind: Kind
    options: dict[str, Any]
    kit: Kit

    @property
    def file(self) -> str:
        return _file_of(self.repo)

    def api(self, service: Service) -> RepoApi:
        return RepoApi(service, self.repo, self.server, self.options.get("repo_secret"))


@dataclass(frozen=True)
class Connected:
    repo: str
    label: str
    kind: str
    state_repo: str | None
    workflow: str | None  # For the repo itself, where there is a poll workflow to wake.


def _file_of(name: str) -> str:
    return f"{_PREFIX}{name.lower().replace('/', '+')}.json"


def connections(service: Service, substrate: Substrate) -> list[Connection]:
    branches, found = substrate.store.branches, []
    tip = branches.tips(LISTENING_BRANCH).get(LISTENING_BRANCH)
    names = [name for name in branches.listing(tip) if name.startswith(_PREFIX)] if tip else []
    for name, data in branches.read([tip], names)[0].items() if tip and names else ():
        try:
            found.append(Connection.model_validate_json(data))
        except ValidationError:
            service.tell(f"{name} on the branch `{LISTENING_BRANCH}` is damaged. Run `branchrun connect` again.")
    return found


def connect(service: Service, given: str, options: Mapping[str, Any]) -> Connected:
    """Check that a labelled issue's job could start and deliver, and record how. Again, it replaces the options."""
    service.refuse_inside_job()
    asked = validate(Request, options, None)
    substrate = asked.substrate or service.settings.substrate or "gha"
    secret = asked.repo_secret or (DEFAULT_SECRET if substrate == "gha" else None)
    api = RepoApi(service, repo_name(given, service.access.server_url), secret=secret)
    about = api.rest.repo(api.name)
    if about.get("archived") or not about["has_issues"]:
        raise BadInput(f"{api.name} is archived, or has no issues. Change that in its settings first.")
    named = service.kinds.get(asked.kind or USUAL_KIND)
    if named.is_script:
        raise BadInput(f"Kind {named.kind} would run an issue as a script. Choose an agent with --kind.")
    fields = {"substrate": substrate, "repo_secret": secret, "kind": named, "pr": True, "posts": "outcome"}
    fields |= {"repo": f"{api.hosted.server_url}/{about['full_name']}", "task": "Resolve an issue."}
    sample = asked.model_copy(update=fields | {"subject": Subject(repo=about["full_name"], number=0)})
    draft = try_out(service, sample)
    # Without what the repo's own settings add: those are read anew for each issue.
    kind, policy = overridden(named, service.kinds.policy(named.network_policy_preset), sample)
    kit = Kit.of(draft.job, draft.change.files, hold_settings(service.settings)).model_copy(update={"policy": policy})
    connection = Connection(
        repo=about["full_name"],
        repo_id=about["id"],
        server=api.hosted.server_url,
        kind=kind,
        options=sample.model_dump(mode="json", include=_KEPT, exclude_defaults=True),
        kit=kit,
    )
    store = service.gha() if substrate == "gha" else service.local

    def edit(tip: str | None) -> Update:
        old = {each.file: None for each in connections(service, store) if each.repo_id == connection.repo_id}
        return Update(
            LISTENING_BRANCH, tip, f"Connect {connection.repo}", old | {connection.file: connection.to_bytes()}
        )

    edit_branch(store, LISTENING_BRANCH, edit)
    for other in _stores(service):
        if other.state_repo != store.state_repo:  # Or each issue would get a job in both places.
            _remove(other, connection.repo)
    workflow = wake_workflow(service, api) if store.state_repo else None
    return Connected(connection.repo, LABEL, kind.kind, store.state_repo, workflow)


def disconnect(service: Service, given: str) -> str:
    """Start no more jobs for the repo's labels. Those that have started go on."""
    service.refuse_inside_job()
    name = repo_name(given, service.access.server_url)
    stores = _stores(service)
    if not [store for store in stores if _remove(store, name)]:
        known = ", ".join(each.repo for store in stores for each in connections(service, store))
        raise BadInput(f"{name} is not connected. " + (f"These are: {known}." if known else "No repo is."))
    return name


def _stores(service: Service) -> list[Substrate]:
    return [service.substrate(repo) for repo in (None, *sorted(known_repos(service, search=True)))]


def _remove(store: Substrate, name: str) -> bool:
    def edit(tip: str | None) -> Update | None:
        is_there = tip and store.store.branches.listing(tip, _file_of(name))
        return Update(LISTENING_BRANCH, tip, f"Disconnect {name}", {_file_of(name): None}) if is_there else None

    return edit_branch(store, LISTENING_BRANCH, edit)


def wake_workflow(service: Service, api: RepoApi) -> str:
    """Return the workflow for the connected repo. `workflow_run` needs the names of those that it waits for."""
    names: list[str] = []
    with suppress(CredentialsError):
        listed = api.rest.items(f"/repos/{api.name}/actions/workflows", "list workflows", "Actions: read", "workflows")
        names = sorted({each["name"] for each in listed} - {WAKE_WORKFLOW})
    patterns = [re.sub(r"[*?+\[\]!\\]", r"\\\g<0>", name) for name in names if "${{" not in name]
    gha = service.gha()
    values = {"STATE_REPO": gha.repo, "WORKFLOWS": json.dumps(patterns or ["CI"], ensure_ascii=False)}
    values["BODY"] = json.dumps(json.dumps({"ref": gha.default_branch()}))
    template = files("dispatcher").joinpath("shipped/wake.yml").read_text()
    return re.sub(r"\bTHE_([A-Z_]+)", lambda match: values[match[1]], template)
