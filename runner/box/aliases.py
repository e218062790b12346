"""Keeping the paths of the user's mirrors from a box. Any part of one may be a token, so the box gets an alias."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from runner.contract.hosts import Rule

ALIAS = "branchrun-hidden-"
# A part made only of these says nothing that is the user's own.
_COMMON_WORDS = frozenset(
    "all api artifactory cache cargo central content crates git go golang goproxy group groups hosted index io libs "  # noqa: SIM905
    "local maven maven2 mirror mirrors nexus npm npmjs org packages packaging projects proxy public pypi python "
    "registry release releases remote repo repos repositories repository root simple snapshot snapshots "
    "v1 v2 v3 v4 virtual web".split()
)
_LOCK_FILE = r".*(\.lock|-lock\.json|-lock\.yaml|-shrinkwrap\.json)|pylock.*\.toml"
_MOST_FOLDERS = 5000
_LARGEST_LOCK = 50_000_000
_SLASH = rb"\\/|%2[fF]|&#x2[fF];|&#47;"
# What comes before the first part of a path: a server, or nothing that belongs to a path.
_ROOT = rb"(//[^/\s\"'<>]+|(?<![\w.@/-]))"
_NOT_IN_ADDRESS = (b'"', b" ", b"\n", b"<")
_CONTEXT = 600


@dataclass(frozen=True)
class Alias:
    """The start of a mirror's path, up to a part that is hidden."""

    real: str
    shown: str


class Aliases:
    """Gives out the aliases of one box. They depend only on the order of asking, so they tell nothing."""

    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace
        self._names: dict[tuple[Rule, str], str] = {}

    def of(self, server: Rule, path: str) -> tuple[Alias, ...]:
        """Return the aliases for the starts of a path, the longest first."""
        real, shown, found = "", "", []
        for part in path.split("/")[1:]:
            real, name = f"{real}/{part}", part
            if not _COMMON_WORDS.issuperset(re.findall(r"[^-_.+]+", part)):
                name = self._names.setdefault((server, real), f"{ALIAS}{len(self._names) + 1}")
            shown += f"/{name}"
            found += [Alias(real, shown)] if name != part else []
        return () if found and self._is_locked(server, found[-1].real) else tuple(reversed(found))

    def _is_locked(self, server: Rule, path: str) -> bool:
        """Return whether the project's lock files name it. The box then knows it, and an alias would spoil them."""
        address = re.compile(rf"{re.escape(server.host)}(:{server.port})?{re.escape(path)}(?![\w.~%+@-])".encode())
        for file in self._lock_files:
            with suppress(OSError):
                if file.stat().st_size <= _LARGEST_LOCK and address.search(file.read_bytes()):
                    return True
        return False

    @cached_property
    def _lock_files(self) -> list[Path]:
        files = []
        for folder, inner, names in islice(os.walk(self._workspace), _MOST_FOLDERS):
            inner[:] = sorted(name for name in inner if not name.startswith(".") and name != "node_modules")
            files += [Path(folder, name) for name in names if re.fullmatch(_LOCK_FILE, name)]
        return [file for file in files if not file.is_symlink() and file.is_file()]  # A link may lead to the settings.


def shown_path(aliases: Iterable[Alias], path: str) -> str:
    return _with_start(path, ((alias.real, alias.shown) for alias in aliases))


def real_target(aliases: Iterable[Alias], target: str) -> str:
    return _with_start(target, ((alias.shown, alias.real) for alias in aliases))


def hidden(aliases: Iterable[Alias], text: bytes) -> bytes:
    """Return a server's text with aliases in its addresses, be they whole, relative or escaped."""
    for alias in sorted(aliases, key=lambda alias: -len(alias.real)):
        text = _hidden(alias, text)
    return text


def hidden_stream(aliases: Iterable[Alias], pieces: Iterable[bytes]) -> Iterator[bytes]:
    held = b""
    for piece in pieces:
        held += piece
        end = max(map(held.rfind, _NOT_IN_ADDRESS)) + 1
        yield hidden(aliases, held[:end])
        held = held[end:]
    yield hidden(aliases, held)


def _with_start(path: str, swaps: Iterable[tuple[str, str]]) -> str:
    for old, new in sorted(swaps, key=lambda swap: -len(swap[0])):
        if re.match(rf"{re.escape(old)}($|[/?])", path):
            return new + path.removeprefix(old)
    return path


def _hidden(alias: Alias, text: bytes) -> bytes:
    parent, _, part = alias.real.encode().rpartition(b"/")
    name = alias.shown.encode().rpartition(b"/")[2]
    place = re.compile(rb"(%s|\.\.)/\Z" % (re.escape(parent) or _ROOT))

    def swap(match: re.Match[bytes]) -> bytes:
        before = re.sub(_SLASH, b"/", text[max(0, match.start() - _CONTEXT) : match.start()])
        address = before[max(map(before.rfind, _NOT_IN_ADDRESS)) + 1 :]
        return name if place.search(address) else match[0]

    return re.sub(re.escape(part) + rb"(?![\w-]|\.\w)", swap, text)
