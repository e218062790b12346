"""GitHub's REST API. Spawns and polls go through ghapi, and what is rare through PyGithub, which is slow to import."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from dispatcher.state.github.access import Access
from dispatcher.state.github.exchange import exchange
from dispatcher.state.github.reply import Reply, Request
from runner.store.remote import patiently

if TYPE_CHECKING:
    from github import Github

    from dispatcher.state.github.client import Client

PAGE = 100


class Rest:
    """`action` and `permission` are for the error message, as in `Request`."""

    def __init__(self, access: Access) -> None:
        self.access = access

    @cached_property
    def client(self) -> "Client":
        from dispatcher.state.github.client import Client

        return Client(self.access.api_url)

    def request(
        self,
        method: str,
        path: str,
        action: str,
        permission: str,
        *,
        json: dict[str, Any] | None = None,
        params: Mapping[str, object] | None = None,
    ) -> Any:
        """Send a request, once, and return the reply's JSON."""
        return self._exchange(method, path, action, permission, json, params).data

    def time(self) -> float:
        """Return GitHub's time."""
        return self._exchange("GET", "/meta", "tell its time", "Metadata: read", None, None).sent_at

    def _exchange(
        self,
        method: str,
        path: str,
        action: str,
        permission: str,
        json: dict[str, Any] | None,
        params: Mapping[str, object] | None,
    ) -> Reply:
        url = self.access.api_url + path
        if params:
            url += f"?{urlencode(params)}"
        request = Request(method, url, action, permission, self.access.is_app)
        pause = self.access.pause
        return exchange(request, lambda url: self.client.send(method, url, self.access.token(), json), pause)

    def get(self, path: str, action: str, permission: str, **query: object) -> Any:
        return patiently()(self.request, "GET", path, action, permission, params=query)

    def items(self, path: str, action: str, permission: str, key: str | None = None, **query: object) -> Iterator[Any]:
        """Yield a list's items, asking for each page when it is needed. `key` names the list within a reply."""
        for page in count(1):
            reply = self.get(path, action, permission, per_page=PAGE, page=page, **query)
            found = reply[key] if key else reply
            yield from found
            if len(found) < PAGE:
                return

    def repo(self, name: str) -> Any:
        """Return what GitHub says of OWNER/NAME."""
        return self.get(f"/repos/{name}", f"read {name}", "Metadata: read")

    @contextmanager
    def admin(self, action: str, permission: str) -> Iterator["Github"]:
        """Yield a PyGithub client that obeys the same rules, and whose errors are ours."""
        from dispatcher.state.github.admin import pygithub

        with pygithub(self.access, action, permission) as github:
            yield github
