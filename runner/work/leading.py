"""What a job's execution needs from the lead that it may be. `runner/lead/` provides it."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Protocol

from runner.box.base import Box
from runner.contract.job import Job
from runner.contract.lead import LeadConfig
from runner.contract.result import Usage
from runner.work.journal import Journal

if TYPE_CHECKING:
    from runner.gateway.meter import Meter


class Leading(Protocol):
    @property
    def config(self) -> LeadConfig: ...

    def with_tools(self, box: Box) -> Job:
        """Return the job as its agent is to see it."""

    def serving(
        self, box: Box, meter: Meter, journal: Journal, environ: Mapping[str, str]
    ) -> AbstractContextManager[None]:
        """Answer the `branchrun` command in the box. Afterwards none of the lead's children is running."""

    @property
    def children_usage(self) -> Usage: ...

    @property
    def team_patch(self) -> bytes | None:
        """The changes of a team's members so far, which count as the lead's own."""
