"""Waiting on behalf of an event loop: one thread serves all of a Dispatcher's waits, for as long as there are any."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from dispatcher.jobs.find import chosen
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.errors import CredentialsError

if TYPE_CHECKING:
    from dispatcher.jobs.follow import Wait

T = TypeVar("T")
Outcome = Future[list[Entry]]


@dataclass(frozen=True)
class _Order:
    ids: Sequence[str]
    group: str | None
    deadline: float
    outcome: Outcome


class Waiter:
    def __init__(self, service: Service) -> None:
        self._callers = service
        self._lock = threading.Lock()
        self._orders: list[_Order] = []
        self._is_running = False
        self._waits: dict[Wait, Outcome] = {}  # Only the thread touches these.

    def add(self, ids: Sequence[str], group: str | None, timeout: float | None) -> Outcome:
        """Return the future of a wait. Cancel it to drop the wait."""
        order = _Order(ids, group, time.monotonic() + (math.inf if timeout is None else timeout), Future())
        with self._lock:
            if not self._is_running:
                # It must not hold up the exit. A poll may be cut off anywhere, as by a kill.
                threading.Thread(target=self._run, name="branchrun-waiter", daemon=True).start()
                self._is_running = True
            self._orders.append(order)
        return order.outcome

    def _run(self) -> None:
        service = None
        while self._has_work():
            try:
                service = service or self._own_service()
                self._serve(service)
            except Exception as error:
                self._fail(error)

    def _own_service(self) -> Service:
        """Make one like the caller's, which the caller goes on using meanwhile."""
        service = self._callers.anew()
        service.settings, service.leave = self._callers.settings, self._callers.leave
        return service

    def _has_work(self) -> bool:
        with self._lock:
            self._is_running = bool(self._orders or self._open())
            return self._is_running

    def _open(self) -> list[Wait]:
        self._waits = {wait: outcome for wait, outcome in self._waits.items() if not outcome.done()}
        return list(self._waits)

    def _serve(self, service: Service) -> None:
        """Run the waiting loop until no wait is left, or a new one needs a look at once."""
        from dispatcher.jobs.follow import keep_current

        self._take_orders(service)
        for _ in keep_current(service, self._open):
            for wait, outcome in self._waits.items():
                if _on_behalf_of(outcome, wait.is_over, service):
                    with suppress(InvalidStateError):
                        outcome.set_result(wait.latest)
            new = self._take_orders(service)
            if not (self._open() and all(wait.can_skip_a_look(service) for wait in new)):
                return

    def _take_orders(self, service: Service) -> list[Wait]:
        from dispatcher.jobs.follow import Wait

        new = {}
        for order in self._pop_orders():
            if entries := _on_behalf_of(order.outcome, chosen, service, order.ids, order.group):
                new[Wait(entries, order.deadline)] = order.outcome
        self._waits |= new
        return list(new)

    def _pop_orders(self) -> list[_Order]:
        with self._lock:
            orders, self._orders = self._orders, []
        return orders

    def _fail(self, error: Exception) -> None:
        """Hand an error of the shared loop to the waits that it concerns."""
        waits = self._open()
        if isinstance(error, CredentialsError):
            waits = [wait for wait in waits if any(e.state_repo and not e.is_final for e in wait.latest)] or waits
        for outcome in [self._waits[wait] for wait in waits] or [order.outcome for order in self._pop_orders()]:
            with suppress(InvalidStateError):
                outcome.set_exception(error)


def _on_behalf_of(outcome: Outcome, act: Callable[..., T], *args: object) -> T | None:
    """Do something for one wait, unless it has been cancelled. An error ends only that wait."""
    try:
        return None if outcome.done() else act(*args)
    except Exception as error:
        with suppress(InvalidStateError):
            outcome.set_exception(error)
        return None
