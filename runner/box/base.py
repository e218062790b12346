"""What the rest of the runner needs from a box, with or without a sandbox."""

import socket
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from runner.box.egress import Egress
from runner.stop import JobFailure

# `files` are inodes, and `scratch` is a sandbox's /tmp or /dev/shm.
Resource = Literal["disk", "files", "memory", "scratch", "processes"]


class NotStarted(JobFailure):
    """Nothing of a command has run."""


@dataclass(frozen=True)
class Bounds:
    """What a sandbox has the kernel enforce, where it can."""

    scratch: int | None = None  # Bytes in each of its file systems in memory.
    processes: int | None = None


@dataclass(frozen=True)
class Fence:
    """What a sandbox takes from one command. Its home is read-only too, or it could leave traps for the next."""

    read_only: bool  # The workspace and the output folder.
    offline: bool  # It reaches only the runner's own servers, such as the gateway.
    own_folder: str  # The one in the home that it may write to.


@dataclass(frozen=True)
class Place:
    """One folder under its two names."""

    outside: Path
    inside: Path


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    on_stdout: Callable[[bytes], None]
    on_stderr: Callable[[bytes], None]
    # Asked several times a second. True ends the whole process tree: SIGTERM, a short grace, then SIGKILL.
    should_end: Callable[[], bool]
    # Added to the box's own variables. Nothing of the runner's environment is inherited. None unsets one.
    env: Mapping[str, str | None] = field(default_factory=dict)
    stdin: bytes = b""
    is_urgent: Callable[[], bool] = lambda: False  # True ends the tree with no grace.
    is_repeatable: bool = False  # Whether the step that it is part of can be done again.
    bounds: Bounds = Bounds()
    fence: Fence | None = None
    # Told of a bound that a command which failed had reached: the resource, what it took, and the bound.
    on_bound: Callable[[Resource, int, int], None] = lambda resource, taken, bound: None

    def variables(self, usual: Mapping[str, str]) -> dict[str, str]:
        return {name: value for name, value in {**usual, **self.env}.items() if value is not None}


class Box(Protocol):
    sandbox: Literal["bubblewrap", "none"]
    home: Place  # Scratch and writable. Anything in it may be a trap once a command has run.
    workspace: Place
    inputs: Place  # Read-only inside, so the runner can safely write here at any time.
    variables: Mapping[str, str]  # What every command gets.
    egress: Egress

    def listen(self) -> tuple[socket.socket, str]:
        """Return a listening socket for a server of the runner's, and the `http://` URL that reaches it from inside."""

    def run(self, command: Command) -> int:
        """Run in the job's start folder and return the exit code. No process of the command's outlives the call."""
