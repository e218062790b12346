"""What people do to a repo's pull requests: open, push to, review and merge them."""

import re
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from tests.rig.github.clock import Time
from tests.rig.github.issues import touch

if TYPE_CHECKING:
    from tests.rig.github.repo import Repo

NO_COMMIT = "0" * 40
REVIEW_STATES = ("CHANGES_REQUESTED", "COMMENTED", "APPROVED", "PENDING", "DISMISSED")
HUNK = re.compile(r"^@@ -\d+(?:,\d+)? \+(\d+).*(?:\n[-+ \\].*)*", re.MULTILINE)


class PullActions:
    def add_pull(
        self: "Repo",
        title: str,
        head: str,
        base: str,
        user: str = "octo",
        head_repo: "Repo | None" = None,
        at: Time = None,
        **fields: object,
    ) -> dict:
        ends = {
            "head": head,
            "base": base,
            "head_repo": head_repo or self,
            "head_sha": NO_COMMIT,
            "base_sha": NO_COMMIT,
        }
        blank = {"merged": False, "merged_at": None, "merge_commit_sha": None, "reviews": [], "threads": []}
        with self.github.lock:
            pull = self._numbered("PR", user, at, title=title, **{**ends, **blank, **fields})
            self._follow(pull, pull["head_repo"].branches(), self.branches())
            self.pulls.append(pull)
        return pull

    def follow_heads(self: "Repo") -> None:
        """Bring the open pull requests up to date with their branches."""
        if not self.pulls:
            return
        with self.github.lock:
            if pulls := [pull for pull in self.pulls if pull["state"] == "open"]:
                branches = {repo: repo.branches() for repo in {self, *(pull["head_repo"] for pull in pulls)}}
                for pull in pulls:
                    self._follow(pull, branches[pull["head_repo"]], branches[self])

    def merge(self: "Repo", pull: dict, user: str = "octo", squash: bool = False, at: Time = None) -> str:
        """Return the base's new commit. A conflict raises CalledProcessError."""
        with self.github.lock:
            self.follow_heads()
            assert pull["state"] == "open", f"#{pull['number']} is closed"
            base, head = pull["base_sha"], pull["head_sha"]
            tree = self.git("merge-tree", "--write-tree", base, head)
            parents = ("-p", base) if squash else ("-p", base, "-p", head)
            message = f"{pull['title']} (#{pull['number']})" if squash else f"Merge pull request #{pull['number']}"
            commit = self.git("commit-tree", tree, *parents, "-m", message)
            self.git("update-ref", f"refs/heads/{pull['base']}", commit, base)
            self._set_state(pull, "closed", user, at)
            pull.update(merged=True, merged_at=pull["closed_at"], merged_by=user, merge_commit_sha=commit)
        return commit

    def add_review(
        self: "Repo",
        pull: dict,
        state: str,
        body: str = "",
        user: str = "octo",
        comments: Iterable[dict] = (),
        at: Time = None,
    ) -> dict:
        """Each comment has a `body`, and `path` and `line` (perhaps `start_line`, `side`) or else `reply_to`."""
        assert state in REVIEW_STATES, f"the state must be one of {REVIEW_STATES}"
        with self.github.lock:
            self.follow_heads()
            review = self._written("PRR", user, at, state=state, body=body, commit_id=pull["head_sha"], threads=[])
            for given in comments:
                thread = given.get("reply_to") or self._add_thread(pull, given)
                comment = self._written("PRRC", user, review["created_at"], body=given["body"], review_id=review["id"])
                thread["comments"].append(comment)
                review["threads"].append(thread)
            pull["reviews"].append(review)
            if state != "PENDING":
                touch(pull, review["created_at"])
        return review

    def add_line_comment(
        self: "Repo",
        pull: dict,
        path: str,
        line: int | None,
        body: str,
        user: str = "octo",
        reply_to: dict | None = None,
        at: Time = None,
    ) -> dict:
        comment = {"path": path, "line": line, "body": body, "reply_to": reply_to}
        return self.add_review(pull, "COMMENTED", user=user, comments=[comment], at=at)["threads"][0]

    def _follow(self: "Repo", pull: dict, heads: dict[str, str], bases: dict[str, str]) -> None:
        pull["base_sha"] = bases.get(pull["base"], pull["base_sha"])
        known, tip = pull["head_sha"], heads.get(pull["head"], NO_COMMIT)
        if tip == known:
            return
        if tip == NO_COMMIT:  # Deleting its branch closes a pull request.
            self._set_state(pull, "closed", pull["user"], None)
            return
        self.take_commit(pull["head_repo"], tip)
        self.git("update-ref", f"refs/pull/{pull['number']}/head", tip)
        pull["head_sha"] = tip
        if known != NO_COMMIT:
            touch(pull, self.clock.tick())

    def _add_thread(self: "Repo", pull: dict, given: dict) -> dict:
        thread = {
            "node_id": f"PRRT_{next(self.ids)}",
            "path": given["path"],
            "line": given["line"],
            "start_line": given.get("start_line"),
            "side": given.get("side", "RIGHT"),
            "diff_hunk": self._diff_hunk(pull, given["path"], given["line"]),
            "resolved": False,
            "outdated": False,
            "comments": [],
        }
        pull["threads"].append(thread)
        return thread

    def _diff_hunk(self: "Repo", pull: dict, path: str, line: int | None) -> str:
        """Return the hunk that has this line of the head, down to that line. Empty if there is none."""
        with suppress(subprocess.CalledProcessError):
            for hunk in HUNK.finditer(self.git("diff", f"{pull['base_sha']}...{pull['head_sha']}", "--", path)):
                rows = hunk[0].split("\n")
                in_head = [index for index, row in enumerate(rows) if row[0] in "+ "]
                if end := dict(enumerate(in_head, int(hunk[1]))).get(line):
                    return "\n".join(rows[: end + 1])
        return ""


def visible_comments(pull: dict, thread: dict, login: str | None) -> list[dict]:
    """Return a thread's comments with their `state`. Those of a pending review are only for its author."""
    pending = {review["id"] for review in pull["reviews"] if review["state"] == "PENDING"}
    return [
        {**comment, "state": "PENDING" if comment["review_id"] in pending else "SUBMITTED"}
        for comment in thread["comments"]
        if comment["review_id"] not in pending or comment["user"] == login
    ]
