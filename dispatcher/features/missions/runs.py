"""What the home keeps of a mission's run: `missions/RUN/` with `mission.json` and `decisions.jsonl`."""

import os
from collections.abc import Iterable
from contextlib import AbstractContextManager
from datetime import datetime
from pathlib import Path

from pydantic import Field, ValidationError

from dispatcher.config.disk import locked, replace_file
from dispatcher.features.missions.files import Profile, read_mission, read_profile
from dispatcher.state.service import Service
from runner.contract.base import Model
from runner.contract.mission import DECISIONS, Decision, Terms
from runner.errors import BadInput, BranchrunError

STATE = "mission.json"


class Damaged(BranchrunError):
    """A run's `mission.json` cannot be read, so its limits are unknown and nothing may start."""


class State(Model):
    terms: Terms
    profile: Profile
    created: datetime
    stopped_children: tuple[str, ...] = Field((), description="Stopped for good, and not only paused.")
    stopped: bool = False


class Run:
    def __init__(self, service: Service, run_id: str) -> None:
        self.id = run_id
        self.folder = _folder(service) / run_id
        self._lock = service.home.locks / f"mission-{run_id}"

    def locked(self) -> AbstractContextManager[None]:
        """Held from a look at the limits until what was decided on them is durable."""
        return locked(self._lock)

    def read(self) -> State:
        try:
            return State.model_validate_json((self.folder / STATE).read_bytes())
        except ValidationError as error:
            raise Damaged(
                f"{self.folder / STATE} is damaged. Restore it from a backup, "
                f"or end the run's jobs with `branchrun cancel --group {self.id}`."
            ) from error

    def write(self, state: State) -> None:
        replace_file(self.folder / STATE, state.to_bytes(), sync=True)

    def decisions(self) -> tuple[list[Decision], list[int]]:
        """Oldest first, and the numbers of the lines that are damaged."""
        path = self.folder / DECISIONS
        found, damaged = parse_decisions(path.read_bytes() if path.exists() else b"")
        return sorted(found, key=lambda decision: decision.ts), damaged

    def record(self, decisions: Iterable[Decision]) -> None:
        """Append those that are not there yet. The caller holds the lock."""
        known = {decision.id for decision in self.decisions()[0]}
        if lines := {decision.id: decision.to_line() for decision in decisions if decision.id not in known}:
            with (self.folder / DECISIONS).open("a+b") as file:
                is_torn = file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n"
                file.write((b"\n" if is_torn else b"") + b"".join(lines.values()))
                file.flush()
                os.fsync(file.fileno())


def parse_decisions(data: bytes) -> tuple[list[Decision], list[int]]:
    found, damaged = [], []
    for number, line in enumerate(data.split(b"\n"), 1):
        try:
            found += [Decision.model_validate_json(line)] if line.strip() else []
        except ValidationError:
            damaged.append(number)
    return found, damaged


def _folder(service: Service) -> Path:
    return service.home.path / "missions"


def new_state(service: Service, mission: str | None) -> State:
    """`mission` is its text or its path."""
    service.refuse_inside_job()
    profile = read_profile(service.project)
    return State(terms=read_mission(service.project, mission, profile), profile=profile, created=service.clock())


def create_run(service: Service, state: State) -> Run:
    run = Run(service, state.terms.run)
    run.write(state)
    return run


def find_run(service: Service, wanted: str) -> Run:
    """By its id, or by a unique start of that."""
    ids, wanted = sorted(path.parent.name for path in _folder(service).glob(f"*/{STATE}")), wanted.strip().lower()
    matches = [wanted] if wanted in ids else [run_id for run_id in ids if wanted and run_id.startswith(wanted)]
    if len(matches) == 1:
        return Run(service, matches[0])
    known = f"Choose from: {', '.join((matches or ids)[:20])}" if ids else "`branchrun mission init` makes one"
    raise BadInput(f"`{wanted[:100]}` is not the id of one mission run. {known}.")
