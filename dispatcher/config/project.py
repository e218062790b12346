"""The project that a command is run in. It is found as git finds a repo: by looking upwards."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from runner.git import git_as_user

SETTINGS = ".branchrun/config.yaml"
_ADDRESS = re.compile(r"(?:[a-z+]+://)?(?:[^/]*@)?(?:ssh\.)?([\w.-]+)(?::\d+/|:/?|/)(.+?)(?:\.git)?/?", re.IGNORECASE)


def name_at(address: str) -> str | None:
    """Return HOST/OWNER/NAME for the HTTP or SSH address of a repo, however it is spelled."""
    match = _ADDRESS.fullmatch(address) if ":" in address else None
    return f"{match[1]}/{match[2]}".lower() if match else None


def remotes_of(top: Path) -> dict[str, str]:
    """Return the address of each of a clone's remotes, `origin` first."""
    listed = git_as_user(top, "remote", "--verbose", check=False).stdout.decode(errors="replace")
    lines = [line.split() for line in listed.splitlines() if "(fetch)" in line]
    lines.sort(key=lambda words: words[0] != "origin")
    return {remote: url for remote, url, *_ in lines}


@dataclass(frozen=True)
class Project:
    start: Path

    @cached_property
    def folders(self) -> list[Path]:
        """The folders that may hold its settings and kinds: from the start up to the top."""
        start = self.start.resolve()
        ceilings = {Path(path).resolve() for path in os.environ.get("GIT_CEILING_DIRECTORIES", "").split(":") if path}
        way_up = [start]
        for parent in start.parents:
            if parent in ceilings:
                break
            way_up.append(parent)
        tops = [folder for folder in way_up if os.path.exists(folder / ".git")]
        # Without git, the settings mark the top. Somebody else's, as in /tmp, do not.
        tops = tops or [folder for folder in way_up if _is_own(folder / SETTINGS)]
        return way_up[: way_up.index(tops[0]) + 1] if tops else [start]

    @property
    def agent_roots(self) -> list[Path]:
        """Its folders that may hold agent files, teams and chains. Those in the user's home are the user's own."""
        return [folder for folder in self.folders if folder != Path.home().resolve()]

    @property
    def top(self) -> Path:
        return self.folders[-1]

    @cached_property
    def name(self) -> str:
        """What its jobs record: the repo that it is a clone of, or else its top folder."""
        if not os.path.exists(self.top / ".git"):
            return str(self.top)
        return next(filter(None, map(name_at, remotes_of(self.top).values())), str(self.top))


def _is_own(path: Path) -> bool:
    return os.path.exists(path) and path.stat().st_uid == os.geteuid()
