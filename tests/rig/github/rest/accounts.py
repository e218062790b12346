"""Routes for setting up: users, organizations, repos, secrets and App tokens."""

import base64
import re
from datetime import UTC, datetime, timedelta

from nacl.exceptions import CryptoError
from nacl.public import SealedBox

from tests.rig.github.access import App, app_that_signed
from tests.rig.github.messages import Refusal, not_found
from tests.rig.github.rest import shapes
from tests.rig.github.rest.router import Answer, Call, route

SECRET_NAME = re.compile(r"(?!GITHUB_)[A-Z_][A-Z0-9_]*")
SECRET_BYTES = 48 * 1024
BASE_ROLES = {"maintain": "write", "triage": "read"}
NO_SUCH_REPO = "There is at least one repository that does not exist or is not accessible to the parent installation."


@route("users/get-authenticated", "metadata=read")
def get_user(call: Call) -> Answer:
    return 200, {**_profile(call, _person(call)), "user_view_type": "private"}


@route("meta/get", needs=None)
def get_meta(call: Call) -> Answer:
    version = call.github.enterprise_version
    return 200, {"verifiable_password_authentication": False, **({"installed_version": version} if version else {})}


@route("users/get-by-username", needs=None)
def get_account(call: Call) -> Answer:
    if call.credential and call.credential not in call.github.tokens:
        raise Refusal(401, "Bad credentials")
    return 200, {**_profile(call, _account(call)), "user_view_type": "public"}


@route("orgs/get", "metadata=read")
def get_org(call: Call) -> Answer:
    return 200, {**shapes.account(call.github, _org(call)), "url": f"{call.github.api_url}/orgs/{_org(call)}"}


@route("repos/get", "metadata=read")
def get_repo(call: Call) -> Answer:
    return 200, shapes.repository(call.github, call.repo)


@route("repos/get-collaborator-permission-level", "metadata=read")
def get_role(call: Call) -> Answer:
    if not call.credential:
        raise Refusal(401, "Requires authentication")
    if call.repo.roles.get(call.token.login) in ("triage", "read"):
        raise Refusal(403, "Must have push access to view collaborator permission.")
    role = call.repo.role_of(call.params["username"])
    named = {"role_name": "" if role == "none" else role}
    user = {**shapes.account(call.github, call.params["username"]), **named}
    return 200, {"permission": BASE_ROLES.get(role, role), **named, "user": user}


@route("repos/create-in-org", "administration=write")
@route("repos/create-for-authenticated-user", "administration=write")
def create_repo(call: Call) -> Answer:
    name = call.body["name"]
    full_name = f"{_org(call) if 'org' in call.params else _person(call)}/{name}"
    if (taken := call.github.find_repo(full_name)) and taken.is_named(full_name):
        cause = {"resource": "Repository", "code": "custom", "field": "name"}
        errors = [{**cause, "message": "name already exists on this account"}]
        raise Refusal(422, "Repository creation failed.", errors=errors)
    private = call.body.get("private", False) or call.body.get("visibility") == "private"
    repo = call.github.create_repo(full_name, private)
    if call.token.is_app and call.token.repos is not None:  # An installation gains the repos that it creates.
        call.token.repos.append(full_name)
    if call.body.get("auto_init"):
        repo.commit({"README.md": f"# {name}\n"}, message="Initial commit")
    return 201, shapes.repository(call.github, repo)


@route("actions/get-repo-public-key", "secrets=read")
def get_public_key(call: Call) -> Answer:
    return 200, {"key_id": str(call.repo.id), "key": base64.b64encode(bytes(call.repo.key.public_key)).decode()}


@route("actions/list-repo-secrets", "secrets=read")
def list_secrets(call: Call) -> Answer:
    return _secret_names(call, call.repo.secrets)


@route("actions/list-repo-organization-secrets", "secrets=read")
def list_org_secrets(call: Call) -> Answer:
    return _secret_names(call, call.github.org_secrets.get(call.repo.owner, {}))


@route("actions/create-or-update-repo-secret", "secrets=write")
def put_secret(call: Call) -> Answer:
    name = call.params["secret_name"].upper()
    if not SECRET_NAME.fullmatch(name):
        raise Refusal(422, "Secret names can only contain alphanumeric characters or _, and not start with GITHUB_.")
    try:
        value = SealedBox(call.repo.key).decrypt(base64.b64decode(call.body["encrypted_value"]))
    except (CryptoError, ValueError):
        raise Refusal(422, "Bad request - could not decrypt the secret") from None
    if call.body["key_id"] != str(call.repo.id) or len(value) > SECRET_BYTES:
        raise Refusal(422, "Bad request - wrong key_id, or the secret is too large")
    existed = name in call.repo.secrets
    call.repo.secrets[name] = value.decode()
    return (204, None) if existed else (201, {})


@route("apps/get-repo-installation", needs=None)
def get_installation(call: Call) -> Answer:
    app = app_that_signed(call.credential, call.github.apps)
    if not call.repo or not app.grant.covers(call.repo):
        raise not_found()
    return _installation(call, app, call.repo.owner)


@route("apps/get-org-installation", needs=None)
@route("apps/get-user-installation", needs=None)
def get_account_installation(call: Call) -> Answer:
    app = app_that_signed(call.credential, call.github.apps)
    owner = _org(call) if "org" in call.params else _account(call)
    if app.repos and not any(name.startswith(f"{owner}/") for name in app.repos):
        raise not_found()
    return _installation(call, app, owner)


@route("apps/create-installation-access-token", needs=None)
def create_installation_token(call: Call) -> Answer:
    app = app_that_signed(call.credential, call.github.apps)
    if call.params["installation_id"] != str(app.id):
        raise not_found()
    granted = app.grant
    permissions = call.body.get("permissions") or app.permissions
    if not all(granted.may(name, level) for name, level in permissions.items()):
        raise Refusal(422, "The permissions requested are not granted to this installation.")
    repos = app.repos
    if names := call.body.get("repositories"):
        repos = [repo.full_name for repo in call.github.repos.values() if repo.name in names and granted.covers(repo)]
        if len(repos) < len(set(names)):
            raise Refusal(422, NO_SUCH_REPO)
    token = call.github.add_token(permissions, granted.login, repos)
    expires_at = (datetime.now(UTC) + timedelta(hours=1)).strftime("%Y-%m-%dT%H:%M:%SZ")
    return 201, {"token": token, "expires_at": expires_at, "permissions": permissions}


def _secret_names(call: Call, secrets: dict[str, str]) -> Answer:
    return 200, {"total_count": len(secrets), "secrets": [{"name": name} for name in call.page(sorted(secrets))]}


def _installation(call: Call, app: App, owner: str) -> Answer:
    return 200, {
        "id": app.id,
        "app_id": app.id,
        "app_slug": app.slug,
        "account": shapes.account(call.github, owner),
        "permissions": app.permissions,
        "access_tokens_url": f"{call.github.api_url}/app/installations/{app.id}/access_tokens",
    }


def _profile(call: Call, login: str) -> dict:
    return {**shapes.account(call.github, login), "name": call.github.names.get(login)}


def _account(call: Call) -> str:
    github = call.github
    bots = {"github-actions[bot]", *(f"{app.slug}[bot]" for app in github.apps.values())}
    people = {login for repo in github.repos.values() for login in (repo.owner, *repo.roles)}
    if call.params["username"] not in github.orgs | github.users | bots | people:
        raise not_found()
    return call.params["username"]


def _person(call: Call) -> str:
    """An App's token, and a run's, stands for no user."""
    if call.token.is_app:
        raise Refusal(403, "Resource not accessible by integration")
    return call.token.login


def _org(call: Call) -> str:
    if call.params["org"] not in call.github.orgs:
        raise not_found()
    return call.params["org"]
