"""Rescuing the work of a job whose runner has died. Any process may have to do it, with whatever variables it has."""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from runner.agents.adapters import ADAPTERS
from runner.agents.choice import choose
from runner.agents.saved import last_written, stays_sandboxed
from runner.box.base import Box
from runner.box.layout import Layout
from runner.contract.files import OUTPUT, PATCH
from runner.contract.job import Job
from runner.contract.secrets import Redactor, is_redactable
from runner.contract.session import Session
from runner.stop import JobFailure
from runner.work.conversation import keep
from runner.work.harvest import Harvest, harvest
from runner.work.passing import set_apart
from runner.work.spool import Spool

MARKS = "secret-marks"
AGENT = "agent.json"


def _marks(job: Job, environ: Mapping[str, str]) -> set[str]:
    """Return hashes of the secrets that the box is given."""
    values = [environ.get(name, "") for name in job.kind.secrets]
    return {hashlib.sha256(os.fsencode(job.id + value)).hexdigest() for value in values if is_redactable(value)}


def mark_secrets(job: Job, folder: Path, environ: Mapping[str, str]) -> None:
    """Note hashes of the box's secrets before it opens.

    By them a rescuer can tell whether it knows all that it must keep out of git.
    """
    if marks := _marks(job, environ):
        (folder / MARKS).write_text("\n".join(marks))


def mark_agent(agent: str, box: Box, given: Session | None, folder: Path) -> None:
    """Note what a rescuer needs to take the agent's session."""
    (folder / AGENT).write_text(json.dumps([agent, str(box.workspace.inside), stays_sandboxed(box, given)]))


def _salvage_session(job: Job, layout: Layout, spool: Spool, redactor: Redactor) -> None:
    """Spool the session of an agent whose model has answered."""
    if not ((progress := spool.progress()) and progress.usage.requests):
        return
    with suppress(OSError, ValueError):
        agent, workspace, sandboxed = json.loads((layout.root / AGENT).read_bytes())
        if session := last_written(job, ADAPTERS[agent], layout.home, Path(workspace), sandboxed):
            keep(session, spool, redactor)


def salvage(job: Job, folder: Path, environ: Mapping[str, str]) -> dict[str, Any]:
    """Spool the patch and outputs that the runner left, and return their fields of the result."""
    from runner.box.bare import kill_leftovers

    for box_folder in (folder, Layout(folder).install):
        kill_leftovers(box_folder)
    choice = None
    with suppress(JobFailure):  # A login's token is in no variable.
        choice = choose(job, environ)
    redactor = Redactor.for_job(job, environ, choice.secret_values if choice else ())
    layout, spool = Layout(folder.resolve()), Spool(folder / "spool")
    if (folder / MARKS).exists() and not set((folder / MARKS).read_text().split()) <= _marks(job, environ):
        found = Harvest()
        why = f"the process that ended the job could not check them for its secrets. The files are in {layout.root}"
        found.withhold([PATCH, OUTPUT], why, of_patch=True)
    else:
        found = harvest(layout, spool, redactor)
        _salvage_session(job, layout, spool, redactor)
    fields = found.fields(redactor)
    return fields | set_apart(spool, spool.log(PATCH), fields) if job.kept_from_code else fields
