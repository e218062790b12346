"""Which requests fail, and how."""

import random
import re
import threading
from dataclasses import dataclass
from http import HTTPStatus
from typing import TypeVar

from tests.rig.github.messages import Refusal, Reply, Request


@dataclass
class Fault:
    method: str = "*"
    path_regex: str = ""
    status: int = 500
    times: int | None = 1  # None: until healed.
    after: bool = False  # Do the work first.
    drop: bool = False  # Close the connection with no reply.
    headers: dict[str, str] | None = None
    message: str | None = None

    def matches(self, request: Request) -> bool:
        return (
            self.times != 0
            and self.method.upper() in ("*", request.method)
            and bool(re.search(self.path_regex, request.path))
        )

    def reply_to(self, request: Request) -> Reply | None:
        if self.drop:
            return None
        return Refusal(self.status, self.message or HTTPStatus(self.status).phrase, self.headers).reply_to(request)


@dataclass
class PushRefusal:
    reason: str
    remark: str
    times: int | None  # None: until healed.
    when: str | None

    def matches(self, refs: list[str]) -> bool:
        return self.times != 0 and any(re.search(self.when or "", ref) for ref in refs)


Planned = TypeVar("Planned", Fault, PushRefusal)


class Faults:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.heal()

    def add(self, fault: Fault) -> None:
        self._planned.append(fault)

    def add_push_refusal(self, refusal: PushRefusal) -> None:
        self._push_refusals.append(refusal)

    def chaos(self, rate: float, seed: int) -> None:
        self._rate, self._dice = rate, random.Random(seed)

    def heal(self) -> None:
        self._planned: list[Fault] = []
        self._push_refusals: list[PushRefusal] = []
        self.chaos(0, seed=0)

    def take(self, request: Request) -> Fault | None:
        if request.is_probe:  # A fault meant for a push must hit the push itself.
            return None
        with self._lock:
            if fault := _use_first(self._planned, request):
                return fault
            dice = self._dice
            if dice.random() < self._rate:
                return Fault(status=dice.choice((500, 502, 503)), after=dice.random() < 0.5, drop=dice.random() < 0.25)
        return None

    def take_push_refusal(self, refs: list[str]) -> PushRefusal | None:
        with self._lock:
            return _use_first(self._push_refusals, refs)


def _use_first(planned: list[Planned], subject: Request | list[str]) -> Planned | None:
    found = next((fault for fault in planned if fault.matches(subject)), None)
    if found and found.times is not None:
        found.times -= 1
    return found
