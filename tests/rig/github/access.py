"""Tokens, Apps, and what each may do."""

import secrets
import time
from dataclasses import dataclass, field

import jwt

from tests.rig.github.messages import Refusal
from tests.rig.github.repo import Repo

LEVELS = ("none", "read", "write")
FINE_GRAINED = dict.fromkeys(
    ("actions", "administration", "contents", "issues", "pull_requests", "secrets", "statuses", "workflows"), "write"
)
# Only a classic token, an App or a run can be given checks.
EVERYTHING = {**FINE_GRAINED, "checks": "write"}
# Anyone may read these in a public repo.
PUBLIC = ("actions", "checks", "contents", "issues", "metadata", "pull_requests", "statuses")


@dataclass
class Token:
    login: str
    permissions: dict[str, str]
    repos: list[str] | None = None  # None: all of them.
    value: str = field(init=False)

    def __post_init__(self) -> None:
        self.permissions = {name.replace("-", "_"): level for name, level in self.permissions.items()}
        self.value = ("ghs_" if self.is_app else "ghp_") + secrets.token_hex(18)

    @property
    def is_app(self) -> bool:
        return self.login.endswith("[bot]")

    @property
    def kind(self) -> str:
        if self.login == "github-actions[bot]":
            return "run"
        return "app" if self.is_app else "user"

    def covers(self, repo: Repo) -> bool:
        return self.repos is None or any(map(repo.answers_to, self.repos))

    def sees(self, repo: Repo) -> bool:
        return self.covers(repo) or not repo.private

    def may(self, permission: str, level: str, repo: Repo | None = None) -> bool:
        if repo and not repo.private and level == "read" and permission in PUBLIC:
            return True
        held = "read" if permission == "metadata" else self.permissions.get(permission, "none")
        return (repo is None or self.covers(repo)) and LEVELS.index(held) >= LEVELS.index(level)

    def refusal(self, needed: str) -> Refusal:
        holder = "integration" if self.is_app else "personal access token"
        return Refusal(403, f"Resource not accessible by {holder}", {"X-Accepted-GitHub-Permissions": needed})


ANONYMOUS = Token("", {}, repos=[])


@dataclass
class App:
    """A GitHub App with one installation, which has the same id."""

    id: int
    public_key: str | bytes
    permissions: dict[str, str]
    repos: list[str] | None

    @property
    def slug(self) -> str:
        return f"app-{self.id}"

    @property
    def grant(self) -> Token:
        """Return the most that a token of its installation can be."""
        return Token(f"{self.slug}[bot]", self.permissions, self.repos)


def app_that_signed(text: str, apps: dict[int, App]) -> App:
    for app in apps.values():
        try:
            options = {"require": ["exp", "iat", "iss"], "verify_iss": False}
            claims = jwt.decode(text, app.public_key, algorithms=["RS256"], options=options)
        except jwt.InvalidTokenError:
            continue
        if claims["exp"] > time.time() + 600:
            raise Refusal(401, "'Expiration time' claim ('exp') is too far in the future")
        if str(claims["iss"]) == str(app.id):
            return app
    raise Refusal(401, "A JSON web token could not be decoded")
