"""A repo that jobs work on, through the API, with the token that is meant for it."""

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple, Self
from urllib.parse import quote, urlencode

from dispatcher.jobs.code.hosted import Hosted
from dispatcher.state.github.errors import Refused, TokenRefused
from dispatcher.state.github.rest import PAGE, Rest
from dispatcher.state.service import Service
from runner.contract.job import Job
from runner.contract.pull import DEFAULT_SECRET, PullState

READ_PULLS = "Pull requests: read"
WRITE_PULLS = "Pull requests: write"


class Pull(NamedTuple):
    number: int
    url: str
    state: PullState
    title: str
    body: str
    branch: str
    head: str
    base: str
    base_commit: str
    from_fork: bool
    is_draft: bool
    has_line_comments: bool

    @classmethod
    def of(cls, data: dict[str, Any]) -> Self:
        head, base = data["head"], data["base"]
        return cls(
            number=data["number"],
            url=data["html_url"],
            state="merged" if data.get("merged_at") else data["state"],
            title=data["title"],
            body=data.get("body") or "",
            branch=head["ref"],
            head=head["sha"],
            base=base["ref"],
            base_commit=base["sha"],
            from_fork=(head.get("repo") or {}).get("id") != base["repo"]["id"],
            is_draft=bool(data.get("draft")),
            has_line_comments=bool(data.get("review_comments")),
        )


def is_workflow_of(state_repo: str | None) -> bool:
    """Return whether this process's own token is that of the state repo's workflows, which reaches no other repo."""
    is_there = state_repo and os.environ.get("GITHUB_REPOSITORY", "").lower() == state_repo
    return bool(is_there and not os.environ.get("GH_TOKEN"))


class RepoApi:
    def __init__(self, service: Service, name: str, server: str | None = None, secret: str | None = None) -> None:
        """Use the variable named `secret` where it is set, and else this command's own token."""
        self.name = name
        self.hosted = Hosted.of(service, name, server, secret)
        token = os.environ.get(secret or "", "").strip()
        self.has_secret = bool(token)
        self.rest = Rest(service.access.with_token(token)) if token else service.rest
        # The ETag of each address that a decision rests on. While none has changed, neither has the decision.
        self.watched: dict[str, str] = {}
        self._writers: dict[str, bool] = {}

    @classmethod
    def for_job(cls, service: Service, job: Job, name: str, *, own_token: bool = False) -> Self:
        secret = job.write_secret
        if job.substrate == "gha" and is_workflow_of(service.gha().repo):
            secret = secret or (job.repo and job.repo.secret) or DEFAULT_SECRET
        elif own_token and job.substrate == "gha" and service.access.is_available:
            secret = None
        return cls(service, name, job.repo.server if job.repo and job.repo.name else None, secret)

    def get(self, path: str, permission: str, **query: object) -> Any:
        return self.rest.get(f"/repos/{self.name}{path}", f"read {self.name}{path}", permission, **query)

    def send(self, method: str, path: str, action: str, permission: str, **fields: Any) -> Any:
        """Send a write, once."""
        return self.rest.request(
            method, f"/repos/{self.name}{path}", f"{action} in {self.name}", permission, json=fields
        )

    def watch(self, path: str, permission: str, **query: object) -> Any:
        """Read, and remember the reply's ETag."""
        address = f"/repos/{self.name}{path}" + (f"?{urlencode(query)}" if query else "")
        data, self.watched[address] = self.rest.get_with_etag(address, f"read {self.name}{path}", permission)
        return data

    def watch_all(self, path: str, permission: str, key: str | None = None, **query: object) -> Iterator[Any]:
        for page in count(1):
            reply = self.watch(path, permission, **query, per_page=PAGE, page=page)
            found = reply[key] if key else reply
            yield from found
            if len(found) < PAGE:
                return

    def graphql(self, query: str, action: str, permission: str, **variables: object) -> Any:
        """Return the `repository` of a query that takes its $owner and $name."""
        owner, _, name = self.name.partition("/")
        return self.rest.graphql(query, action, permission, owner=owner, name=name, **variables)["repository"]

    def follow_rename(self) -> None:
        """Take the name that the repo has now. After a transfer, only the new owner's name finds a branch."""
        self.name = self.rest.repo(self.name)["full_name"]
        self.hosted = replace(self.hosted, name=self.name)

    def pull(self, number: int) -> Pull:
        return Pull.of(self.watch(f"/pulls/{number}", READ_PULLS))

    def pulls_from(self, branch: str) -> list[Pull]:
        """Return the pull requests that have, or had, a branch of this name. The newest comes first."""
        head = f"{self.name.partition('/')[0]}:{branch}"
        return [Pull.of(data) for data in self.get("/pulls", READ_PULLS, state="all", head=head, per_page=PAGE)]

    def merge_base(self, one: str, other: str) -> str | None:
        """Return the newest commit that both have, or None if there is none or GitHub lacks one of them."""
        if one == other:
            return one
        try:
            compared = self.get(f"/compare/{quote(one)}...{quote(other)}", "Contents: read", per_page=1)
        except Refused as refusal:
            if refusal.status != 404:
                raise
            return None
        return str(compared["merge_base_commit"]["sha"])

    def is_writer(self, account: dict[str, Any] | None) -> bool:
        """Return whether this is a person who may push. `author_association` says less: a member may only read."""
        if not account or (account.get("type") or account.get("__typename")) != "User":
            return False
        if (login := account["login"]) not in self._writers:
            try:
                level = self.get(f"/collaborators/{quote(login)}/permission", "Metadata: read")["permission"]
            except Refused as refusal:
                if refusal.status != 404:
                    raise
                level = "none"
            self._writers[login] = level in ("admin", "write")
        return self._writers[login]

    def author(self) -> tuple[str, str]:
        """Return the name and the private address under which GitHub credits a commit to the token's owner."""
        action, permission = "say whose it is", "Metadata: read"
        try:
            user = self.rest.get("/user", action, permission)
        except TokenRefused as refusal:
            if refusal.reply.status != 403:
                raise
            login = self.rest.graphql("query { viewer { login } }", action, permission)["viewer"]["login"]  # An App.
            user = self.rest.get(f"/users/{quote(login)}", action, permission)
        host = self.rest.access.host.partition(":")[0]
        return user.get("name") or user["login"], f"{user['id']}+{user['login']}@users.noreply.{host}"


def login_of(account: dict[str, Any] | None) -> str:
    return str(account["login"]) if account else "a deleted account"
