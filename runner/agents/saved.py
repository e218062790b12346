"""Taking a CLI's session out of its folder, where anything may be a trap. No process of the box may be alive."""

import os
from contextlib import suppress
from pathlib import Path

from runner.agents.base import Adapter
from runner.box.base import Box
from runner.contract.job import Job
from runner.contract.session import LARGEST_SESSION, Origin, Session, json_line, json_lines, system_prompt_hash


def folder_name(agent: str) -> str:
    """Name the CLI's folder in the home. It is the same in every job, since prompts show paths in it."""
    return f".{agent}-job"


def stays_sandboxed(box: Box, given: Session | None) -> bool:
    """Return whether all of the session will have been made in a sandbox. Otherwise it may hold any file."""
    return box.sandbox != "none" and (given is None or given.origin.sandboxed)


def session_of(job: Job, agent: str, name: str, text: str, workspace: Path, sandboxed: bool) -> Session:
    origin = Origin(
        agent=agent,
        name=name,
        workspace=str(workspace),
        round=job.round,
        system_prompt=system_prompt_hash(job),
        saw_code=not job.kept_from_code,
        sandboxed=sandboxed,
    )
    return Session(origin, text)


def last_written(job: Job, adapter: Adapter, home: Path, workspace: Path, sandboxed: bool) -> Session | None:
    """Return the session in the CLI's newest file, unless that is too large. `workspace` is as the agent saw it."""
    if not adapter.sessions or adapter.sessions.export:
        return None
    folder = home.resolve() / folder_name(adapter.name)
    with suppress(OSError, ValueError):
        files = [path for path in folder.glob(adapter.sessions.files) if _is_plain_file(path)]
        path = max(files, key=lambda path: path.stat().st_mtime)
        if path.stat().st_size > LARGEST_SESSION:
            return None
        lines = [value for _, value in json_lines(path.read_bytes().decode(errors="replace"))]
        adapter.sessions.mend(lines)
        if text := "".join(json_line(line) for line in lines):
            return session_of(job, adapter.name, path.relative_to(folder).as_posix(), text, workspace, sandboxed)
    return None


def _is_plain_file(path: Path) -> bool:
    return os.path.realpath(path) == str(path) and path.is_file()
