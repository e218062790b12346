"""Runners as detached processes on this machine."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Thread

from dispatcher.config.home import Home
from dispatcher.state.substrates.base import RunnerState
from dispatcher.state.substrates.tickets import Ticket, look_up
from runner.contract.record import Record
from runner.store.branches import Branches
from runner.store.jobs import JobStore


class Local:
    state_repo: str | None = None

    def __init__(self, home: Home, project: Path, variables: Mapping[str, str]) -> None:
        self.home = home
        self.store = JobStore(Branches(home.state_repo))
        self.lock = home.locks / "local"
        self._project = project
        self._variables = variables  # Settings that the runner could not find by itself.

    def start(self, ticket: Ticket, ids: Sequence[str]) -> None:
        # -P keeps a project's own runner.py or dispatcher.py from being imported in place of ours.
        command = [sys.executable, "-P", "-m", "dispatcher.entry.local_runner", ticket.name, *ids]
        with (self.home.tickets / f"{ticket.name}.log").open("ab") as log:
            process = subprocess.Popen(
                command,
                env={**os.environ, **self._variables, "BRANCHRUN_HOME": str(self.home.path)},
                cwd=self._project if self._project.is_dir() else self.home.path,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[ticket.file.fileno()],
                start_new_session=True,
            )
        Thread(target=process.wait, daemon=True).start()  # A long-lived caller must not collect zombies.

    def observe(self, records: Sequence[Record]) -> Mapping[str, RunnerState]:
        return {record.id: self._runner_state(record.ticket or "") for record in records}

    def why_ended(self, runner: RunnerState) -> str:
        return f"See {runner.url}."

    def stop(self, record: Record, runner: RunnerState, *, force: bool) -> None:
        # The runner sees a cancel request by itself. While its ticket is held, the claim's process id is still its own.
        if force and record.claim and record.claim.pid and self._runner_state(record.ticket or "").state == "alive":
            with suppress(ProcessLookupError):
                os.kill(record.claim.pid, signal.SIGKILL)

    def scratch(self, job_id: str) -> Path | None:
        return self.home.scratch / job_id

    def _runner_state(self, ticket: str) -> RunnerState:
        held, _ = look_up(self.home.tickets, ticket)
        return RunnerState("alive" if held else "ended", url=str(self.home.tickets / f"{ticket}.log"))
