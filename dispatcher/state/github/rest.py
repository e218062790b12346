"""GitHub's REST API. Spawns and polls go through ghapi, and what is rare through PyGithub, which is slow to import."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from dispatcher.state.github.access import Access
from dispatcher.state.github.errors import explain, unanswered
from dispatcher.state.github.exchange import TIMEOUT_SECONDS, exchange
from dispatcher.state.github.reply import Reply, Request
from runner.store.remote import patiently

if TYPE_CHECKING:
    from github import Github

    from dispatcher.state.github.client import Client

PAGE = 100
KEPT_REPLIES = 50
GRAPHQL = "/graphql"
DOWNLOADED_BYTES = 2_000_000


class Rest:
    """`action` and `permission` are for the error message, as in `Request`."""

    def __init__(self, access: Access) -> None:
        self.access = access
        self._replies: dict[str, tuple[str, Any]] = {}  # With their ETags, the least recently asked for first.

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
        *,
        etag: str | None = None,
        bare_status: int | None = None,
    ) -> Reply:
        url = self.access.graphql_url if path == GRAPHQL else self.access.api_url + path
        if params:
            url += f"?{urlencode(params)}"
        request = Request(method, url, action, permission, self.access.is_app, bare_status)
        pause = self.access.pause
        return exchange(request, lambda url: self.client.send(method, url, self.access.token(), json, etag), pause)

    def get(self, path: str, action: str, permission: str, **query: object) -> Any:
        return patiently()(self.request, "GET", path, action, permission, params=query)

    def get_with_etag(self, path: str, action: str, permission: str) -> tuple[Any, str]:
        """Return the JSON and its ETag. No other thread may use this client meanwhile."""
        reply = patiently()(self._exchange, "GET", path, action, permission, None, None)
        return reply.data, reply.headers.get("etag", "")

    def get_again(self, path: str, action: str, permission: str) -> Any:
        """Get what is asked for again and again. While it stays the same, that does not count against the limit."""
        etag, data = self._replies.pop(path, (None, None))
        reply = patiently()(self._exchange, "GET", path, action, permission, None, None, etag=etag, bare_status=304)
        if reply.status != 304:
            etag, data = reply.headers.get("etag"), reply.data
        if etag:
            self._replies = dict([*self._replies.items(), (path, (etag, data))][-KEPT_REPLIES:])
        return data

    def is_unchanged(self, path: str, etag: str) -> bool:
        reply = patiently()(self._exchange, "GET", path, f"read {path}", "", None, None, etag=etag, bare_status=304)
        return reply.status == 304

    def graphql(self, query: str, action: str, permission: str, **variables: object) -> Any:
        """Return a query's data. GraphQL reports its errors with the status 200."""

        def once() -> Any:
            reply = self._exchange("POST", GRAPHQL, action, permission, {"query": query, "variables": variables}, None)
            if not (errors := reply.data.get("errors")):
                return reply.data["data"]
            status = {"NOT_FOUND": 404, "FORBIDDEN": 403, "INSUFFICIENT_SCOPES": 403}.get(errors[0].get("type"), 502)
            raise explain(Request("POST", GRAPHQL, action, permission), Reply(status, reply.headers, reply.text))

        return patiently()(once)

    def download(self, path: str, action: str, permission: str) -> bytes:
        """Return the end of a file. GitHub sends us on to a signed address, which must not get the token."""

        def once() -> bytes:
            url = self._exchange("GET", path, action, permission, None, None, bare_status=302).headers.get(
                "location", ""
            )
            request, end = Request("GET", path, action, permission), b""
            try:
                with opener_for(url).open(url, timeout=TIMEOUT_SECONDS) as response:
                    while chunk := response.read(DOWNLOADED_BYTES):
                        end = (end + chunk)[-DOWNLOADED_BYTES:]
            except (OSError, HTTPException, ValueError) as error:
                raise unanswered(request, type(error).__name__) from error
            if response.status != 200:
                raise explain(request, Reply(404 if response.status < 500 else response.status, {}, ""))
            return end

        from http.client import HTTPException

        from dispatcher.state.github.network import opener_for

        return patiently()(once)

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
