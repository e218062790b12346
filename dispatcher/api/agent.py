"""The `Dispatcher` behind the MCP server."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from typing import TYPE_CHECKING, Unpack

from dispatcher.api import Dispatcher
from dispatcher.config.leave import Leave, ask_for
from dispatcher.config.userfiles import problems_in
from dispatcher.state.ledger.entry import Entry

if TYPE_CHECKING:
    from dispatcher.spawn.request import SpawnOptions
    from dispatcher.spawn.submit import OnDurable

__all__ = ["AgentDispatcher", "Leave", "ask_for", "problems_in"]


class AgentDispatcher(Dispatcher):
    """Its caller is a model, which may do what `leave` says beyond its own project."""

    def __init__(self, leave: Leave, tell: Callable[[str], None] | None = None) -> None:
        super().__init__(for_agent=True, tell=tell)
        self.leave = self.service.leave = leave

    def resume(
        self, job: str | Entry, *, on_durable: OnDurable | None = None, **options: Unpack[SpawnOptions]
    ) -> builtins.list[Entry]:
        from dispatcher.api.for_agent import require_resumable

        require_resumable(self.service, self._with_relatives(job))
        return super().resume(job, on_durable=on_durable, **options)
