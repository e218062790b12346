"""Building and comparing git trees, in a repo of our own that needs no checkout."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from runner.contract.secrets import Redactor
from runner.git import GitError

LINK, SUBMODULE = "120000", "160000"


class TreeEntry(NamedTuple):
    mode: str
    blob: str

    @property
    def exists(self) -> bool:
        return bool(int(self.mode))

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")


class Difference(NamedTuple):
    old: TreeEntry
    new: TreeEntry


class Trees(ABC):
    """Paths are relative to the tree's root. A missing file has a mode and an id of zeros, as in git's own output."""

    @abstractmethod
    def git(self, *args: str, input: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        """Run git, with an index that any call may overwrite."""

    def text(self, *args: str, input: bytes = b"") -> str:
        return self.git(*args, input=input).decode().strip()

    def patched(self, start: str | None, patch: bytes, *options: str) -> str:
        """Return the tree of a commit, a tree or nothing, with a patch that was made from exactly that."""
        self.git("read-tree", *(("--end-of-options", start) if start else ("--empty",)))
        if patch:
            self.git("apply", "--cached", "--whitespace=nowarn", *options, input=patch)
        return self.text("write-tree", "--missing-ok")

    def replaced(self, tree: str, entries: Mapping[str, TreeEntry]) -> str:
        """Return the tree with these entries in place of its own."""
        if not entries:
            return tree
        lines = "".join(f"{entry.mode} {entry.blob}\t{path}\0" for path, entry in entries.items())
        self.git("read-tree", tree)
        self.git("update-index", "-z", "--index-info", input=os.fsencode(lines))
        return self.text("write-tree", "--missing-ok")

    def entries(self, tree: str) -> dict[str, TreeEntry]:
        lines = (line.split("\t", 1) for line in names_in(self.git("ls-tree", "-r", "-z", tree)))
        return {path: TreeEntry(*facts.split()[::2]) for facts, path in lines}

    def differences(self, old: str, new: str) -> dict[str, Difference]:
        words = names_in(self.git("diff-tree", "-r", "-z", old, new))
        fields = (word[1:].split() for word in words[::2])
        return {
            path: Difference(TreeEntry(field[0], field[2]), TreeEntry(field[1], field[3]))
            for path, field in zip(words[1::2], fields, strict=True)
        }

    def diff(self, old: str, new: str) -> bytes:
        return self.git("diff-tree", "-r", "--find-renames", "--patch", "--binary", "--full-index", old, new)

    def read(self, entry: TreeEntry) -> bytes:
        """Return a file's content, which is empty for one that is missing."""
        return self.git("cat-file", "blob", entry.blob) if entry.exists and entry.mode != SUBMODULE else b""

    def read_many(self, blobs: Iterable[str]) -> dict[str, bytes]:
        wanted = list(dict.fromkeys(blobs))
        reply = self.git("cat-file", "--batch", input=as_lines(wanted)) if wanted else b""
        contents, position = {}, 0
        for blob in wanted:
            start = reply.index(b"\n", position) + 1
            position = start + int(reply[position:start].split()[2]) + 1
            contents[blob] = reply[start : position - 1]
        return contents

    def sizes(self, objects: Iterable[str]) -> dict[str, int]:
        """Return the size of each of these objects that the repo has."""
        listing = self.text("cat-file", "--batch-check=%(objectname) %(objectsize)", input=as_lines(objects))
        return {name: int(size) for name, size in map(str.split, listing.splitlines()) if size.isdigit()}

    def store(self, content: bytes) -> str:
        return self.text("hash-object", "-w", "--stdin", input=content)

    def commit(
        self,
        tree: str,
        parent: str | None,
        message: str = "-",
        date: str | None = None,
        *,
        author: tuple[str, str] = ("branchrun", "branchrun@localhost"),
        merges: str | None = None,
    ) -> str:
        facts = {"NAME": author[0], "EMAIL": author[1], **({"DATE": date} if date else {})}
        env = {f"GIT_{role}_{name}": value for role in ("AUTHOR", "COMMITTER") for name, value in facts.items()}
        parents = [word for commit in (parent, merges) if commit for word in ("-p", commit)]
        return self.git("commit-tree", *parents, tree, input=message.encode(), env=env).decode().strip()

    def unknown_secrets(self, redactor: Redactor, commit: str | None) -> Redactor:
        """Return a redactor of only those values that this commit lacks. What the repo already holds is no leak."""
        return redactor.without(lambda value: commit and self.holds(commit, value))

    def holds(self, tree: str, text: bytes, *pathspecs: str) -> bool:
        """Return whether one file of the tree has every line of this text."""
        try:
            self.git("grep", "--quiet", "--fixed-strings", "--all-match", "-f", "-", tree, "--", *pathspecs, input=text)
        except GitError:
            return False
        return True


def names_in(listing: bytes) -> list[str]:
    """Split what git prints with `-z`."""
    return os.fsdecode(listing).split("\0")[:-1]


def staged_in(listing: bytes) -> dict[str, TreeEntry]:
    """Read what `git ls-files --stage -z` prints."""
    lines = (line.split("\t", 1) for line in names_in(listing))
    return {path: TreeEntry(*facts.split()[:2]) for facts, path in lines}


def as_names(paths: Iterable[str]) -> bytes:
    """Join paths for git to read with `-z --stdin`."""
    return os.fsencode("".join(f"{path}\0" for path in paths))


def as_lines(words: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{word}\n" for word in words))


def quoted(path: str) -> str:
    """Spell a path as git reads it where lines or colons separate paths."""
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(path)) + '"'
