"""What the reconciler needs from a substrate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from dispatcher.state.substrates.tickets import Ticket
from runner.contract.record import Record
from runner.store.jobs import JobStore


@dataclass(frozen=True)
class RunnerState:
    """What is known of a job's runner.

    alive       it is queued or at work
    blocked     it waits for someone to approve the run on GitHub
    ended       it has stopped, and will write nothing more
    unsent      this home is sure that it never asked for it
    absent      GitHub does not show it, which proves little
    unknown     we could not ask, or did not understand the answer
    """

    state: Literal["alive", "blocked", "ended", "unsent", "absent", "unknown"] = "unknown"
    conclusion: str | None = None
    run_id: int | None = None
    url: str | None = None


class Substrate(Protocol):
    state_repo: str | None  # None for the home's embedded repo.
    store: JobStore
    lock: Path  # Held while reading the store's tips into the ledger, and from a decision to its commit.

    def start(self, ticket: Ticket, ids: Sequence[str]) -> None:
        """Ask for one runner for these jobs. Unreachable means that it may or may not come."""

    def observe(self, records: Sequence[Record]) -> Mapping[str, RunnerState]:
        """Return the runners of these jobs, all of which have a ticket or a claim."""

    def why_ended(self, runner: RunnerState) -> str:
        """Return what is known of why a runner ended before it claimed anything."""

    def stop(self, record: Record, runner: RunnerState, *, force: bool) -> None:
        """End a runner whose jobs are all cancelled."""

    def scratch(self, job_id: str) -> Path | None:
        """Return the folder in which the job runs, if this machine can read it."""
