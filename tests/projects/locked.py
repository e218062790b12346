"""The older wheels that a project's own lock file asks for. Only the standard library, as for the rest of the fetch."""

import shutil
from pathlib import Path

from tests.rig import fetch
from tests.rig.layout import TOOLS

LOCKED_WHEELS = TOOLS / "projects/locked-wheels"
_PINS = Path(__file__).with_name("locked-wheels.txt")


def fetch_locked_wheels() -> None:
    def download() -> None:
        shutil.rmtree(LOCKED_WHEELS, ignore_errors=True)
        fetch._run(*fetch.PIP, "download", "--only-binary=:all:", "--no-deps", "--dest", LOCKED_WHEELS, "-r", _PINS)

    fetch._ensure("project-locked-wheels", [_PINS.read_text()], download)
