"""How the lower layers call features without importing them. `dispatcher/wiring.py` fills this in."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from dispatcher.state.ledger.entry import Entry

if TYPE_CHECKING:
    from dispatcher.state.service import Service
    from runner.admit.description import MissionRules, Purse
    from runner.contract.job import Job
    from runner.contract.kind import Kind
    from runner.contract.mission import Decision


class News(NamedTuple):
    """A job that a command has just looked at."""

    before: Entry | None  # Its ledger line until then.
    entry: Entry
    is_polled: bool = False  # Its state repo has just been reconciled, so the ledger is current for it.

    @property
    def has_changed(self) -> bool:
        return self.before != self.entry


class Reaction(NamedTuple):
    concerns: Callable[[News], object]  # Cheap, so that most commands import no feature.
    act: Callable[[Service, Sequence[News]], None]


class OpenMission(Protocol):
    """A mission's run that is about to take jobs."""

    @property
    def rules(self) -> MissionRules: ...

    @property
    def purse(self) -> Purse: ...

    @property
    def tips(self) -> Mapping[str | None, str]:
        """The commits of its branch that all this was read from, by state repo."""

    def with_job(self, job: Job, decision: Decision | None) -> OpenMission: ...


class Hooks(NamedTuple):
    reactions: Sequence[Reaction]
    # Takes the state repos that have just been polled, and starts what people have asked for on GitHub.
    listen: Callable[[Service, Sequence[str | None]], None]
    # Takes a substrate, a project and a task, and returns notes for the prompt.
    recall: Callable[[Service, Kind, str, str, str], str]
    # Takes a group, and whether to stay off the network. None if the group is no run.
    open_mission: Callable[[Service, str, bool], OpenMission | None]
