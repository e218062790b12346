"""A box as the agent and the check get it: with what the set-up has exported, and with the job's services."""

import json
import os
import shutil
import socket
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from runner.box.base import Box, Command
from runner.contract.base import Model
from runner.contract.job import Job
from runner.work.environment.exports import Exports
from runner.work.environment.notes import take_note
from runner.work.journal import Journal, Tail
from runner.work.script import MAX_OUTPUT_BYTES, last_words

LISTEN_SECONDS = 120
_REPORT = ".branchrun-services"


class _Report(Model):
    """What `supervisor.py` says. The agent could have written it, to fail its own job or shorten its own patch."""

    service: int | None = None
    how: str = ""
    log: str = ""
    made: tuple[str, ...] = ()
    used: tuple[str, ...] = ()


class Prepared:
    """Each command gets new services, without the files that the last ones made."""

    def __init__(
        self, box: Box, job: Job, exports: Exports, journal: Journal, on_death: Callable[[str], None] | None
    ) -> None:
        self.sandbox, self.egress = box.sandbox, box.egress
        exported = {**box.variables, **exports}
        self.variables: Mapping[str, str] = {name: value for name, value in exported.items() if value is not None}
        self.home, self.workspace, self.inputs = box.home, box.workspace, box.inputs
        self.services_files: list[str] = []  # What the last ones have written in the workspace.
        self._box, self._job, self._exports, self._journal, self._on_death = box, job, exports, journal, on_death
        self._last: _Report | None = None

    def listen(self) -> tuple[socket.socket, str]:
        return self._box.listen()

    def run(self, command: Command) -> int:
        command = replace(command, env={**self._exports, **command.env})
        if not (services := self._job.kind.services):
            return self._box.run(command)
        was_ended = False

        def should_end() -> bool:
            nonlocal was_ended
            was_ended = was_ended or command.should_end()
            return was_ended

        code = self._box.run(replace(command, argv=[*self._supervisor(services), *command.argv], should_end=should_end))
        try:
            self._last = report = _Report.model_validate_json(take_note(self._box, _REPORT))
        except ValidationError:
            self._last = report = _Report()
        self.services_files = [path.partition("/")[2] for path in report.used]
        if report.service is not None and not was_ended:
            self._tell_of_death(services[report.service % len(services)], report)
        return code

    def _supervisor(self, services: Sequence[str]) -> list[str]:
        orders = {
            "services": services,
            "limit": LISTEN_SECONDS,
            "workspace": str(self.workspace.inside),
            "home": str(self.home.inside),
            "report": str(self.home.inside / _REPORT),
            "is_first": self._last is None,
            "made_before": self._last.made if self._last else (),
        }
        shutil.copyfile(Path(__file__).with_name("supervisor.py"), self.inputs.outside / "supervisor.py")
        (self.inputs.outside / "orders.json").write_text(json.dumps(orders))
        files = (str(self.inputs.inside / name) for name in ("supervisor.py", "orders.json"))
        return [os.path.realpath(sys.executable), "-I", "-S", *files]

    def _tell_of_death(self, service: str, report: _Report) -> None:
        log = Tail(MAX_OUTPUT_BYTES, self._journal.redactor)
        log.write(report.log.encode("latin-1", "replace"))
        self._journal.stderr.write(f"[branchrun: the log of the service `{service}`]\n{log.text()}\n".encode())
        advice = f"Its log is in `branchrun logs {self._job.id} --stderr`."
        if "did not listen" in report.how:
            advice += " A worker that never listens can share a service with one that does: 'worker & server'."
        if self._on_death:
            self._on_death(f"The service `{service}` {report.how[:100]}{last_words(log.text())}. {advice}")
