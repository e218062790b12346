"""How the lower layers call features without importing them. `dispatcher/wiring.py` fills this in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from dispatcher.state.ledger.entry import Entry

if TYPE_CHECKING:
    from dispatcher.state.service import Service
    from runner.contract.kind import Kind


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


class Hooks(NamedTuple):
    reactions: Sequence[Reaction]
    recall: Callable[[Service, Kind, str, str], str]  # Takes a substrate and a task, and returns notes for the prompt.
