"""Leaving behind the files that look like secrets, unless --include names them."""

import os
from collections.abc import Iterable
from pathlib import Path

from dispatcher.config.disk import expand
from dispatcher.state.service import Service
from runner.errors import BadInput

MOST_NAMED = 50


class Screen:
    """Judges the files of the jobs that share one --include."""

    def __init__(self, service: Service, include: Iterable[str] = ()) -> None:
        self._service = service
        self._given = {_place(service.folder / expand(path)): path for path in include}
        self._used: set[Path] = set()
        if missing := [given for path, given in self._given.items() if not os.path.lexists(path)]:
            raise BadInput(f"--include {missing[0]}: there is no such file. Check the path.")

    def included_below(self, top: Path) -> list[str]:
        """Return the included paths in this checkout, relative to its top."""
        paths = [path for path in self._given if path.is_relative_to(top)]
        self._used.update(paths)
        return [str(path.relative_to(top)) for path in paths]

    def includes(self, path: Path) -> bool:
        matches = [given for given in self._given if _place(path).is_relative_to(given)]
        self._used.update(matches)
        return bool(matches)

    def holds_back(self, path: Path, name: str, content: bytes, committed: bytes = b"") -> bool:
        """Return whether a file must stay behind. What its `committed` version holds is no news."""
        from dispatcher.spawn.secret_signs import credentials_in, is_named_like_a_secret

        if self.includes(path) or not content.strip():
            return False
        if is_named_like_a_secret(name):
            return True
        found = credentials_in(content)
        return bool(found and found - credentials_in(committed))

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
                f"--include {unused[0]} is neither attached nor part of a checkout that is sent as you see it. "
                "Add --attach or --repo . for it, or leave it out."
            )


def _place(path: Path) -> Path:
    """Follow the links on the way to a file, but not the file itself."""
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name
