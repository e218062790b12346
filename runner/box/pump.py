"""Feeding a command, reading it and ending it. The same for both boxes."""

import os
import selectors
import time
from collections.abc import Callable
from subprocess import Popen, TimeoutExpired

from runner.box.base import Command

GRACE_SECONDS = 1.5
_TICK = 0.05
_CHUNK = 1 << 16
_MAX_PIPE_CHUNKS = 16


def pump(process: Popen[bytes], command: Command, terminate: Callable[[], None], kill: Callable[[], None]) -> int:
    """Pass on a process's output until it ends, and return the exit code as a shell would give it.

    `kill` is always called, and must leave no process behind.
    """
    assert process.stdin and process.stdout and process.stderr
    stdin = process.stdin
    readers = {process.stdout.fileno(): command.on_stdout, process.stderr.fileno(): command.on_stderr}
    unsent = memoryview(command.stdin)
    deadline = float("inf")
    with process, selectors.DefaultSelector() as selector:
        try:
            for descriptor in (stdin.fileno(), *readers):
                os.set_blocking(descriptor, False)
                selector.register(descriptor, selectors.EVENT_READ if descriptor in readers else selectors.EVENT_WRITE)
            while process.poll() is None and time.monotonic() < deadline and not command.is_urgent():
                if deadline == float("inf") and command.should_end():
                    terminate()
                    deadline = time.monotonic() + GRACE_SECONDS
                if not selector.get_map():
                    _wait_a_tick(process)
                    continue
                for key, _ in selector.select(_TICK):
                    if key.fd not in readers:
                        unsent = _send(key.fd, unsent)
                        if not unsent:
                            selector.unregister(key.fd)
                            stdin.close()
                    elif data := os.read(key.fd, _CHUNK):
                        readers[key.fd](data)
                    else:
                        selector.unregister(key.fd)
        finally:
            kill()
        for descriptor, reader in readers.items():
            _drain(descriptor, reader)
    return process.returncode if process.returncode >= 0 else 128 - process.returncode


def _wait_a_tick(process: Popen[bytes]) -> None:
    try:
        process.wait(_TICK)
    except TimeoutExpired:
        return


def _send(descriptor: int, unsent: memoryview) -> memoryview:
    try:
        return unsent[os.write(descriptor, unsent[:_CHUNK]) :]
    except BlockingIOError:
        return unsent
    except BrokenPipeError:
        return unsent[:0]


def _drain(descriptor: int, reader: Callable[[bytes], None]) -> None:
    """Read no more than a pipe can hold, in case a process that escaped a bare box is still writing."""
    for _ in range(_MAX_PIPE_CHUNKS):
        try:
            data = os.read(descriptor, _CHUNK)
        except BlockingIOError:
            return
        if not data:
            return
        reader(data)
