"""What a set-up has read and written, and so which other trees it would have treated the same."""

import os
import posixpath
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from runner.contract.filetypes import is_build_file, is_lock_file
from runner.work.environment.opened import Opened

_WORKSPACE = "workspace"
_KEPT = (_WORKSPACE, "home")
_JOBS_OWN = ("output", "inputs/attachments")
_GIT = f"{_WORKSPACE}/.git"
_INDEX = f"{_GIT}/index"
_GIT_SETTINGS = (f"{_GIT}/config", f"{_GIT}/hooks", f"{_GIT}/info")

Files = Mapping[str, str]  # A tree: each path, with its mode and its blob.


@dataclass(frozen=True)
class Trace:
    """Paths start at the job's folder, except those of `files`."""

    files: Files
    history: str  # Names the commits and refs that git had.
    opened: list[str] | None  # None if that is not known.
    written: list[str]  # A folder stands for all that is in it.
    removed: list[str]

    def holds_for(self, files: Files, history: str, is_mentioned: Callable[[str, list[str]], bool]) -> bool:
        """Return whether the set-up would do the same on this tree.

        Nothing shows a look at whether a file exists. So a file that comes or goes counts wherever the set-up has
        been, and wherever its name `is_mentioned`: in the command, or in one of those files of the tree.
        """
        changed = {path for path, _ in self.files.items() ^ files.items()}
        if self.opened is None or _INDEX in self.opened:
            return not changed and history == self.history
        if history != self.history and any(path.startswith(f"{_GIT}/") for path in self.opened):
            return False
        opened, touched = _in_tree(self.opened), _in_tree([*self.written, *self.removed])
        read = sorted(opened & self.files.keys())
        visited = opened | {posixpath.dirname(path) for path in read}
        folders = {folder for path in self.files for folder in _folders_of(path)}
        above_touched = {folder for path in touched for folder in _folders_of(path)}

        def counts(path: str) -> bool:
            old, new = (tree.get(path, "").partition(" ")[0] for tree in (self.files, files))
            if path in opened or path in above_touched or not touched.isdisjoint([path, *_folders_of(path)]):
                return True
            if not all(mode.startswith("100") for mode in (old, new) if mode):  # A link or a submodule.
                return True
            if old == new:
                return False
            around = _folders_of(path)
            nearest = next((folder for folder in around if folder in folders), "")
            # A folder may go with its last file.
            places = {nearest} if new else {*around[:-1], nearest}
            names = [PurePosixPath(part).name for part in (path, *around) if part not in folders]
            is_usual = is_build_file(path) or is_lock_file(path) or not nearest
            return is_usual or not visited.isdisjoint(places) or any(is_mentioned(name, read) for name in names if name)

        return not any(map(counts, changed))


def _in_tree(paths: list[str]) -> set[str]:
    return {path.partition("/")[2] for path in paths if path.partition("/")[0] == _WORKSPACE}


def _folders_of(path: str) -> list[str]:
    """Return the folders around a path, from its own to the top, which is the empty name."""
    parts = path.split("/")
    return ["/".join(parts[:length]) for length in reversed(range(len(parts)))]


class Tracer:
    """Make it just before the set-up runs."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._before = dict(pair for name in (*_KEPT, *_JOBS_OWN) for pair in _walk(root, name))
        self._folders = [path for path, status in self._before.items() if stat.S_ISDIR(status.st_mode)]
        self.opened = Opened(root, self._folders)

    def trace(self, files: Files, history: str) -> Trace | None:
        """Return None if the set-up has done what belongs to this job alone."""
        opened = self.opened.paths()
        written, removed = self._changes()
        if any(path.startswith(_JOBS_OWN) for path in (*(opened or ()), *written, *removed)):
            return None
        if opened is None and any(os.listdir(self._root / name) for name in _JOBS_OWN):
            return None
        written = [path for path in written if path != _INDEX]  # Merely looking makes git write it again.
        in_git = (path for path in (*written, *removed) if f"{path}/".startswith(f"{_GIT}/"))
        if not all(path.startswith(_GIT_SETTINGS) for path in in_git):
            return None
        return Trace(files, history, None if opened is None else sorted(opened), written, removed)

    def _changes(self) -> tuple[list[str], list[str]]:
        """Return what is new or changed, and what is gone. Nothing is listed below a path that is itself listed."""
        written: list[str] = []
        removed: list[str] = []
        intact = {posixpath.dirname(name) for name in (*_KEPT, *_JOBS_OWN)}
        for path, old in self._before.items():
            if posixpath.dirname(path) not in intact:
                continue
            if not (new := _status(self._root / path)):
                removed.append(path)
            elif stat.S_ISDIR(old.st_mode) and (new.st_mode, new.st_ino) == (old.st_mode, old.st_ino):
                intact.add(path)
                names = os.listdir(self._root / path)
                written += [f"{path}/{name}" for name in names if f"{path}/{name}" not in self._before]
            elif (new.st_ctime_ns, new.st_ino) != (old.st_ctime_ns, old.st_ino):
                written.append(path)
        return sorted(written), removed


def _status(path: Path) -> os.stat_result | None:
    with suppress(FileNotFoundError):
        return path.lstat()
    return None


def _walk(root: Path, start: str) -> Iterator[tuple[str, os.stat_result]]:
    """Yield a folder and all that is in it, each after the folder around it. Links are not followed."""
    paths = [start]
    for path in paths:
        status = os.lstat(f"{root}/{path}")
        yield path, status
        if stat.S_ISDIR(status.st_mode):
            paths += [f"{path}/{name}" for name in os.listdir(f"{root}/{path}")]
