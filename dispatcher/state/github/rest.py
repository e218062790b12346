"""The requests that every spawn and poll makes. They skip PyGithub, which takes longer to import than they take."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dispatcher.config.disk import replace_file
from dispatcher.state.github import API_VERSION
from dispatcher.state.github.access import Access
from dispatcher.state.github.errors import explain
from runner.errors import Unreachable
from runner.store.remote import patiently

if TYPE_CHECKING:
    import httpx2
    from github import Github


class Paused(Unreachable):
    """The request had no effect, because GitHub's rate limit asks for a pause."""


class Rest:
    """One pooled connection, our errors, and a rate-limit pause that all of a home's processes share."""

    def __init__(self, access: Access, cache: Path) -> None:
        self.access = access
        self._pause_file = cache / "paused-until"

    @cached_property
    def client(self) -> "httpx2.Client":
        import httpx2

        headers = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": API_VERSION}
        return httpx2.Client(headers=headers, follow_redirects=True, timeout=30)

    def request(self, method: str, path: str, action: str, permission: str, **options: Any) -> Any:
        """Send a request, once. `action` and `permission` are for the error message."""
        import httpx2

        if self._pause_file.exists() and (left := float(self._pause_file.read_text()) - time.time()) > 0:
            raise Paused("GitHub's rate limit is reached, and the pause that it asked for is not over.", left)
        headers = {"Authorization": f"Bearer {self.access.token()}"}
        try:
            reply = self.client.request(method, self.access.api_url + path, headers=headers, **options)
            body = reply.json() if reply.content and "json" in reply.headers.get("content-type", "") else None
        except (httpx2.HTTPError, ValueError) as error:
            raise explain(action, None, str(error) or type(error).__name__, {}, permission) from error
        if reply.is_success and (body is not None or method != "GET"):
            return body
        status = None if reply.is_success else reply.status_code
        problem = explain(action, status, body.get("message", "") if body else "no JSON", reply.headers, permission)
        if isinstance(problem, Unreachable) and problem.retry_after:
            replace_file(self._pause_file, str(time.time() + problem.retry_after).encode())
            raise Paused(str(problem), problem.retry_after)
        raise problem

    def get(self, path: str, action: str, permission: str, **query: object) -> Any:
        return patiently()(self.request, "GET", path, action, permission, params=query)

    def repo(self, name: str) -> Any:
        """Return what GitHub says of OWNER/NAME."""
        return self.get(f"/repos/{name}", f"read {name}", "Metadata: read")

    @contextmanager
    def admin(self, action: str, permission: str) -> Iterator["Github"]:
        """Yield a PyGithub client whose errors are ours."""
        from dispatcher.state.github.admin import admin

        with admin(self.access.api_url, self.access.token(), action, permission) as github:
            yield github
