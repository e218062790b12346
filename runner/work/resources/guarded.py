"""A box whose commands get the kernel's limits, and are judged by the job's guard when they end."""

import signal
import socket
from dataclasses import replace
from resource import RUSAGE_CHILDREN, getrusage

from runner.box.base import Box, Command, NotStarted
from runner.work.resources import machine
from runner.work.resources.guard import Guard
from runner.work.resources.rule import hard_bounds

_KILLED = 128 + signal.SIGKILL


class Guarded:
    def __init__(self, box: Box, guard: Guard) -> None:
        self.sandbox, self.egress, self.variables = box.sandbox, box.egress, box.variables
        self.home, self.workspace, self.inputs = box.home, box.workspace, box.inputs
        self._box, self._guard = box, guard

    def listen(self) -> tuple[socket.socket, str]:
        return self._box.listen()

    def run(self, command: Command) -> int:
        return self._guard.patiently(lambda: self._run(command), lambda error: isinstance(error, NotStarted))

    def _run(self, command: Command) -> int:
        guard, memory = self._guard, machine.memory()
        bounds, since = hard_bounds(memory, machine.processes()), guard.mark()
        code = self._box.run(
            replace(command, bounds=bounds, on_bound=guard.fail, is_urgent=lambda: bool(guard.overrun))
        )
        if code == _KILLED and memory and machine.memory_kills() != since.memory_kills and not command.should_end():
            # The kernel was faster than the watcher, and it too picks the largest.
            peak = getrusage(RUSAGE_CHILDREN).ru_maxrss * 1024
            guard.fail("memory", peak, min(peak, memory.bound(0)))
        guard.look()
        is_in_doubt = code and command.is_repeatable and not guard.overrun
        if is_in_doubt and (starved := guard.starved(since, f"a command exited with code {code}")):
            raise starved
        return code
