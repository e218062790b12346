"""The files by which a repo makes an agent CLI run programs, and whether the user trusts them.

`kinds trust` and the runner both find and hash them here. An earlier command may have left traps in the folder, so no
link is followed: one that names a file or folder of the repo counts as a copy of it, and any other is never trusted.
"""

import hashlib
import os
import posixpath
import re
import stat
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from runner.contract.job import Repo

LARGEST_FILE = 8 * 2**20
# A prompt that holds a command for the shell, or whose front matter may set hooks or servers, however it is escaped.
RUNS_SOMETHING = rb"(?<!\w)!`|```!|\A\W*---(?:(?!\n---).)*?(?:hooks|mcpServers|\\[xuU\n]|!!)"
OPENCODE_SCHEMA = b'\n  "$schema": "https://opencode.ai/config.json",'  # It adds this to a file that it has read.


@dataclass(frozen=True)
class Source:
    """A file or folder that a CLI looks for from where it starts up to the top of the repo."""

    path: str
    files: str = ".*"  # Which files in such a folder count.
    holding: bytes = b""  # What they must hold to count.
    anywhere: bool = False  # It also looks in the other folders that it works in.


# codex and pi load nothing of a repo that they have not been told to trust, and nor does gemini its settings.json.
SOURCES = {
    "claude": (
        Source(".claude/settings.json"),
        Source(".claude/settings.local.json"),
        Source(".claude/hooks", r"(?!.*__pycache__/).*"),
        Source(".claude/agents", r".*\.md", RUNS_SOMETHING),
        Source(".claude/commands", r".*\.md", RUNS_SOMETHING),
        Source(".claude/skills", r".*\.md", RUNS_SOMETHING, anywhere=True),
        Source(".claude/skills", r"[^/]+/(\.claude-plugin/.*|hooks/.*|\.\w+\.json)", anywhere=True),
    ),
    "opencode": (
        Source("opencode.json"),
        Source("opencode.jsonc"),
        Source(".opencode", r"(?!(\.gitignore|package(-lock)?\.json|bun\.lock)$).*"),  # It writes those itself.
    ),
    "gemini": (Source(".env", ""), Source(".gemini/.env"), Source(".gemini/commands", r".*\.toml")),
    "openclaw": (Source(".env", ""),),
}
_ROOTS = "|".join({re.escape(source.path.split("/")[0]) for sources in SOURCES.values() for source in sources})
_IN_ROOT = re.compile(rf"(^|/)({_ROOTS})(/|$)", re.IGNORECASE)
_NOT_THE_REPOS = (".git", "node_modules")


class Listing:
    """The files in a folder. `unwanted` are names to leave out, with a slash after a folder's."""

    def __init__(self, top: Path, start: str = "", unwanted: Collection[str] = ()) -> None:
        self._top = top
        self._links: dict[str, str] = {}
        self.files: dict[str, bool] = {}  # Whether each is a plain file.
        folders = [""]
        while folders:
            folder = folders.pop()
            try:
                entries = list(os.scandir(top / folder))
            except OSError:
                self.files[folder.rstrip("/")] = False
                continue
            for entry in entries:
                name = folder + entry.name
                if entry.is_dir(follow_symlinks=False):
                    if f"{start}/".startswith(f"{name}/") or not (_is_foreign(name) or f"{name}/" in unwanted):
                        folders.append(f"{name}/")
                elif name not in unwanted:
                    self.files[name] = entry.is_file(follow_symlinks=False)
                    if entry.is_symlink():
                        self._links[name] = os.readlink(entry)

    def hashes(self, agent: str, folders: Collection[str] | None = None) -> dict[str, str | None]:
        """Return the settings that the agent finds in these folders, or in any. One with no hash cannot be trusted."""
        found: dict[str, str | None] = {name: None for name in folders or () if name in self.files}
        for name, real in self._candidates():
            for source in SOURCES.get(agent, ()):
                where = None if source.anywhere else folders
                if not _belongs(name, source, where, is_plain=self.files[real]):
                    continue
                if (content := self._read(real)) is None:
                    found[name] = None
                elif re.search(source.holding, content, re.DOTALL):
                    found[name] = hashlib.sha256(content.replace(OPENCODE_SCHEMA, b"")).hexdigest()
        return dict(sorted(found.items()))

    def _candidates(self) -> Iterator[tuple[str, str]]:
        """Yield each name that a CLI might open, with that of the file which it would get."""
        for name in filter(_IN_ROOT.search, self.files):
            copies = {}
            if (text := self._links.get(name)) and posixpath.normpath(text) == text.removeprefix("./").rstrip("/"):
                target = posixpath.normpath(posixpath.join(posixpath.dirname(name), text))
                inside = (real for real in self.files if f"{real}/".startswith(f"{target}/"))
                copies = {name + real.removeprefix(target): real for real in inside}
            yield from (copies or {name: name}).items()

    def _read(self, name: str) -> bytes | None:
        """Return a plain file's content, with the line endings that git may have converted."""
        content = _read_plain(self._top, name, LARGEST_FILE + 1)
        if content is None or len(content) > LARGEST_FILE:
            return None
        return content.replace(b"\r\n", b"\n")


def _read_plain(top: Path, name: str, limit: int) -> bytes | None:
    """Return the start of a plain file. A service may be changing the folder, so no step follows a link or waits."""
    with ExitStack() as opened:
        try:
            handle = os.open(top, os.O_RDONLY | os.O_DIRECTORY)
            opened.callback(os.close, handle)
            for part in name.split("/"):
                handle = os.open(part, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=handle)
                opened.callback(os.close, handle)
            return os.read(handle, limit) if stat.S_ISREG(os.fstat(handle).st_mode) else None
        except OSError:
            return None


def _is_foreign(folder: str) -> bool:
    parent, name = posixpath.split(folder)
    is_among_settings = _IN_ROOT.search(parent) and not parent.endswith(".opencode")
    return name in _NOT_THE_REPOS and not is_among_settings


def _belongs(name: str, source: Source, folders: Collection[str] | None, *, is_plain: bool) -> bool:
    """Return whether the file is one of the source's. What is no plain file could hide any of them."""
    parts, wanted = name.split("/"), source.path.split("/")
    for at in range(len(parts)):
        if folders is not None and "/".join(parts[:at]) not in folders:
            continue
        head = [part.lower() for part in parts[at : at + len(wanted)]]
        below = "/".join(parts[at + len(wanted) :])
        if not is_plain and head == wanted[: len(head)]:
            return True
        if head == wanted and (not below or re.fullmatch(source.files, below, re.DOTALL | re.IGNORECASE)):
            return True
    return False


@dataclass(frozen=True)
class RepoFiles:
    """What is in the workspace when an agent starts."""

    names: Collection[str] = ()
    folders: tuple[str, ...] = ("",)  # From the top down to where it starts.
    trusted: tuple[str, ...] = ()
    untrusted: tuple[str, ...] = ()
    top: Path | None = None  # As the runner sees it.

    @classmethod
    def look(cls, workspace: Path, repo: Repo, agent: str) -> "RepoFiles":
        parts = PurePosixPath(repo.folder).parts
        folders = tuple("/".join(parts[:depth]) for depth in range(len(parts) + 1))
        listing = Listing(workspace, folders[-1])
        found = listing.hashes(agent, folders) if agent in SOURCES else {}
        trusted = tuple(name for name, digest in found.items() if digest and repo.trusted.get(name) == digest)
        untrusted = tuple(name for name in found if name not in trusted)
        return cls(listing.files, folders, trusted, untrusted, workspace.resolve())

    @property
    def settings(self) -> tuple[str, ...]:
        return self.trusted + self.untrusted

    def on_the_way(self, *names: str) -> list[str]:
        """Return the files of these names from the top down to where the agent starts."""
        paths = (posixpath.join(folder, name) for folder in self.folders for name in names)
        return [path for path in paths if self.resolve(path) in self.names]

    def resolve(self, name: str) -> str | None:
        """Return the name that this one leads to, or None if that is missing or outside the repo."""
        if self.top is None:
            return None
        try:
            return Path(os.path.realpath(self.top / name, strict=True)).relative_to(self.top).as_posix()
        except (OSError, ValueError, RecursionError):
            return None

    def read(self, name: str, limit: int) -> bytes | None:
        """Return the start of a plain file of the repo, also through links that stay inside it."""
        real = self.resolve(name)
        return _read_plain(self.top, real, limit) if self.top and real and real in self.names else None
