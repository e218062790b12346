"""Leaving behind the files that look like secrets, unless --include names them."""

import os
from collections.abc import Iterable
from pathlib import Path

from dispatcher.config.disk import expand
from dispatcher.config.project import Project
from dispatcher.config.userfiles import read_bytes
from dispatcher.state.service import Service
from runner.errors import BadInput

MOST_NAMED = 50


class Screen:
    """Judges the files of the jobs that share one --include."""

    def __init__(self, service: Service, include: Iterable[str] = ()) -> None:
        self._service = service
        self._given = {_place(service.folder / expand(path)): path for path in include}
        self._used: set[Path] = set()
        self._read: dict[tuple[Path, str], tuple[bytes, bool]] = {}
        for path, given in self._given.items():
            if not (path.is_file() or path.is_symlink()):
                problem = "is a folder. Name each file that is to go" if path.is_dir() else "is no file. Check the path"
                raise BadInput(f"--include {given} {problem}.")

    def included_below(self, top: Path) -> list[str]:
        """Return the included paths in this checkout, relative to its top. A repo inside it is no part of it."""
        paths = [path for path in self._given if Project(path.parent).top == top]
        self._used.update(paths)
        return [str(path.relative_to(top)) for path in paths]

    def read(self, path: Path, name: str, limit: int) -> tuple[bytes, bool]:
        """Return a file's content, and whether it must stay behind. All of the jobs share one copy and one verdict."""
        if (path, name) not in self._read:
            content = read_bytes(path, limit)
            self._read[path, name] = content, self.holds_back(path, name, content)
        return self._read[path, name]

    def holds_back(self, path: Path, name: str, content: bytes, committed: bytes | None = None) -> bool:
        """Return whether a file must stay behind. What its `committed` version holds is no news."""
        from dispatcher.spawn.secret_signs import credentials_in, is_dot_env, is_named_like_a_secret

        if self._given and (place := _place(path)) in self._given:
            self._used.add(place)
            return False
        if not content.strip():
            return False
        own_name = "/".join(path.resolve().parts[-2:])  # An attachment may be a link, or be taken out of `.ssh`.
        # A name that is committed says little, but people fill in a committed `.env` and mean to keep that.
        if (committed is None or is_dot_env(name)) and any(map(is_named_like_a_secret, (name, own_name))):
            return True
        found = credentials_in(content)
        return bool(found and found - credentials_in(committed or b""))

    def tell(self, paths: Iterable[Path], what: str) -> None:
        """Name what was held back. `what` says which files, or which part of them, that is."""
        names = sorted(os.path.relpath(path, self._service.folder).encode(errors="replace").decode() for path in paths)
        if names:
            more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
            listed = ", ".join(names[:MOST_NAMED]) + more
            self._service.tell(f"{what} look like secrets stay behind: {listed}. `--include PATH` sends one.")

    def require_all_used(self) -> None:
        if unused := [given for path, given in self._given.items() if path not in self._used]:
            raise BadInput(
                f"--include {unused[0]} is neither attached nor a file of the checkout that is sent as you see it. "
                "Add `--repo .`, or --attach it."
            )


def _place(path: Path) -> Path:
    """Follow the links on the way to a file, but not the file itself."""
    return path.parent.resolve() / path.name
