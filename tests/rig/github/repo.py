"""A repo: a bare git repo on disk, and what GitHub keeps beside it."""

import os
import re
import shutil
import subprocess
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from nacl.public import PrivateKey

from tests.rig.github.checks import CheckActions
from tests.rig.github.clock import Clock
from tests.rig.github.issues import IssueActions
from tests.rig.github.pulls import PullActions

if TYPE_CHECKING:
    from tests.rig.github.fake import FakeGitHub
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


class Repo(IssueActions, PullActions, CheckActions):
    default_branch = "main"

    def __init__(self, github: "FakeGitHub", id: int, full_name: str, git_dir: Path, private: bool) -> None:
        self.github = github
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
        self.statuses: list[dict] = []
        self.app_checks: list[dict] = []
        self.roles: dict[str, str] = {}  # By login.
        self.parent: Repo | None = None  # What it is a fork of.
        self.clock = Clock(lambda: github.clock_offset)
        self.ids = count(id * 10_000)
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

    def role_of(self, login: str) -> str:
        roles = {self.owner: "admin", self.github.login: "admin", **self.roles}
        return {name.lower(): role for name, role in roles.items()}.get(
            login.lower(), "none" if self.private else "read"
        )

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

    def resolve(self, ref: str) -> str | None:
        """The commit that a REST path names: by its id, a branch or a tag."""
        if re.fullmatch(r"[0-9a-f]{7,40}", ref):
            found = self.git("cat-file", "--batch-check=%(objectname)", input=f"{ref}^{{commit}}\n")
            return None if " " in found else found
        return self.tip(f"refs/{ref}" if ref.startswith(("heads/", "tags/")) else ref)

    def branches(self) -> dict[str, str]:
        """The commit of each branch."""
        lines = self.git("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads").splitlines()
        return dict(line.split(" ") for line in lines)

    def take_commit(self, source: "Repo", commit: str) -> None:
        """Have a commit of another repo, as the repos of one fork network have each other's."""
        if source is not self:
            self.git("fetch", "--quiet", "--no-tags", "--no-auto-gc", str(source.git_dir), commit)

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
        self.github.follow_heads()
        return self.tip(branch)
