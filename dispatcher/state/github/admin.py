"""What is done rarely on GitHub, through PyGithub: repos, secrets, App tokens, issues and pull requests."""

from collections.abc import Iterator
from contextlib import contextmanager

from github import Auth, Github, GithubException, GithubIntegration
from requests import RequestException

from dispatcher.config.disk import expand
from dispatcher.config.settings import Settings
from dispatcher.config.userfiles import read_text
from dispatcher.state.github import API_VERSION
from dispatcher.state.github.errors import explain
from runner.errors import CredentialsError


@contextmanager
def explained(action: str, permission: str) -> Iterator[None]:
    try:
        yield
    except GithubException as error:
        data = error.data if isinstance(error.data, dict) else {}
        details = [item.get("message", "") for item in data.get("errors", []) if isinstance(item, dict)]
        said = " ".join([str(data.get("message", "")), *details]).strip()
        raise explain(action, error.status, said, error.headers or {}, permission) from error
    except RequestException as error:
        raise explain(action, None, type(error).__name__, {}, permission) from error


@contextmanager
def admin(api_url: str, token: str, action: str, permission: str) -> Iterator[Github]:
    """Yield a client whose errors are ours. It never retries: its default would repeat a POST ten times."""
    client = Github(
        auth=Auth.Token(token),
        base_url=api_url,
        api_version=API_VERSION,
        retry=None,
        lazy=True,
        per_page=100,
        seconds_between_requests=None,
    )
    with client, explained(action, permission):
        yield client


def installation_token(settings: Settings, api_url: str) -> str:
    from jwt import PyJWTError

    if not (settings.app_id and settings.app_key_file and settings.state_repo):
        raise CredentialsError("A GitHub App needs three settings: app_id, app_key_file and state_repo.")
    auth = Auth.AppAuth(settings.app_id, read_text(expand(settings.app_key_file)))
    try:
        with explained(f"act as App {settings.app_id} in {settings.state_repo}", "an installation on the repo"):
            app = GithubIntegration(auth=auth, base_url=api_url, retry=None)
            return app.get_access_token(app.get_repo_installation(*settings.state_repo.split("/")).id).token
    except PyJWTError as error:
        raise CredentialsError(f"{settings.app_key_file} is no private key. Use the .pem file of the App.") from error
