"""ghapi, set up to send one request and hand back whatever the reply is."""

import urllib.request
from contextvars import ContextVar
from http.client import HTTPException, HTTPResponse
from typing import Any

import fastcore.net
from ghapi.core import GhApi

from dispatcher.state.github import API_VERSION
from dispatcher.state.github.exchange import TIMEOUT_SECONDS
from dispatcher.state.github.network import opener_for
from dispatcher.state.github.reply import NoReply, Reply
from runner import __version__

HEADERS = {
    "Accept": "application/vnd.github+json",
    "User-Agent": f"branchrun/{__version__}",
    "X-GitHub-Api-Version": API_VERSION,
}

# ghapi takes no opener. Fastcore's own turns a redirected POST into a GET, crashes on a status that it does not know,
# and loads the CAs for each request. So ours stands in during our calls, and other users of ghapi keep theirs.
_opener: ContextVar[urllib.request.OpenerDirector | None] = ContextVar("opener", default=None)
_usual_opener = fastcore.net.urlopener
fastcore.net.urlopener = lambda: _opener.get() or _usual_opener()


class _Failed(Exception):
    def __init__(self, reply: Reply) -> None:
        self.reply = reply


class _Replies(urllib.request.BaseHandler):
    def http_response(self, _: urllib.request.Request, response: HTTPResponse) -> HTTPResponse:
        if response.status >= 300:
            with response:
                text = response.read().decode(errors="replace")
            raise _Failed(Reply(response.status, dict(response.headers), text))
        # ghapi then returns the text. It would parse JSON for one spelling of this header only, into slow objects.
        del response.headers["Content-Type"]
        return response

    https_response = http_response


class Client(GhApi):
    """It uses ghapi's raw call, since the named operations take no timeout. Threads may share it."""

    def __init__(self, api_url: str) -> None:
        # GhApi's constructor would read GH_HOST and GITHUB_TOKEN, and spend 35 ms on the named operations.
        self.gh_host, self.headers, self.limit_cb = api_url, HEADERS, None
        self.debug = lambda request: None  # Otherwise GHAPI_DEBUG prints to stdout.
        self._opener = opener_for(api_url)
        self._opener.add_handler(_Replies())

    def send(self, method: str, url: str, token: str, body: dict[str, Any] | None, etag: str | None = None) -> Reply:
        headers = {"Authorization": f"Bearer {token}", **({"If-None-Match": etag} if etag else {})}
        if body:
            headers["Content-Type"] = "application/json"
        before = _opener.set(self._opener)
        try:
            text = self(url, method, headers=headers, data=body, timeout=TIMEOUT_SECONDS)
            return Reply(200, self.recv_hdrs, text)  # With threads they may be another reply's, whose date is as good.
        except _Failed as failed:
            return failed.reply
        except (OSError, HTTPException, ValueError) as error:
            raise NoReply(str(error) or type(error).__name__) from error
        finally:
            _opener.reset(before)
