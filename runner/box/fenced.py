"""A box whose commands all run behind a fence."""

import socket
from collections.abc import Collection
from dataclasses import replace

from runner.box.base import Box, Command, Fence, NotStarted


class Fenced:
    def __init__(self, box: Box, fence: Fence, withheld: Collection[str]) -> None:
        """`withheld` names the variables that no command gets."""
        self.sandbox, self.egress, self.variables = box.sandbox, box.egress, box.variables
        self.home, self.workspace, self.inputs = box.home, box.workspace, box.inputs
        self._box, self._fence, self._withheld = box, fence, withheld

    def listen(self) -> tuple[socket.socket, str]:
        return self._box.listen()

    def run(self, command: Command) -> int:
        if self.sandbox == "none":
            raise NotStarted(
                "sandbox",
                "Only a sandbox can keep this agent to its kind's tools, and there is none. Run `branchrun doctor`.",
            )
        env = {**dict.fromkeys(self._withheld), **command.env}
        return self._box.run(replace(command, env=env, fence=self._fence))
