"""`Dispatcher.missions`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from dispatcher.config.userfiles import read_text, validate
from dispatcher.features.missions import steer
from dispatcher.features.missions.events import Event, events
from dispatcher.features.missions.files import parse_brief
from dispatcher.features.missions.lead import start_lead
from dispatcher.features.missions.runs import find_run, init_run, look
from dispatcher.features.missions.status import Budget, Child
from dispatcher.features.missions.summary import Summary, summarise
from dispatcher.spawn.request import SpawnOptions, given_to
from dispatcher.spawn.submit import OnDurable
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.contract.amounts import time_to_wait
from runner.contract.mission import Decision, Ruling
from runner.contract.mission_run import Run

__all__ = ["Budget", "Child", "Missions", "Summary"]


@dataclass(frozen=True)
class Missions:
    """A mission is given as its text or its path. A run is named by itself, its id, or a unique start of that."""

    _service: Service

    def init(self, mission: str | Path | None = None) -> Run:
        """Check a mission, and start a run of it that the caller leads."""
        return init_run(self._service, str(mission) if mission else None)

    def run(
        self,
        mission: str | Path | None = None,
        *,
        kinds: Sequence[str] = (),
        lead: str | None = None,
        on_durable: OnDurable | None = None,
        **options: Unpack[SpawnOptions],
    ) -> Entry:
        """Start a run with a lead agent, and return the lead's job. Its `mission` is the run's id."""
        given, text = given_to("mission run", options, "kind"), str(mission) if mission else None
        names = [kinds] if isinstance(kinds, str) else [*kinds]
        if "kind" in given:
            names.append(given.pop("kind"))
        return start_lead(self._service, text, names, lead, given, on_durable)

    def spawn(
        self,
        run: str | Run,
        /,
        brief: str | Path,
        *,
        on_durable: OnDurable | None = None,
        **options: Unpack[SpawnOptions],
    ) -> Entry:
        """Start the run's next child with a brief's text or file. The job's `child` is its name."""
        given, run_id = given_to("mission spawn", options, "kind"), self._id(run)
        if isinstance(brief, Path):
            parsed = parse_brief(read_text(self._service.folder / brief), brief)
        else:
            parsed = parse_brief(brief, "The brief")
        return steer.spawn_child(self._service, run_id, parsed, given, on_durable)

    def decide(
        self,
        run: str | Run,
        /,
        *,
        mission_quote: str,
        rationale: str,
        target: str = "",
        decision: str = "directive",
        message: str = "",
        choices: Sequence[str] = (),
        recommendation: str = "",
        **options: Unpack[SpawnOptions],
    ) -> tuple[Decision, Child]:
        """Record a decision, and continue the child with its message. `choices` are an escalation's options."""
        grounds = {"mission_quote": mission_quote, "rationale": rationale, "recommendation": recommendation}
        fields = {"target": target, "decision": decision, "message": message, "options": choices, **grounds}
        ruling, given = validate(Ruling, fields, None), given_to("mission decide", options)
        return steer.decide(self._service, self._id(run), ruling, given)

    def status(self, run: str | Run, /) -> Summary:
        """Return the run's children, its budget and what waits for the owner."""
        return summarise(look(self._service, self._id(run)))

    def events(self, run: str | Run, /, *, follow: bool = False, timeout: float | str | None = None) -> Iterator[Event]:
        return events(self._service, self._id(run), follow=follow, timeout=time_to_wait(timeout))

    def stop(self, run: str | Run, /, child: str | None = None, *, soft: bool = False) -> Sequence[Child]:
        """Stop one child or the whole run, and return what was stopped."""
        return steer.stop(self._service, self._id(run), child, soft=soft)

    def _id(self, run: str | Run) -> str:
        return run.id if isinstance(run, Run) else find_run(self._service, run)
