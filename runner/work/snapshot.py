"""Turning a workspace into a git tree, between commands, without running anything that the agent left there."""

import os
import shutil
import stat
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from runner.git import GitError
from runner.work.mirror import Mirror
from runner.work.trees import TreeEntry, as_lines, as_names, names_in, quoted, staged_in

MAX_CHANGED_BYTES = 20_000_000
MAX_CHANGED_FILES = 5_000


class Snapshot(NamedTuple):
    tree: str
    too_large: Sequence[str] = ()  # The changed files that the limits kept out of it.
    staged: Mapping[str, TreeEntry] = {}  # What the agent's own index holds.


def snapshot(mirror: Mirror, limited: bool) -> Snapshot:
    git = mirror.in_workspace
    for lock in mirror.folder.glob("*.lock"):  # Left by a git that was stopped.
        lock.unlink()
    with _disarmed(os.fsencode(mirror.workspace), os.fsencode(mirror.folder)):
        git("update-index", "-q", "--ignore-submodules", "--refresh")
        words = names_in(git("diff-files", "--ignore-submodules", "-z"))
        facts = dict(zip(words[1::2], map(str.split, words[::2]), strict=True))
        staged = _agents_index(mirror)
        deleted = {path: blob for path, (_, _, blob, _, status) in facts.items() if status == "D"}
        added = {*names_in(git("ls-files", "--others", "--exclude-standard", "-z"))}
        added |= _ignored_but_wanted(mirror, staged.keys() - added, deleted)
        present = [path for path, (*_, status) in facts.items() if status != "D"] + sorted(added)
        sizes = {path: size for path in present if (size := _readable_size(mirror.workspace / path)) is not None}
        left_out = _over_the_limits(sizes) if limited else set()
        if left_out:
            moved = _moved(mirror, sizes.keys(), Counter(old_blob for _, _, old_blob, *_ in facts.values()))
            left_out = _over_the_limits({path: size for path, size in sizes.items() if path not in moved})
        if removed := facts.keys() - sizes.keys():
            git("update-index", "--force-remove", "-z", "--stdin", input=as_names(removed))
        if taken := sorted(sizes.keys() - left_out):
            git("update-index", "--add", "--replace", "-z", "--stdin", input=as_names(taken))
    return Snapshot(git("write-tree").decode().strip(), sorted(left_out), staged)


def _agents_index(mirror: Mirror) -> dict[str, TreeEntry]:
    """Read a copy of it, so that none of the agent's settings take part."""
    own, copy = mirror.workspace / ".git", mirror.folder / "agent-index"
    if own.is_symlink() or not (own / "index").is_file():
        return {}
    for path in (own / "index", *own.glob("sharedindex.*")):
        if path.is_symlink() or _readable_size(path) is None:
            return {}
        shutil.copyfile(path, copy if path.name == "index" else mirror.folder / path.name)
    with suppress(GitError):  # Then the agent's own git cannot read it either.
        return staged_in(mirror.in_workspace("ls-files", "--stage", "--sparse", "-z", index=copy))
    return {}


def _ignored_but_wanted(mirror: Mirror, staged: set[str], deleted: Mapping[str, str]) -> set[str]:
    """Return the new files that the agent has staged, or that were tracked in spite of the rules and have moved."""
    git = mirror.in_workspace
    if staged:
        staged = staged - set(names_in(git("ls-files", "-z")))
    tracked = names_in(git("ls-files", "--cached", "--ignored", "--exclude-standard", "-z")) if deleted else []
    gone = {path: deleted[path] for path in tracked if path in deleted}
    if not (staged or gone):
        return set()
    # An index can name any path, so only those count that git itself finds in the workspace.
    others = set(names_in(git("ls-files", "--others", "-z")))
    names = set(map(os.path.basename, gone))
    namesakes = [path for path in others if os.path.basename(path) in names and _readable_size(mirror.workspace / path)]
    return (staged & others) | _moved(mirror, namesakes, Counter(gone.values()))


def _moved(mirror: Mirror, paths: Collection[str], vacated: Counter[str]) -> set[str]:
    """Return the files whose content has only changed its place or its mode, and so takes no room in a patch."""
    if not vacated:
        return set()
    files = [path for path in paths if not (mirror.workspace / path).is_symlink()]
    blobs = mirror.in_workspace("hash-object", "--stdin-paths", input=as_lines(map(quoted, files))).decode().split()
    moved = set()
    for path, blob in zip(files, blobs, strict=True):
        if vacated[blob] > 0:
            vacated[blob] -= 1
            moved.add(path)
    return moved


@contextmanager
def _disarmed(root: bytes, parking: bytes) -> Iterator[None]:
    """Make nested repos plain folders for this while, and remove any pipe where git would wait to read rules."""
    with ExitStack() as restore:
        pending = [root]
        parked = 0
        while pending:
            folder = pending.pop()
            for entry in _entries(folder):
                if entry.name.lower() == b".git":
                    if folder != root:
                        place = os.path.join(parking, b"parked-%d-%d" % (os.getpid(), parked := parked + 1))
                        _allow(folder, stat.S_IRWXU)
                        _allow(entry.path, stat.S_IRWXU)
                        os.rename(entry.path, place)
                        restore.callback(os.rename, place, entry.path)
                elif entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                elif entry.name in (b".gitignore", b".gitattributes") and not (entry.is_symlink() or entry.is_file()):
                    _allow(folder, stat.S_IRWXU)
                    os.unlink(entry.path)
        yield


def _entries(folder: bytes) -> list[os.DirEntry[bytes]]:
    with suppress(OSError):  # Such as a path too long to name, which git cannot reach either.
        _allow(folder, stat.S_IRUSR | stat.S_IXUSR)
        return list(os.scandir(folder))
    return []


def _allow(path: bytes | Path, bits: int) -> os.stat_result:
    status = os.lstat(path)
    if status.st_mode & bits != bits and not stat.S_ISLNK(status.st_mode):
        os.chmod(path, status.st_mode | bits)
    return status


def _readable_size(path: Path) -> int | None:
    """Make a file readable and return its size, or None for what git cannot store."""
    with suppress(OSError):
        status = _allow(path, stat.S_IRUSR)
        if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            return status.st_size
    return None


def _over_the_limits(sizes: Mapping[str, int]) -> set[str]:
    """Return the files to leave out.

    Crowded folders and large files go first: they are more often a build's work than the agent's.
    """
    crowd = Counter(path.partition("/")[0] for path in sizes)
    room, places = MAX_CHANGED_BYTES, MAX_CHANGED_FILES
    left_out = set()
    for path in sorted(sizes, key=lambda path: (crowd[path.partition("/")[0]] // 100, sizes[path], path)):
        if places and sizes[path] <= room:
            room, places = room - sizes[path], places - 1
        else:
            left_out.add(path)
    return left_out
