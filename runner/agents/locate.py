"""Where a job's program is on this machine, or would be installed."""

import hashlib
import os
import platform
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from runner.agents.choice import Choice
from runner.box.mounts import path_folders
from runner.contract.kind import Kind
from runner.contract.pins import PINS

INSTALLED = ".installed"  # Marks a prefix whose install has ended.


def on_machine(binary: str, environ: Mapping[str, str]) -> str | None:
    """Return how to call the program: as it is written, or else by its name. One in the workspace counts as there."""
    if "/" in binary and not os.path.isabs(binary):
        return binary
    path = os.pathsep.join(path_folders(environ))
    return next((name for name in (binary, os.path.basename(binary)) if shutil.which(name, path=path)), None)


def own_install(kind: Kind, choice: Choice) -> str | None:
    """Return the kind's `install` command, unless that is for another program than the chosen one."""
    is_for_another = kind.invocation == "openclaw-agent" and kind.binary not in (None, choice.binary)
    return kind.install if choice.agent == kind.adapter and not is_for_another else None


def prefix_for(name: str, own: str | None, tools: Path) -> Path:
    version = hashlib.sha256(f"{own or PINS[name]} {sys.platform} {platform.machine()}".encode()).hexdigest()[:12]
    return tools.resolve() / f"{name}-{version}"


def lack_of_program(kind: Kind, choice: Choice, environ: Mapping[str, str], tools: Path | None) -> str | None:
    """Return why the program is neither there nor can be installed. `tools` holds earlier installs, if it is known."""
    name = os.path.basename(choice.binary)
    if on_machine(choice.binary, environ) or own_install(kind, choice):
        return None
    if kind.invocation == "openclaw-agent":
        return (
            f"Kind {kind.kind} has `invocation: openclaw-agent`, which runs your own openclaw, and that is not on the "
            "PATH. Install it (`npm install -g openclaw`) and start its gateway (`openclaw onboard`). "
            "Or remove that line, or add --binary-override claude, to run an agent that branchrun installs."
        )
    if name not in PINS:
        return f"{choice.binary} is not on the PATH. Install it, or give kind {kind.kind} an `install` command."
    if not tools or on_machine("npm", environ) or (prefix_for(name, None, tools) / INSTALLED).exists():
        return None
    return f"{name} is not on the PATH, nor is npm to install it. Install one of them."
