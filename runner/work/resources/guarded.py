"""A box whose commands get the kernel's limits, and are judged by the job's guard when they end."""

import socket
from collections.abc import Callable
from dataclasses import replace

from runner.box.base import Box, Command, NotStarted
from runner.work.resources import machine
from runner.work.resources.guard import Guard
from runner.work.resources.rule import hard_bounds


class Guarded:
    def __init__(self, box: Box, guard: Guard) -> None:
        self.sandbox, self.egress, self.variables = box.sandbox, box.egress, box.variables
        self.home, self.workspace, self.inputs = box.home, box.workspace, box.inputs
        self._box, self._guard = box, guard

    def listen(self) -> tuple[socket.socket, str]:
        return self._box.listen()

    def run(self, command: Command) -> int:
        return self._guard.patiently(lambda: self._run(command), lambda error: isinstance(error, NotStarted))

    def _heard(self, pass_on: Callable[[bytes], None]) -> Callable[[bytes], None]:
        def hear(output: bytes) -> None:
            self._guard.overhear(output)
            pass_on(output)

        return hear

    def _run(self, command: Command) -> int:
        guard = self._guard
        bounds, since = hard_bounds(machine.memory(), machine.processes()), guard.mark()
        command = replace(command, on_stdout=self._heard(command.on_stdout), on_stderr=self._heard(command.on_stderr))
        code = self._box.run(
            replace(command, bounds=bounds, on_bound=guard.fail, is_urgent=lambda: bool(guard.overrun))
        )
        guard.look()
        is_in_doubt = code and command.is_repeatable and not (guard.overrun or command.should_end())
        if is_in_doubt and (starved := guard.starved(since, f"a command exited with code {code}")):
            raise starved
        return code
