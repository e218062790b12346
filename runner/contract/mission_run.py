"""The branch `mission/RUN`: a run's terms, its stops and its decisions.

Each state repo that has jobs of the run has this branch. Nothing on it is ever taken back, so two copies can be merged.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Self

from pydantic import Field, ValidationError

from runner.contract.base import Model
from runner.contract.files import MISSION_BRANCHES
from runner.contract.mission import Decision, Profile, Terms
from runner.errors import Damaged

STATE = "mission.json"
DECISIONS = "decisions.jsonl"


class RunState(Model):
    """`mission.json`."""

    terms: Terms
    profile: Profile = Field(default_factory=Profile)
    created: datetime
    stopped_children: tuple[str, ...] = Field((), description="Stopped for good, and not only paused.")
    stopped: bool = False
    state_repo: str | None = Field(None, description="The repo on GitHub that has the run, if one does.")


@dataclass(frozen=True)
class Run:
    state: RunState
    lines: bytes = b""  # Those of `decisions.jsonl`, damaged ones included.

    @classmethod
    def parse(cls, run_id: str, files: Mapping[str, bytes], where: str) -> Self:
        try:
            state = RunState.model_validate_json(files.get(STATE, b""))
        except ValidationError:
            state = None
        if not state or state.terms.run != run_id:
            raise Damaged(
                f"{STATE} in {where} is damaged. Put back an earlier version of it, "
                f"or end the run's jobs with `branchrun cancel --group {run_id}`."
            )
        return cls(state, files.get(DECISIONS, b""))

    def to_files(self) -> dict[str, bytes]:
        return {STATE: self.state.to_bytes(), DECISIONS: self.lines}

    @property
    def terms(self) -> Terms:
        return self.state.terms

    @property
    def id(self) -> str:
        return self.terms.run

    @property
    def branch(self) -> str:
        return MISSION_BRANCHES + self.id

    @cached_property
    def decisions(self) -> list[Decision]:
        """The readable ones, oldest first."""
        return sorted(filter(None, parse_decisions(self.lines).values()), key=lambda decision: decision.ts)

    @property
    def damaged_lines(self) -> list[int]:
        return [number for number, decision in parse_decisions(self.lines).items() if not decision]

    def has_stopped(self, child: str | None) -> bool:
        """Return whether the run, or this child of it, has been stopped for good."""
        return self.state.stopped or child in self.state.stopped_children

    def changed(self, **fields: object) -> Self:
        return replace(self, state=self.state.model_copy(update=fields))

    def with_decisions(self, decisions: Iterable[Decision]) -> Self:
        """Return the run with those of these decisions appended that it lacks."""
        known = {decision.id for decision in self.decisions}
        new = {decision.id: decision.to_line() for decision in decisions if decision.id not in known}
        if not new:
            return self
        whole_lines = [line + b"\n" for line in self.lines.splitlines()]
        return replace(self, lines=b"".join([*whole_lines, *new.values()]))

    def merged(self, other: "Run") -> Self:
        """Return this copy with every stop and decision of the other."""
        ours, theirs = self.state, other.state
        return self.with_decisions(other.decisions).changed(
            stopped=ours.stopped or theirs.stopped,
            stopped_children=tuple(sorted({*ours.stopped_children, *theirs.stopped_children})),
            state_repo=ours.state_repo or theirs.state_repo,
        )


def parse_decisions(data: bytes) -> dict[int, Decision | None]:
    """Return each line's decision by the line's number, and None for a line that is damaged."""
    found: dict[int, Decision | None] = {}
    for number, line in enumerate(data.split(b"\n"), 1):
        try:
            if line.strip():
                found[number] = Decision.model_validate_json(line)
        except ValidationError:
            found[number] = None
    return found
