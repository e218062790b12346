"""Where a runner runs: all that differs between the substrates, from the runner's side."""

import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.contract.base import now
from runner.contract.events import Claim
from runner.store.jobs import JobStore


@dataclass(frozen=True)
class Site:
    store: JobStore
    jobs: Path  # Holds a scratch folder for each job.
    tools: Path  # Installed binaries.
    environ: Mapping[str, str]
    identity: Mapping[str, Any]  # The fields of a claim that say who took the job.
    say: Callable[[str, str], None]  # Takes a job's id and a line of progress.
    look_every: float  # Seconds between two looks for cancel requests.
    checkpoint_after: float | None = None  # Seconds until logs are first committed. None: the spool can be read.
    deadline: float | None = None  # On the monotonic clock: when this runner will be killed.
    further: str | None = None  # The module that finds it further jobs of a group.
    exposure: Callable[[], str | None] = lambda: None  # Returns why no code may be pushed to the store just now.

    def claim(self) -> Claim:
        return Claim(nonce=secrets.token_hex(16), started_at=now(), **self.identity)

    def made(self, claim: Claim | None) -> bool:
        return claim is not None and all(getattr(claim, name) == value for name, value in self.identity.items())
