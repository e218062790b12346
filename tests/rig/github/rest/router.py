"""What every REST call goes through: version, credentials, permission, and the schemas of request and reply."""

import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from urllib.parse import urlencode

from tests.rig.github.access import ANONYMOUS, Token
from tests.rig.github.messages import API_PREFIX, Refusal, Reply, Request, not_found
from tests.rig.github.openapi import Operation, find_operation
from tests.rig.github.repo import Repo

if TYPE_CHECKING:
    from tests.rig.github.fake import FakeGitHub

VERSIONS = ("2022-11-28", "2026-03-10")


@dataclass
class Call:
    github: "FakeGitHub"
    request: Request
    params: dict[str, str]
    token: Token = field(default_factory=lambda: ANONYMOUS)
    repo: Repo | None = None
    body: dict = field(default_factory=dict)
    reply_headers: dict[str, str] = field(default_factory=dict)

    @property
    def version(self) -> str:
        return self.request.headers.get("X-GitHub-Api-Version", VERSIONS[0])

    @property
    def credential(self) -> str:
        return self.request.credential

    @property
    def repo_name(self) -> str:
        return "{owner}/{repo}".format(**self.params)

    def page(self, items: list) -> list:
        """The page that was asked for. Sets the Link header."""
        query = self.request.query
        size, page = min(int(query.get("per_page", 30)), 100), max(int(query.get("page", 1)), 1)
        last = -(-len(items) // size)
        links = {"prev": page - 1, "first": 1} if page > 1 else {}
        if page < last:
            links |= {"next": page + 1, "last": last}
        if links:
            self.reply_headers["Link"] = ", ".join(
                f'<{self.github.url}{self.request.path}?{urlencode({**query, "page": number})}>; rel="{name}"'
                for name, number in links.items()
            )
        return items[(page - 1) * size : page * size]


Answer = tuple[int, object]
Route = Callable[[Call], Answer]
ROUTES: dict[str, tuple[Route, str | None]] = {}


def route(operation_id: str, needs: str | None) -> Callable[[Route], Route]:
    """`needs` is a permission such as `actions=write`; None leaves the credentials to the route."""

    def register(function: Route) -> Route:
        ROUTES[operation_id] = function, needs
        return function

    return register


def serve(github: "FakeGitHub", request: Request) -> Reply | None:
    """None for a route that the rig does not have."""
    found = find_operation(request.method, _by_name(github, request.path.removeprefix(API_PREFIX)))
    if not found:
        return None
    operation, params = found
    function, needs = ROUTES[operation.id]
    call = Call(github, request, params)
    if call.version not in VERSIONS:
        raise Refusal(400, "Bad Request", errors=f'The version "{call.version}" is not a supported version.')
    if "repo" in params:
        call.repo = github.find_repo(call.repo_name)
    if needs:
        _authorize(call, needs)
    if call.repo and not call.repo.is_named(call.repo_name):
        raise _redirect(call)
    call.body = _body(operation, request)
    with github.lock:
        if call.repo:
            call.repo.follow_heads()
        status, data = function(call)
    data = operation.complete(status, data)
    if github.validate and (error := operation.reply_error(status, data)):
        github.problems.append(f"the reply to {operation.id} breaks its schema: {error}")
    reply = Reply(status, b"", call.reply_headers) if data is None else Reply.of_json(status, data, call.reply_headers)
    return _conditional(call, reply) if (request.method, status) == ("GET", 200) else reply


def _conditional(call: Call, reply: Reply) -> Reply:
    """Tag a reply, or answer 304 if the client has it. The tag is of this page alone, and of this token."""
    tag = f'"{hashlib.sha256(call.credential.encode() + reply.body).hexdigest()}"'
    headers = {"ETag": f"W/{tag}", "Cache-Control": "private, max-age=60, s-maxage=60", "Vary": "Accept, Authorization"}
    known = call.request.headers.get("If-None-Match", "").split(",")
    if tag in (one.strip().removeprefix("W/") for one in known):
        return Reply(304, b"", headers)
    return Reply(200, reply.body, {**reply.headers, **headers})


def _by_name(github: "FakeGitHub", path: str) -> str:
    """Turn /repositories/ID/..., which the description lacks, into the path that has the repo's name."""
    by_id = re.fullmatch(r"/repositories/(\d+)(/.*)?", path)
    if not by_id:
        return path
    for repo in list(github.repos.values()):
        if repo.id == int(by_id[1]):
            return f"/repos/{repo.full_name}{by_id[2] or ''}"
    raise not_found()


def _redirect(call: Call) -> Refusal:
    request = call.request
    rest = request.path.removeprefix(f"{API_PREFIX}/repos/{call.repo_name}")
    url = f"{call.github.api_url}/repositories/{call.repo.id}{rest}"
    if request.query:
        url += f"?{urlencode(request.query)}"
    return Refusal(301 if request.method == "GET" else 307, "Moved Permanently", {"Location": url}, url=url)


def _authorize(call: Call, needs: str) -> None:
    if call.credential:
        call.token = call.github.tokens.get(call.credential)
        if not call.token:
            raise Refusal(401, "Bad credentials")
    if "repo" in call.params and not (call.repo and call.token.sees(call.repo)):
        raise not_found()
    accepted = _accepted(call, needs)
    allowed = any(call.token.may(*one.split("="), call.repo) for one in accepted)
    if call.token is ANONYMOUS and not (call.repo and allowed):
        raise Refusal(401, "Requires authentication")
    if not allowed:
        raise call.token.refusal("; ".join(accepted))


def _accepted(call: Call, needs: str) -> list[str]:
    """The routes of one issue also take `pull_requests`, unless the number is that of a real issue."""
    number = call.params.get("issue_number")
    if number is None or any(str(issue["number"]) == number for issue in call.repo.issues):
        return [needs]
    instead = needs.replace("issues=", "pull_requests=")
    return [needs, instead] if call.github.issues_cover_pulls or call.request.method == "GET" else [instead]


def _body(operation: Operation, request: Request) -> dict:
    try:
        body = json.loads(request.body or "null") or {}
    except ValueError:
        raise Refusal(400, "Problems parsing JSON") from None
    if error := operation.request_error(body):
        raise Refusal(422, f"Invalid request.\n\n{error}")
    return body
