"""A repo's files as inference reads them: each at most once, and as empty where it cannot be understood."""

import configparser
import json
import posixpath
import tomllib
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache
from typing import Any, Self

_SIDE_FOLDERS = {"bench", "benchmarks", "demo", "doc", "docs", "example", "examples", "fixtures", "samples", "scripts"}
_SIDE_FOLDERS |= {"requirements", "site", "templates", "test", "tests", "third_party", "tools", "vendor", "website"}
_MAX_TEXT, _MAX_LINE, _MAX_GLOBS = 200_000, 1000, 1000


@dataclass(frozen=True)
class Folder:
    """Names are relative to `path`, which is empty at the repo's top."""

    path: str
    _paths: frozenset[str]
    _read: Callable[[str], bytes]

    @classmethod
    def top(cls, paths: Collection[str], read: Callable[[str], bytes]) -> Self:
        return cls("", frozenset(paths), cache(read))

    @property
    def is_aside(self) -> bool:
        """Return whether its name says that the repo's own code is elsewhere."""
        return posixpath.basename(self.path) in _SIDE_FOLDERS

    def at(self, name: str) -> Self:
        return replace(self, path=self._full(name))

    def parents(self) -> Iterator[Self]:
        """Yield the folders above, the nearest first."""
        path = self.path
        while path.strip("/"):
            path = posixpath.dirname(path)
            yield replace(self, path=path)

    def way_to(self, other: Self) -> str:
        return posixpath.relpath(f"/{other.path}", f"/{self.path}")

    def files(self) -> list[str]:
        """Return the files at any depth, in no order."""
        prefix = f"{self.path}/" if self.path else ""
        return [path.removeprefix(prefix) for path in self._paths if path.startswith(prefix)]

    def has(self, *names: str) -> bool:
        """Return whether any of these files is there."""
        return any(self._full(name) in self._paths for name in names)

    def text(self, name: str) -> str:
        data = self._read(self._full(name)) if self.has(name) else b""
        return data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")

    def toml(self, name: str) -> dict[str, Any]:
        return _parse(self._bounded(name), tomllib.loads, ValueError)

    def json(self, name: str) -> dict[str, Any]:
        return _parse(self.text(name), json.loads, ValueError)

    def ini(self, name: str) -> dict[str, Any]:
        # Python before 3.13 raises AttributeError for some continued lines.
        return _parse(self._bounded(name), _load_ini, configparser.Error, AttributeError)

    def yaml(self, name: str) -> dict[str, Any]:
        import yaml

        return _parse(self._bounded(name), lambda text: yaml.load(text, yaml.BaseLoader), yaml.YAMLError, ValueError)

    def _bounded(self, name: str) -> str:
        """Return as much as a parser in Python can take: the cost of a line may grow with its square."""
        lines = self.text(name)[:_MAX_TEXT].split("\n")
        return "\n".join(line for line in lines if len(line) <= _MAX_LINE)

    def _full(self, name: str) -> str:
        path = posixpath.normpath(posixpath.join(self.path, name))
        return "" if path == "." else path


def _parse(text: str, load: Callable[[str], Any], *errors: type[Exception]) -> dict[str, Any]:
    with suppress(RecursionError, *errors):
        return table(load(text))
    return {}


def _load_ini(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    return {name: dict(section) for name, section in parser.items()}


def dig(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def table(value: Any, *keys: str) -> dict[str, Any]:
    found = dig(value, *keys)
    return found if isinstance(found, dict) else {}


def string(value: Any, *keys: str) -> str:
    found = dig(value, *keys)
    return found if isinstance(found, str) else ""


def strings(value: Any, *keys: str) -> list[str]:
    """Return the texts of a list, or the lines of a text."""
    found = dig(value, *keys)
    items = found.splitlines() if isinstance(found, str) else found
    return [item.strip() for item in items if isinstance(item, str) and item.strip()] if isinstance(items, list) else []


def is_member(folder: Folder, root: Folder, globs: list[str], excluded: list[str]) -> bool:
    """Return whether a workspace's globs take in this folder."""
    parts = root.way_to(folder).split("/")

    def matches(glob: str) -> bool:
        glob = posixpath.normpath(glob[:_MAX_LINE])
        if "**" in glob:
            return fnmatchcase("/".join(parts), glob.replace("**/", "*"))
        return glob.count("/") + 1 == len(parts) and all(map(fnmatchcase, parts, glob.split("/")))

    return any(map(matches, globs[:_MAX_GLOBS])) and not any(map(matches, excluded[:_MAX_GLOBS]))
