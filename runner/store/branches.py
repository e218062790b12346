"""The branches of a bare repo on this machine, read and written with git's plumbing."""

import hashlib
import os
import re
import secrets
import shutil
import subprocess
import tempfile
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from runner.errors import BranchrunError
from runner.git import GitError, git

CONFIG = """\
[core]
    repositoryformatversion = 1
    bare = true
    fsync = committed,reference
    fsyncMethod = batch
    filesRefLockTimeout = 2000
[gc]
    auto = 0
[maintenance]
    auto = false
"""
# git holds a ref's lock for milliseconds. An older lock file was left by a git that was killed.
STALE_LOCK_SECONDS = 2
_TO_ESCAPE = re.compile(rb"[^\w./-]")

# Each branch with its expected commit and its new one. None stands for no branch.
Moves = Mapping[str, tuple[str | None, str | None]]


class Conflict(Exception):
    """A branch has moved since it was read, and nothing was written. Read, decide and write again."""


@dataclass(frozen=True)
class Update:
    """The next commit of one branch."""

    branch: str
    expected: str | None  # The tip that this was decided on. None: the branch must not exist.
    message: str = ""
    files: Mapping[str, bytes | None] = field(default_factory=dict)  # None removes a file or a folder.
    keep_history: bool = True  # False: `files` are all that the branch will hold.
    delete: bool = False


class Branches:
    """The embedded state repo. It is its own authority, so it is always fresh."""

    namespace = "refs/heads/"

    def __init__(self, git_dir: Path, config: str = "") -> None:
        self.git_dir = git_dir
        if not git_dir.exists():
            _create(git_dir, CONFIG + config)

    def refresh(self, *prefixes: str) -> None:
        """Learn the authority's tips of the branches whose names start like this."""

    def tips(self, *names: str) -> dict[str, str]:
        """Return the commit of each of these branches that exists. `job/` stands for all below it."""
        if len(names) > 100:
            wanted = set(names)
            return {name: commit for name, commit in self.tips("").items() if name in wanted}
        if not names:
            return {}
        lines = self.git(
            "for-each-ref", "--format=%(refname) %(objectname)", *(self.namespace + name for name in names)
        )
        return dict(line.removeprefix(self.namespace).split(" ") for line in os.fsdecode(lines.stdout).split("\n")[:-1])

    def read(self, trees: Sequence[str], names: Collection[str] | None = None) -> list[dict[str, bytes]]:
        """Read, for each commit or tree, the top-level files with these names, or every file at any depth."""
        if names is None:
            listings = [self.listing(tree) for tree in trees]
        else:
            raw = self._objects(f"{tree}^{{tree}}" for tree in trees)
            listings = [{name: blob for name, blob in tree_entries(tree) if name in names} for tree in raw]
        blobs = list({blob for listing in listings for blob in listing.values()})
        self._bring(trees, blobs)
        contents = dict(zip(blobs, self._objects(blobs), strict=True))
        return [{name: contents[blob] for name, blob in listing.items()} for listing in listings]

    def listing(self, tree: str, *paths: str, folders: bool = False) -> dict[str, str]:
        """Return the object id of every file, or of every folder, at any depth."""
        lines = self.git("ls-tree", "-z", "-r", *(["-d"] if folders else []), tree, "--", *paths).stdout
        entries = (os.fsdecode(line).split("\t", 1) for line in lines.split(b"\0") if line)
        return {path: head.split()[2] for head, path in entries}

    def write(self, updates: Sequence[Update]) -> dict[str, str]:
        """Move all of these branches or none, and return their new tips."""
        if not updates:
            return {}
        commits = self._commit([update for update in updates if not update.delete])
        size = sum(len(content or b"") for update in updates for content in update.files.values())
        self.move({update.branch: (update.expected, commits.get(update.branch)) for update in updates}, size)
        return commits

    def move(self, moves: Moves, size: int = 0) -> None:
        """Take each branch from its expected commit to a new one. `size` is how many bytes those bring."""
        absent = "0" * 40
        lines = [f"update {self.namespace}{name} {new or absent} {old or absent}" for name, (old, new) in moves.items()]
        # Without its last line, as when this process is killed while writing, git drops the whole transaction.
        script = "\n".join(["start", *lines, "commit", ""]).encode()
        done = self.git("update-ref", "--stdin", input=script, check=False)
        if done.returncode:
            tips = self.tips(*moves)
            if any(tips.get(name) != old for name, (old, _) in moves.items()) or self._unlock(done.stderr):
                raise Conflict
            raise GitError("update-ref", done.stderr)

    def pack_refs(self) -> None:
        """Pack the refs, since thousands of them are read much faster from one file."""
        self.git("pack-refs", "--all", check=False)

    def git(self, *args: str | Path, input: bytes = b"", check: bool = True) -> subprocess.CompletedProcess[bytes]:
        return git(*args, git_dir=self.git_dir, cwd=self.git_dir, env=self._env(), input=input, check=check)

    def _env(self) -> Mapping[str, str]:
        return {}

    def _bring(self, trees: Sequence[str], blobs: Collection[str]) -> None:
        """Make sure that these blobs of these trees are on this machine."""

    def _unlock(self, stderr: bytes) -> bool:
        """Remove the stale lock files if git failed on one, and return whether it is worth trying again."""
        if b".lock': File exists" not in stderr:
            return False
        for lock in [*self.git_dir.glob("refs/**/*.lock"), *self.git_dir.glob("packed-refs.lock")]:
            try:
                if time.time() - lock.stat().st_mtime > STALE_LOCK_SECONDS:
                    lock.unlink()
            except FileNotFoundError:
                continue
        return True

    def _objects(self, names: Iterable[str]) -> list[bytes]:
        request = "".join(f"{name}\n" for name in names).encode()
        reply = self.git("cat-file", "--batch", "--buffer", input=request).stdout if request else b""
        objects, position = [], 0
        while position < len(reply):
            start = reply.index(b"\n", position) + 1
            header = reply[position:start].split()
            if len(header) != 3:
                raise BranchrunError(f"{self.git_dir} lacks object {header[0].decode()}. Run `branchrun doctor`.")
            position = start + int(header[2]) + 1
            objects.append(reply[start : position - 1])
        return objects

    def _commit(self, updates: Sequence[Update]) -> dict[str, str]:
        """Write the commits with one process, and leave every ref as it is."""
        stream: list[bytes] = []
        blob_marks: dict[bytes, int] = {}  # The jobs of a batch share their large files, so each is sent once.
        for content in (content for update in updates for content in update.files.values()):
            if content is not None and content not in blob_marks:
                blob_marks[content] = len(updates) + len(blob_marks) + 1
                stream += [b"blob\nmark :%d\n" % blob_marks[content], *_data(content)]
        # Two writers who decide the same in one second would make one commit, and each would take it for their own.
        trailer = f"\n\nWrite-Id: {secrets.token_hex(8)}\n"
        for mark, update in enumerate(updates, 1):
            stream.append(b"commit refs/scratch\nmark :%d\n" % mark)
            stream.append(b"committer branchrun <branchrun@localhost> %d +0000\n" % int(time.time()))
            stream += _data((update.message + trailer).encode())
            if update.expected and update.keep_history:
                stream.append(f"from {update.expected}\n".encode())
            for path, content in update.files.items():
                quoted = b'"%s"' % _TO_ESCAPE.sub(lambda byte: b"\\%03o" % ord(byte[0]), os.fsencode(path))
                stream.append(
                    b"D %s\n" % quoted if content is None else b"M 644 :%d %s\n" % (blob_marks[content], quoted)
                )
            stream.append(b"\nget-mark :%d\nreset refs/scratch\n\n" % mark)
        done = self.git("fast-import", "--quiet", "--done", input=b"".join([*stream, b"done\n"]))
        return dict(zip((update.branch for update in updates), done.stdout.decode().split(), strict=True))


def blob_id(content: bytes) -> str:
    """Return what a listing shows for a file with this content."""
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()


def _data(content: bytes) -> list[bytes]:
    return [b"data %d\n" % len(content), content, b"\n"]


def tree_entries(tree: bytes, *, only_files: bool = True) -> Iterable[tuple[str, str]]:
    """Yield the names and ids in a raw tree, whose entries are `MODE NAME`, a zero byte and 20 bytes of id."""
    position = 0
    while position < len(tree):
        end = tree.index(b"\0", position)
        mode, _, name = tree[position:end].partition(b" ")
        position = end + 21
        if mode.startswith(b"100") or not only_files:
            yield os.fsdecode(name), tree[end + 1 : position].hex()


def _create(git_dir: Path, config: str) -> None:
    """Build the repo beside its place and move it there, so that nobody ever finds half of one."""
    git_dir.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(prefix=".new-", dir=git_dir.parent))
    try:
        for folder in ("objects", "refs"):
            (draft / folder).mkdir()
        (draft / "HEAD").write_text("ref: refs/heads/main\n")
        (draft / "config").write_text(config)
        draft.rename(git_dir)
    except OSError:
        shutil.rmtree(draft)
        if not git_dir.exists():  # Otherwise another process was faster.
            raise
