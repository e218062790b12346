"""What people do to a repo's issues, and to a pull request as an issue."""

from typing import TYPE_CHECKING

from tests.rig.github.clock import Time

if TYPE_CHECKING:
    from tests.rig.github.repo import Repo


class IssueActions:
    def add_issue(
        self: "Repo", title: str, body: str | None = None, user: str = "octo", at: Time = None, **fields: object
    ) -> dict:
        with self.github.lock:
            self.issues.append(issue := self._numbered("I", user, at, title=title, body=body, **fields))
        return issue

    def add_comment(
        self: "Repo", issue: dict, body: str, user: str = "octo", at: Time = None, **fields: object
    ) -> dict:
        issue["comments"].append(comment := self._written("IC", user, at, body=body, **fields))
        touch(issue, comment["created_at"])
        return comment

    def label(self: "Repo", issue: dict, name: str, user: str = "octo", at: Time = None) -> None:
        if name.lower() not in map(str.lower, issue["labels"]):
            self._note(issue, "labeled", user, at, label=name)
            issue["labels"].append(name)

    def unlabel(self: "Repo", issue: dict, name: str, user: str = "octo", at: Time = None) -> None:
        for label in [label for label in issue["labels"] if label.lower() == name.lower()]:
            self._note(issue, "unlabeled", user, at, label=label)
            issue["labels"].remove(label)

    def edit(
        self: "Repo", item: dict, body: str | None = None, title: str | None = None, user: str = "octo", at: Time = None
    ) -> None:
        """Edit an issue, a pull request, a review or a comment. Only a new body counts as the last edit."""
        time = self.clock.tick(at)
        if title is not None and title != item["title"]:
            self._note(item, "renamed", user, time, previous_title=item["title"], title=title)
            item["title"] = title
        if body is not None and body != (item["body"] or ""):
            item.update(body=body, edited_at=time, editor=user)
            touch(item, time)

    def close(self: "Repo", issue: dict, user: str = "octo", at: Time = None) -> None:
        with self.github.lock:
            self.follow_heads()  # A pull request keeps the head that it has now.
            self._set_state(issue, "closed", user, at)

    def reopen(self: "Repo", issue: dict, user: str = "octo", at: Time = None) -> None:
        with self.github.lock:
            self._set_state(issue, "open", user, at)
            self.follow_heads()

    def _set_state(self: "Repo", issue: dict, state: str, user: str, at: Time) -> None:
        if issue["state"] != state:
            time = self._note(issue, "closed" if state == "closed" else "reopened", user, at)
            issue.update(state=state, closed_at=time if state == "closed" else None)

    def _note(self: "Repo", issue: dict, event: str, user: str, at: Time, **details: str) -> str:
        """Add to the timeline. Returns the event's time."""
        time = self.clock.tick(at)
        issue["timeline"].append({"event": event, "user": user, "created_at": time, **details})
        touch(issue, time)
        return time

    def _written(self: "Repo", prefix: str, user: str, at: Time, **fields: object) -> dict:
        id, time = next(self.ids), self.clock.tick(at or fields.get("created_at"))
        times = {"created_at": time, "updated_at": time, "edited_at": None}
        return {"id": id, "node_id": f"{prefix}_{id}", "user": user, "body": None, **times, **fields}

    def _numbered(self: "Repo", prefix: str, user: str, at: Time, **fields: object) -> dict:
        labels = fields.pop("labels", ())
        number = len(self.issues) + len(self.pulls) + 1
        blank = {"number": number, "state": "open", "closed_at": None, "labels": [], "comments": [], "timeline": []}
        issue = self._written(prefix, user, at, **{**blank, **fields})
        for name in labels:
            self.label(issue, name, user, issue["created_at"])
        return issue


def touch(item: dict, time: str) -> None:
    item["updated_at"] = max(item["updated_at"], time)
