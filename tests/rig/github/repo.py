"""A repo: a bare git repo on disk, and what GitHub keeps beside it."""

import os
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from nacl.public import PrivateKey

if TYPE_CHECKING:
    from tests.rig.github.run import Run

# Settled at import, since tests change the environment of their own process.
GIT = shutil.which("git")
GIT_ENV = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_NAME": "octo",
    "GIT_AUTHOR_EMAIL": "octo@example.invalid",
    "GIT_COMMITTER_NAME": "octo",
    "GIT_COMMITTER_EMAIL": "octo@example.invalid",
}
CONFIG = """
[http]
    receivepack = true
[uploadpack]
    allowFilter = true
    allowAnySHA1InWant = true
[receive]
    autogc = false
    fsckObjects = true
    hideRefs = refs/pull
"""


def now(offset: timedelta = timedelta()) -> str:
    return (datetime.now(UTC) + offset).strftime("%Y-%m-%dT%H:%M:%SZ")


class Repo:
    default_branch = "main"

    def __init__(self, id: int, full_name: str, git_dir: Path, private: bool) -> None:
        self.id = id
        self.full_name = full_name
        self.former_names: list[str] = []
        self.git_dir = git_dir
        self.private = private
        self.key = PrivateKey.generate()
        self.secrets: dict[str, str] = {}
        self.vars: dict[str, str] = {}
        self.disabled: set[str] = set()  # Workflow file names.
        self.registered: set[str] = set()  # Workflow file names that the API knows, come what may.
        self.runs: list[Run] = []
        self.issues: list[dict] = []
        self.pulls: list[dict] = []
        self.lfs: dict[str, bytes] = {}
        self._comment_ids = count(id * 10_000)
        git_dir.mkdir(parents=True)
        self.git("init", "--bare", "--template=", f"--initial-branch={self.default_branch}")
        with (git_dir / "config").open("a") as config:
            config.write(CONFIG)

    @property
    def owner(self) -> str:
        return self.full_name.partition("/")[0]

    @property
    def name(self) -> str:
        return self.full_name.partition("/")[2]

    def is_named(self, full_name: str) -> bool:
        return full_name.lower() == self.full_name.lower()

    def answers_to(self, full_name: str) -> bool:
        return self.is_named(full_name) or full_name.lower() in map(str.lower, self.former_names)

    def git(self, *args: str, input: str = "", env: dict[str, str] | None = None) -> str:
        """Run git in the bare repo, past all checks. Returns its output without the last line's end."""
        env = {**GIT_ENV, "GIT_DIR": str(self.git_dir), **(env or {})}
        done = subprocess.run([GIT, *args], input=input.encode(), env=env, cwd=self.git_dir, capture_output=True)
        if done.returncode:
            error = subprocess.CalledProcessError(done.returncode, done.args, done.stdout, done.stderr)
            error.add_note(done.stderr.decode(errors="replace"))
            raise error
        return done.stdout.decode(errors="replace").removesuffix("\n")

    def tip(self, ref: str) -> str | None:
        """The commit of a branch or tag."""
        names = [ref] if ref.startswith("refs/") else [f"refs/heads/{ref}", f"refs/tags/{ref}"]
        found = self.git("cat-file", "--batch-check=%(objectname)", input="".join(f"{n}^{{commit}}\n" for n in names))
        return next((line for line in found.splitlines() if " " not in line), None)

    def read(self, commit: str, path: str) -> str | None:
        try:
            return self.git("cat-file", "blob", f"{commit}:{path}")
        except subprocess.CalledProcessError:
            return None

    def commit(self, files: dict[str, str | None], branch: str = "main", message: str = "Change files") -> str:
        """Write files (None deletes one) on a branch, which starts parentless if it is new."""

        def data(text: str) -> str:
            return f"data {len(text.encode())}\n{text}"

        lines = [f"commit refs/heads/{branch}", "committer octo <octo@example.invalid> now", data(message)]
        if parent := self.tip(branch):
            lines.append(f"from {parent}")
        for path, text in files.items():
            lines += [f"D {path}"] if text is None else [f"M 100644 inline {path}", data(text)]
        self.git("fast-import", "--quiet", "--date-format=now", input="\n".join(lines) + "\n")
        return self.tip(branch)

    def add_issue(self, title: str, body: str | None = None, user: str = "octo", **fields: object) -> dict:
        self.issues.append(issue := self._numbered(title=title, body=body, user=user, **fields))
        return issue

    def add_pull(self, title: str, head: str, base: str, user: str = "octo", **fields: object) -> dict:
        self.pulls.append(pull := self._numbered(title=title, head=head, base=base, user=user, **fields))
        return pull

    def add_comment(self, issue: dict, body: str, user: str = "octo", **fields: object) -> dict:
        comment = {"id": next(self._comment_ids), "body": body, "user": user, "created_at": now(), **fields}
        issue["comments"].append(comment)
        return comment

    def _numbered(self, **fields: object) -> dict:
        number = len(self.issues) + len(self.pulls) + 1
        blank = {"state": "open", "body": None, "labels": [], "comments": []}
        return {"number": number, "created_at": now(), **blank, **fields}
