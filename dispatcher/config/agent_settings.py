"""Trust in the files by which a repo tells an agent CLI to run programs, such as hooks and MCP servers.

A spawn only copies what `kinds trust` saw. The runner compares that with the files that the job really gets.
"""

import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dispatcher.config.disk import replace_file
from dispatcher.config.home import config_folder
from runner.git import git_as_user


def trusted_files(top: Path) -> dict[str, str]:
    """Return what `Repo.trusted` records for this checkout."""
    try:
        return dict(json.loads(_record(top).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def trust_agent_settings(top: Path, tell: Callable[[str], None]) -> dict[Path, dict[str, Any]]:
    """Trust these files as they are now, and no others. Return those that were not trusted before."""
    from runner.agents.repo_settings import SOURCES, Listing

    if not os.path.exists(top / ".git"):
        return {}
    # No job gets an ignored file, so no job's record should get its hash.
    options = ("-z", "--others", "--ignored", "--exclude-standard", "--directory")
    ignored = os.fsdecode(git_as_user(top, "ls-files", *options, check=False).stdout)
    listing = Listing(top, unwanted=set(ignored.split("\0")))
    before, trusted = trusted_files(top), {}
    granted: dict[Path, dict[str, Any]] = {}
    for agent in SOURCES:
        for name, digest in listing.hashes(agent).items():
            if digest is None:
                tell(f"{top / name} cannot be trusted for {agent}. Make it a plain file, or a link to one in the repo.")
                continue
            trusted[name] = digest
            if before.get(name) != digest:
                granted.setdefault(top / name, {"settings_of": []})["settings_of"].append(agent)
    if trusted != before:
        replace_file(_record(top), json.dumps(trusted).encode())
    return granted


def _record(top: Path) -> Path:
    return config_folder() / "trusted" / f"{hashlib.sha256(os.fsencode(top.resolve())).hexdigest()}.json"
