"""`Dispatcher.queue`."""

import builtins
from collections.abc import Callable
from dataclasses import dataclass
from typing import Unpack

from dispatcher.features.queue import heartbeat, tasks
from dispatcher.spawn.request import SpawnOptions, as_request, given_to
from dispatcher.spawn.submit import OnDurable
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.contract.amounts import time_to_wait


@dataclass(frozen=True)
class Queue:
    _service: Service

    def add(
        self,
        task: str | None = None,
        *,
        reversible: bool = False,
        every: str | None = None,
        thread: str | None = None,
        on_durable: OnDurable | None = None,
        **options: Unpack[SpawnOptions],
    ) -> tasks.Queued:
        """Queue a task. With `every`, such as "1h", and a `thread` to name it, it is a heartbeat."""
        request = as_request({"task": task, **given_to("queue add", options, "kind", "task_file")})
        return tasks.add(
            self._service, request, reversible=reversible, every=every, thread=thread, on_durable=on_durable
        )

    def list(self, *, everything: bool = False) -> builtins.list[tasks.Queued]:
        """Return the open tasks, then each heartbeat's latest round. `everything` adds what has ended."""
        return tasks.listing(self._service, everything=everything)

    def run(
        self,
        *,
        max_tasks: int = 10,
        timeout: float | str | None = None,
        on_progress: Callable[[builtins.list[Entry]], None] | None = None,
    ) -> builtins.list[Entry]:
        """Run the oldest tasks that the gate allows, one at a time, and return them."""
        return tasks.run(self._service, max_tasks=max_tasks, timeout=time_to_wait(timeout), on_progress=on_progress)

    def stop(self, thread: str) -> Entry:
        """End a heartbeat, and return its last round."""
        return heartbeat.stop(self._service, thread)
