"""The runner's own git folder for a workspace. The agent can only read it, so it can have configured nothing in it."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from runner.box.layout import Layout, marker
from runner.git import git
from runner.work.trees import Trees

# Git reads the user's ignore and attributes files even when it is told to read no configuration of theirs.
_PRIVATE = f"excludesFile = {os.devnull}\n\tattributesFile = {os.devnull}\n\tfsync = none"
# Running any Python leaves these behind, and nobody wants them in a patch.
_ALWAYS_IGNORED = ("__pycache__/",)


class Mirror(Trees):
    def __init__(self, layout: Layout, submodule: str = "") -> None:
        """Locate a workspace's mirror. Each submodule has a mirror of its own, named by its path in the workspace."""
        self.layout = layout
        self.submodule = submodule
        self.folder = layout.mirror
        if submodule:
            self.folder /= f"modules/{hashlib.sha256(os.fsencode(submodule)).hexdigest()[:16]}"
        self.workspace = layout.workspace / submodule
        self.index = self.folder / "index"  # The agent's files, as they were last seen.
        self.scratch_index = self.folder / "scratch-index"
        self._marker = marker(layout.root)  # So that a stop can end a long fetch like any process of the job's.

    def create(self, algorithm: str, ignored: Iterable[str]) -> str:
        """Return the id of the empty tree."""
        init_git_folder(self.folder, algorithm, _PRIVATE)
        rules = "".join(f"{rule}\n" for rule in (*_ALWAYS_IGNORED, *ignored))
        (self.folder / "info/exclude").write_bytes(rules.encode())
        return hashlib.new(algorithm, b"tree 0\0").hexdigest()

    def ignore(self, paths: Iterable[str]) -> None:
        """Keep what is new at these very paths out of the patch."""
        with (self.folder / "info/exclude").open("ab") as rules:
            rules.writelines(os.fsencode("/" + re.sub(r"[][*?\\ \n]", r"\\\g<0>", path) + "\n") for path in paths)

    @property
    def has_workspace(self) -> bool:
        """Whether the folder is still there, with no link in its way that could lead anywhere."""
        return os.path.realpath(self.workspace) == str(self.workspace) and self.workspace.is_dir()

    def git(self, *args: str, input: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        env = {**(env or {}), **self._marker, "GIT_INDEX_FILE": str(self.scratch_index)}
        return git(*args, git_dir=self.folder, cwd=self.folder, env=env, input=input).stdout

    def in_workspace(self, *args: str, input: bytes = b"", index: Path | None = None) -> bytes:
        env = {**self._marker, "GIT_WORK_TREE": str(self.workspace), "GIT_INDEX_FILE": str(index or self.index)}
        return git(*args, git_dir=self.folder, cwd=self.workspace, env=env, input=input).stdout


def init_git_folder(folder: Path, algorithm: str, core_settings: str = "") -> None:
    """Make what `git init` makes, without the cost of a process for a job that never uses it."""
    for name in ("objects/info", "refs/heads", "info"):
        (folder / name).mkdir(parents=True)
    (folder / "HEAD").write_text("ref: refs/heads/main\n")
    extension = "" if algorithm == "sha1" else f"[extensions]\n\tobjectFormat = {algorithm}\n"
    version = int(bool(extension))
    core = f"[core]\n\trepositoryFormatVersion = {version}\n\t{core_settings}\n"
    (folder / "config").write_text(f"{core}[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n{extension}")
