"""A box whose commands all run behind a fence."""

import socket
from collections.abc import Collection, Mapping
from dataclasses import replace

from runner.box.base import Box, Command, Fence, NotStarted


class Fenced:
    def __init__(self, box: Box, fence: Fence, withheld: Collection[str]) -> None:
        """`withheld` names the variables that no command gets."""
        self.sandbox, self.egress = box.sandbox, box.egress
        self.variables: Mapping[str, str] = {name: text for name, text in box.variables.items() if name not in withheld}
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
        env = {**dict.fromkeys(self._withheld), "XDG_CACHE_HOME": "/tmp/cache", **command.env}
        return self._box.run(replace(command, env=env, fence=self._fence))
