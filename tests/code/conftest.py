import subprocess

import pytest

from tests.rig.github.repo import GIT, GIT_ENV
from tests.rig.user import User

POEM = "".join(f"line {number}\n" for number in range(1, 21))


class Project:
    """The user's checkout, with one commit."""

    def __init__(self, user: User) -> None:
        self.user, self.path = user, user.project
        self.git("init", "--quiet", "--initial-branch=main")
        self.first = self.commit({"poem.txt": POEM, "old.txt": "old\n", ".gitignore": "*.log\n"})

    def git(self, *args) -> str:
        done = subprocess.run([GIT, *map(str, args)], cwd=self.path, env=GIT_ENV, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.rstrip("\n")

    def commit(self, files) -> str:
        for name, text in files.items():
            self.user.write(name, text)
        self.git("add", "--", *files)
        self.git("commit", "--quiet", "-m", "Work")
        return self.git("rev-parse", "HEAD")

    def publish(self, github, name="octo/app", private=False):
        repo = github.create_repo(name, private=private)
        self.git("remote", "add", "origin", f"{github.env()['GITHUB_SERVER_URL']}/{name}.git")
        self.push(repo)
        return repo

    def push(self, repo) -> None:
        self.git("push", "--quiet", repo.git_dir, "main")
        self.git("update-ref", "refs/remotes/origin/main", "main")

    def sh(self, script) -> str:
        """Run a script in the checkout, with the user's own git settings."""
        env = {name: value for name, value in GIT_ENV.items() if name != "GIT_CONFIG_GLOBAL"} | self.user.env
        done = subprocess.run(["bash", "-ec", script], cwd=self.path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.rstrip("\n")

    def read(self, name) -> str:
        return (self.path / name).read_text()

    def everything(self, folder=".") -> dict:
        """Every file's content, git's own included."""
        return {path: path.read_bytes() for path in (self.path / folder).rglob("*") if path.is_file()}


@pytest.fixture
def project(user):
    return Project(user)
