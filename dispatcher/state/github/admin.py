"""What is done rarely on GitHub, through PyGithub: repos, secrets, App tokens and pull requests."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jwt
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from github import Auth, Github, GithubIntegration
from github.Requester import Requester

from dispatcher.config.disk import expand
from dispatcher.config.userfiles import read_text
from dispatcher.state.github import API_VERSION
from dispatcher.state.github.errors import Refused, TokenRefused
from dispatcher.state.github.exchange import TIMEOUT_SECONDS, exchange
from dispatcher.state.github.pause import Pause
from dispatcher.state.github.reply import NoReply, Reply, Request
from runner.errors import CredentialsError

if TYPE_CHECKING:
    from dispatcher.state.github.access import Access

# It never retries: its default would repeat a POST ten times, and sleep through a rate limit.
OPTIONS: dict[str, Any] = {
    "api_version": API_VERSION,
    "timeout": TIMEOUT_SECONDS,
    "retry": None,
    "lazy": True,
    "per_page": 100,
    "seconds_between_requests": None,
}
# PyGithub dates a JWT a minute back, so GitHub takes one from a clock that is off by less than this.
HARMLESS_SKEW_SECONDS = 30


@contextmanager
def pygithub(access: "Access", action: str, permission: str) -> Iterator[Github]:
    with Github(auth=Auth.Token(access.token()), base_url=access.api_url, **OPTIONS) as github:
        _govern(github.requester, access, access.pause, action, permission)
        yield github


def _govern(requester: Requester, access: "Access", pause: Pause, action: str, permission: str) -> None:
    """Put all of a client's requests through `exchange`. Left alone, PyGithub takes a 307 for success."""
    request_json = requester.requestJson

    def governed(verb: str, url: str, *args: Any, **options: Any) -> tuple[int, dict[str, Any], str]:
        def send(url: str) -> Reply:
            try:
                return Reply(*request_json(verb, url, *args, **options))
            except (OSError, RuntimeError) as error:  # It raises the latter for a 301 to another host, or in a circle.
                raise NoReply(type(error).__name__) from error

        if url.startswith("/"):
            url = access.api_url + url
        reply = exchange(Request(verb, url, action, permission, access.is_app), send, pause)
        return reply.status, reply.headers, reply.text

    requester.requestJson = governed  # type: ignore[method-assign]


def installation_token(access: "Access") -> str:
    settings = access.settings
    if not (settings.app_id and settings.app_key_file and settings.state_repo):
        raise CredentialsError("A GitHub App needs three settings: app_id, app_key_file and state_repo.")
    app = (access, settings.app_id, _private_key(settings.app_key_file), settings.state_repo)
    try:
        return _mint(*app, skew=0)
    except TokenRefused as refusal:
        skew = round(refusal.reply.sent_at - time.time())
        if refusal.reply.status != 401 or abs(skew) < HARMLESS_SKEW_SECONDS:
            raise
    return _mint(*app, skew=skew)


def _private_key(file: Path) -> RSAPrivateKey:
    try:
        key = load_pem_private_key(read_text(expand(file)).encode(), password=None)
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, RSAPrivateKey):
        raise CredentialsError(f"{file} is no private key. Use the .pem file of the App.")
    return key


def _mint(access: "Access", app_id: int, key: RSAPrivateKey, repo: str, *, skew: int) -> str:
    """Get a token of the App's installation. GitHub's clock is `skew` seconds ahead of this machine's."""

    def sign(claims: dict[str, Any]) -> str:
        return jwt.encode(claims | {name: claims[name] + skew for name in ("iat", "exp")}, key, "RS256")

    with GithubIntegration(auth=Auth.AppAuth(app_id, sign_func=sign), base_url=access.api_url, **OPTIONS) as app:
        _govern(app.requester, access, access.minting_pause, f"act as App {app_id} in {repo}", "Metadata: read")
        try:
            return app.get_access_token(_installation_id(app, repo)).token
        except Refused as refusal:  # A caller would take it for the answer to its own request.
            raise CredentialsError(str(refusal)) from refusal


def _installation_id(app: GithubIntegration, repo: str) -> int:
    owner, _, name = repo.partition("/")
    try:
        return app.get_repo_installation(owner, name).id
    except Refused as refusal:
        if refusal.status != 404:
            raise
    return app.get_org_installation(owner).id  # `init` has yet to create the repo.
