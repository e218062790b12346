"""Running one of a kind's shell commands: `install`, `setup` or `verify`."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass

from runner.box.base import Box, Command
from runner.stop import Stop
from runner.work.journal import Journal, Tail

MAX_OUTPUT_BYTES = 16_000


@dataclass(frozen=True)
class Ran:
    exit_code: int
    output: str  # The end of both streams, redacted.
    seconds: float = 0
    timed_out: bool = False

    @property
    def ending(self) -> str:
        """How it failed, to follow its name in a sentence."""
        return f"exited with code {self.exit_code}{last_words(self.output)}"


def last_words(output: str, length: int = 300, lines: int = 3) -> str:
    """Return the end of what a command printed, in brackets, to end a sentence with."""
    words = " ".join(" ".join(output.splitlines()[-lines:]).split())
    if len(words) > length:
        words = f"… {words[-length:].split(' ', 1)[-1]}"
    return f" ({words})" if words else ""


def run_script(
    box: Box,
    script: str,
    journal: Journal,
    stop: Stop,
    env: Mapping[str, str | None] | None = None,
    limit: float = math.inf,
) -> Ran:
    """Run a script in the box.

    All it prints goes to `stderr.log`, which leaves `stdout.log` to the agent. A stop is raised.
    """
    stop.check()
    tail = Tail(MAX_OUTPUT_BYTES, journal.redactor)

    def keep(data: bytes) -> None:
        tail.write(data)
        journal.stderr.write(data)

    # One pipe for both streams: reads from two could land in the middle of a secret and hide it from the redactor.
    argv = ["bash", "-c", f"exec 2>&1; {script}"]
    started = time.monotonic()

    def should_end() -> bool:
        return bool(stop.failure) or time.monotonic() - started > limit

    code = box.run(Command(argv, keep, keep, should_end, env or {}, is_repeatable=True))
    stop.check()
    seconds = time.monotonic() - started
    return Ran(code, tail.text(), seconds, timed_out=seconds > limit)
