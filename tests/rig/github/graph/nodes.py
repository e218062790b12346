"""The rig's things as GraphQL's nodes: dicts by field name, with a function for a field that takes arguments."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tests.pages.reader import Page
from tests.rig.github.access import Token
from tests.rig.github.pulls import visible_comments
from tests.rig.github.repo import Repo
from tests.rig.github.rest import shapes

if TYPE_CHECKING:
    from tests.rig.github.fake import FakeGitHub

PAGE_LIMIT = 100
EVENTS = {
    "labeled": ("LABELED_EVENT", "LabeledEvent"),
    "unlabeled": ("UNLABELED_EVENT", "UnlabeledEvent"),
    "renamed": ("RENAMED_TITLE_EVENT", "RenamedTitleEvent"),
    "closed": ("CLOSED_EVENT", "ClosedEvent"),
    "reopened": ("REOPENED_EVENT", "ReopenedEvent"),
}


class Failure(Exception):
    """An entry of a reply's `errors`."""

    def __init__(self, type: str, message: str) -> None:
        super().__init__(message)
        self.type = type


@dataclass
class Query:
    github: "FakeGitHub"
    token: Token

    def root(self) -> dict:
        login = self.token.login  # Only here does a bot keep its `[bot]`.
        viewer = {**self._actor(login), "login": login, "name": self.github.names.get(login)}
        return {"viewer": viewer, "repository": self._repository}

    def _repository(self, owner: str, name: str, followRenames: bool = True) -> dict:
        full_name = f"{owner}/{name}"
        repo = self.github.find_repo(full_name)
        if not (repo and self.token.sees(repo) and (followRenames or repo.is_named(full_name))):
            raise Failure("NOT_FOUND", f"Could not resolve to a Repository with the name '{full_name}'.")
        repo.follow_heads()
        return {
            "name": repo.name,
            "nameWithOwner": repo.full_name,
            "isPrivate": repo.private,
            "issue": lambda number: self._issue(repo, self._find(repo, "issues", number)),
            "pullRequest": lambda number: self._pull(repo, self._find(repo, "pull_requests", number)),
        }

    def _find(self, repo: Repo, permission: str, number: int) -> dict:
        items, kind = (repo.issues, "an Issue") if permission == "issues" else (repo.pulls, "a PullRequest")
        item = next((item for item in items if item["number"] == number), None)
        if not item:
            raise Failure("NOT_FOUND", f"Could not resolve to {kind} with the number of {number}.")
        if not self.token.may(permission, "read", repo):
            raise Failure("FORBIDDEN", self.token.refusal(permission).message)
        return item

    def _issue(self, repo: Repo, issue: dict) -> dict:
        comments = [{"__typename": "IssueComment", **self._written(repo, comment)} for comment in issue["comments"]]
        timeline = [(EVENTS[event["event"]][0], self._event(event)) for event in issue["timeline"]]
        timeline += [("ISSUE_COMMENT", comment) for comment in comments]
        timeline.sort(key=lambda entry: entry[1]["createdAt"])

        def timeline_items(itemTypes: list[str] | None = None, **page: object) -> dict:
            nodes = [node for kind, node in timeline if not itemTypes or kind in itemTypes]
            return _connection("timelineItems", nodes)(**page)

        return {
            **self._written(repo, issue),
            "number": issue["number"],
            "title": issue["title"],
            "state": "MERGED" if issue.get("merged") else issue["state"].upper(),
            "labels": _connection("labels", [{"name": name} for name in issue["labels"]]),
            "comments": _connection("comments", comments),
            "timelineItems": timeline_items,
        }

    def _pull(self, repo: Repo, pull: dict) -> dict:
        threads = [
            self._thread(repo, thread, comments)
            for thread in pull["threads"]
            if (comments := visible_comments(pull, thread, self.token.login))
        ]
        return {
            **self._issue(repo, pull),
            "merged": pull["merged"],
            "isDraft": pull.get("draft", False),
            "headRefName": pull["head"],
            "headRefOid": pull["head_sha"],
            "baseRefName": pull["base"],
            "reviewThreads": _connection("reviewThreads", threads),
        }

    def _thread(self, repo: Repo, thread: dict, comments: list[dict]) -> dict:
        place = {
            "path": thread["path"],
            "line": None if thread["outdated"] else thread["line"],
            "startLine": None if thread["outdated"] else thread["start_line"],
            "originalLine": thread["line"],
            "originalStartLine": thread["start_line"],
        }
        shared = {**place, "diffHunk": thread["diff_hunk"], "outdated": thread["outdated"]}
        nodes = [{**self._written(repo, comment), **shared, "state": comment["state"]} for comment in comments]
        return {
            **place,
            "id": thread["node_id"],
            "isResolved": thread["resolved"],
            "isOutdated": thread["outdated"],
            "diffSide": thread["side"],
            "comments": _connection("comments", nodes),
        }

    def _event(self, event: dict) -> dict:
        return {
            "__typename": EVENTS[event["event"]][1],
            "createdAt": event["created_at"],
            "actor": self._actor(event["user"]),
            "label": {"name": event.get("label")},
            "previousTitle": event.get("previous_title"),
            "currentTitle": event.get("title"),
        }

    def _written(self, repo: Repo, item: dict) -> dict:
        return {
            "id": item["node_id"],
            "databaseId": item["id"],
            "fullDatabaseId": str(item["id"]),
            "body": item["body"] or "",
            "bodyText": lambda: Page(item["body"] or "").text.strip(),
            "author": self._actor(item["user"]),
            "authorAssociation": shapes.association(self.github, repo, item),
            "editor": self._actor(item.get("editor")),
            "createdAt": item["created_at"],
            "updatedAt": item["updated_at"],
            "lastEditedAt": item["edited_at"],
        }

    def _actor(self, login: str | None) -> dict | None:
        if login in (None, "ghost"):  # REST's name for a deleted account.
            return None
        account = shapes.account(self.github, login)
        return {"__typename": account["type"], "login": login.removesuffix("[bot]"), "databaseId": account["id"]}


def _connection(name: str, nodes: list[dict]) -> Callable[..., dict]:
    cursors = [base64.b64encode(f"cursor:{index}".encode()).decode() for index in range(len(nodes))]

    def position(cursor: str) -> int:
        if cursor not in cursors:
            raise Failure("INVALID_CURSOR_ARGUMENTS", f"`{cursor}` does not appear to be a valid cursor.")
        return cursors.index(cursor)

    def page(
        first: int | None = None,
        last: int | None = None,
        after: str | None = None,
        before: str | None = None,
        orderBy: dict | None = None,
    ) -> dict:
        if orderBy and orderBy != {"field": "CREATED_AT", "direction": "ASC"}:
            raise NotImplementedError(f"the rig does not order {name}")
        if (first is None) == (last is None):
            message = f"You must provide a `first` or `last` value to properly paginate the `{name}` connection."
            raise Failure("MISSING_PAGINATION_BOUNDARIES", message)
        if (size := first or last or 0) > PAGE_LIMIT:
            message = f"Requesting {size} records on the `{name}` connection exceeds the limit of {PAGE_LIMIT} records."
            raise Failure("EXCESSIVE_PAGINATION", message)
        start, end = position(after) + 1 if after else 0, position(before) if before else len(nodes)
        start, end = (start, min(end, start + size)) if last is None else (max(start, end - size), end)
        return {
            "nodes": nodes[start:end],
            "edges": [{"cursor": cursors[index], "node": nodes[index]} for index in range(start, end)],
            "totalCount": len(nodes),
            "pageInfo": {
                "hasPreviousPage": start > 0,
                "hasNextPage": end < len(nodes),
                "startCursor": cursors[start] if start < end else None,
                "endCursor": cursors[end - 1] if start < end else None,
            },
        }

    return page
