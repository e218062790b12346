"""Keeping an agent CLI on the machine's own Node.js, whatever a set-up has put ahead of that on the PATH."""

import re
import shlex
import shutil
from contextlib import suppress
from dataclasses import replace

from runner.agents.choice import Choice


def apart_from_path(choice: Choice, path: str) -> Choice:
    """Return the choice with the binary and the interpreter that this PATH gives."""
    if "/" in choice.binary and not choice.binary.startswith("/"):  # A program of the repo's.
        return choice
    binary = shutil.which(choice.binary, path=path) or choice.binary
    interpreter: tuple[str, ...] = ()
    with suppress(OSError, ValueError), open(binary, "rb") as file:
        if line := re.match(rb"#!\s*/usr/bin/env +(?:-S +)?(\w+(?: [^\n]*)?)\n", file.read(256)):
            name, *options = shlex.split(line[1].decode())
            interpreter = (shutil.which(name, path=path) or name, *options)
    return replace(choice, binary=binary, interpreter=interpreter)
