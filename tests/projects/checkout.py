"""A user's git checkout of a real project, with its bug, and what the user does there."""

import os
import shutil
import subprocess
from pathlib import Path

from tests.projects.catalog import Project
from tests.projects.patches import PATCHES
from tests.projects.releases import replace, unpack
from tests.rig.github import FakeGitHub
from tests.rig.github.repo import GIT, GIT_ENV
from tests.rig.user import User


class Checkout:
    """The older release is committed and tagged, and the newer release's tests come on top."""

    def __init__(self, project: Project, user: User, servers: dict[str, str], substrate: str) -> None:
        self.project, self._user, self._servers = project, user, servers
        self.own_venv = project.own_venv if substrate == "local" else None
        self._root = user.project
        self._folder = user.project = self._root / project.folder
        self.older = unpack(project, project.older, user.folder / "older")
        self.newer = unpack(project, project.newer, user.folder / "newer")

        shutil.copytree(self.older, self._folder, dirs_exist_ok=True)
        if self._folder != self._root:
            user.write(self._root / "packages/other/test_other.py", "raise SystemExit('another package was tested')\n")
        _git(self._root, "init", "--quiet", "--initial-branch=main")
        _commit(self._root, f"Release {project.older}")
        _git(self._root, "tag", "--annotate", "--message", project.older, project.older)
        replace(project.tests, self.newer, self._folder)
        if project.tests_committed:
            _commit(self._root, f"Take the tests of {project.newer}")
        self._draft = shutil.copytree(self._root, user.folder / "draft")

    def publish(self, github: FakeGitHub) -> None:
        repo = github.create_repo(f"octo/{self.project.name}", private=False)
        _git(self._root, "remote", "add", "origin", f"{github.env()['GITHUB_SERVER_URL']}/{repo.full_name}.git")
        _git(self._root, "push", "--quiet", "--tags", repo.git_dir, "main")
        _git(self._root, "update-ref", "refs/remotes/origin/main", "main")

    def write_patch(self, name: str) -> tuple[Path, list[str]]:
        """One of PATCHES as a diff outside the checkout, and the files that it changes. Once for each checkout."""
        _git(self._draft, "add", "--all", "--force")
        base = _git(self._draft, "write-tree").strip()
        PATCHES[name](self.project, self._draft / self.project.folder, self.older, self.newer)
        _git(self._draft, "add", "--all", "--force")
        diff = self._user.folder / "change.diff"
        _git(self._draft, "diff", "--cached", "--binary", f"--output={diff}", base)
        return diff, _git(self._draft, "diff", "--cached", "--name-only", base).splitlines()

    def install(self) -> None:
        """Install the project as its user does, or again after a change. Their own venv stays active."""
        if not (own := self.own_venv):
            self._must(self.project.setup.format(**self._servers))
            return
        if "VIRTUAL_ENV" not in self._user.env:
            venv = (self._folder / own.path).resolve()
            self._must(f"python3 -m venv {own.path}")
            self._user.env |= {"VIRTUAL_ENV": str(venv), "PATH": f"{venv / 'bin'}{os.pathsep}{self._user.env['PATH']}"}
        self.pip_install(own.install)

    def pip_install(self, arguments: str) -> None:
        self._must(f"pip install -q --no-index --find-links {self._servers['wheels']} {arguments}")

    def run_tests(self) -> subprocess.CompletedProcess[str]:
        return self._shell("pytest -q" if self.own_venv else self.project.check)

    def job_options(self) -> list[str]:
        if self.own_venv:
            return ["--verify", "pytest -q"]
        server = self._servers["npm" if self.project.registry == "npm" else "wheels"].removeprefix("http://")
        setup = self.project.setup.format(**self._servers)
        return ["--setup", setup, "--allow", server, "--verify", self.project.check]

    def _shell(self, command: str) -> subprocess.CompletedProcess[str]:
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.run(["bash", "-c", command], cwd=self._folder, env=self._user.env, text=True, **pipes)

    def _must(self, command: str) -> None:
        done = self._shell(command)
        assert done.returncode == 0, f"{command}\n{done.stdout}"


def _commit(root: Path, message: str) -> None:
    _git(root, "add", "--all", "--force")
    _git(root, "commit", "--quiet", "--message", message)


def _git(folder: Path, *args: object) -> str:
    done = subprocess.run([GIT, *map(str, args)], cwd=folder, env=GIT_ENV, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
