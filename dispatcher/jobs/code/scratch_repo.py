"""A throwaway git repo in which trees are built and merged, so that nothing is written to the user's."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from runner.errors import BranchrunError
from runner.git import GitError, config_env, git
from runner.work.trees import Trees, names_in


class Conflicts(Exception):
    """Its text names the files. In `tree` they have git's marks."""

    def __init__(self, tree: str, paths: Sequence[str]) -> None:
        super().__init__(", ".join(paths))
        self.tree, self.paths = tree, paths


class ScratchRepo(Trees):
    def __init__(self, folder: Path, algorithm: str, objects: Path | None, settings: Sequence[tuple[str, str]]) -> None:
        self.folder = folder
        self._env = config_env(settings)
        git("init", "--quiet", "--bare", "--template=", f"--object-format={algorithm}", folder)
        if objects:
            self.borrow(objects)
        self.empty = self.text("mktree")

    def borrow(self, objects: Path) -> None:
        """Read the objects of another repo too."""
        with (self.folder / "objects/info/alternates").open("ab") as file:
            file.write(os.fsencode(objects) + b"\n")

    def git(self, *args: str, input: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        return git(*args, git_dir=self.folder, cwd=self.folder, env={**self._env, **(env or {})}, input=input).stdout

    def has(self, commit: str) -> bool:
        return self._try("cat-file", "-e", "--end-of-options", f"{commit}^{{tree}}").returncode == 0

    def changed(self, old: str, new: str) -> list[str]:
        """Return the paths that differ, fit to be printed."""
        return _printable(self.git("diff-tree", "-r", "-z", "--name-only", old, new))

    def sizes_of_changes(self, old: str, new: str) -> bytes:
        """Return how many lines each file gains and loses."""
        return self.git("diff-tree", "-r", "-z", "--numstat", old, new)

    def renames(self, old: str, new: str) -> dict[str, str]:
        words = names_in(self.git("diff-tree", "-r", "-z", "-M", "--name-status", "--diff-filter=R", old, new))
        return dict(zip(words[1::3], words[2::3], strict=True))

    def merge(self, base: str, ours: str, theirs: str) -> str:
        """Merge three trees into one, or raise Conflicts."""
        root = self.commit(base, None)
        sides = self.commit(ours, root), self.commit(theirs, root)
        done = self._try("merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", *sides)
        if done.stderr.startswith(b"usage:"):
            raise BranchrunError("Merging needs git 2.38 or newer. Upgrade git, or pipe `branchrun diff` to git apply.")
        if not done.stdout:
            raise GitError("merge-tree", done.stderr)
        tree, *conflicts = _printable(done.stdout)
        if done.returncode:
            raise Conflicts(tree, conflicts)
        return tree

    def _try(self, *args: str) -> subprocess.CompletedProcess[bytes]:
        return git(*args, git_dir=self.folder, cwd=self.folder, env=self._env, check=False)


def _printable(listing: bytes) -> list[str]:
    return [name.decode(errors="replace") for name in listing.split(b"\0") if name]


@contextmanager
def open_scratch_repo(
    algorithm: str = "sha1", objects: Path | None = None, settings: Sequence[tuple[str, str]] = ()
) -> Iterator[ScratchRepo]:
    """Make a scratch repo for the length of the block.

    It can read the `objects` of another repo, and with that repo's `settings` fetch those that it lacks.
    """
    with tempfile.TemporaryDirectory(prefix="branchrun-") as folder:
        yield ScratchRepo(Path(folder), algorithm, objects, settings)
