"""Which GitHub, and as whom. It is found the way other tools find it."""

import copy
import hashlib
import os
import shutil
import subprocess
import time
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from dispatcher.config.settings import Settings
from dispatcher.state.github.pause import Pause
from runner.errors import CredentialsError
from runner.git import server_in

APP_TOKEN_SECONDS = 50 * 60  # They last an hour.


class Access:
    def __init__(self, settings: Settings, remotes: Path) -> None:
        self.settings = settings
        host = os.environ.get("GH_HOST", "").strip()
        self.server_url = server_in(os.environ)
        self.host = urlsplit(self.server_url).netloc
        hosted = self.host == "github.com" or self.host.endswith(".ghe.com")
        usual = f"https://api.{self.host}" if hosted else f"{self.server_url}/api/v3"
        self.api_url = (usual if host else os.environ.get("GITHUB_API_URL") or usual).rstrip("/")
        self.pause = Pause(remotes / self.host)
        # An App's own requests have a limit of their own, and git needs their token during the other pause too.
        self.minting_pause = Pause(remotes / self.host / "app")
        self._app_token = ("", 0.0)  # With the time when it was made.
        self._remotes = remotes

    def with_token(self, token: str) -> "Access":
        """Return the same GitHub as somebody else, whose rate limit is their own."""
        other = copy.copy(self)
        other.settings, other._user_token = self.settings.model_copy(update={"app_id": None}), token
        other.pause = Pause(self._remotes / self.host / hashlib.sha256(token.encode()).hexdigest()[:16])
        return other

    @property
    def graphql_url(self) -> str:
        return f"{self.api_url.removesuffix('/v3')}/graphql"

    @property
    def is_app(self) -> bool:
        return bool(self.settings.app_id)

    @property
    def is_available(self) -> bool:
        return self.is_app or bool(self._user_token)

    def token(self) -> str:
        if self.is_app:
            if not 0 <= time.time() - self._app_token[1] < APP_TOKEN_SECONDS:
                from dispatcher.state.github.admin import installation_token

                self._app_token = (installation_token(self), time.time())
            return self._app_token[0]
        if not self._user_token:
            raise CredentialsError("This needs a GitHub token. Set GH_TOKEN, or run `gh auth login`.")
        if not (self._user_token.isascii() and self._user_token.isprintable()):
            raise CredentialsError("The GitHub token holds characters that no token has. Copy it into GH_TOKEN again.")
        return self._user_token

    @cached_property
    def _user_token(self) -> str:
        token = os.environ.get("GH_TOKEN") or os.environ.get("GITHUB_TOKEN") or ""
        if not token and shutil.which("gh"):
            command = ["gh", "auth", "token", "--hostname", self.host]
            token = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True).stdout
        return token.strip()
