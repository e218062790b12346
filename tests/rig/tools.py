"""The pinned programs that tests run. `python3 tests/run.py` fetches them."""

import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NoReturn

import pytest

from tests.rig.fetch import TOOLCHAIN_PINS
from tests.rig.layout import (
    AGENTS,
    CONDA,
    LLAMA,
    PINS,
    PROJECT_VENV,
    REAL_MODEL,
    TOOLCHAINS,
    TOOLS,
    WHEELS,
    WHY_NO_REAL_MODEL,
)
from tests.rig.namespace import is_offline
from tests.rig.real_model import HAS_LLAMA_BUILD

__all__ = ["WHEELS", "clean_path", "real_model", "require", "tool"]

SYSTEM_FOLDERS = (Path("/usr/bin"), Path("/bin"))
CONDA_TOOLS = ("act", "actionlint", "bwrap", "git-lfs", "node", "npm")
# These call out by themselves, whatever they are told.
OFFLINE_ONLY = ("act", *PINS)


def tool(name: str) -> Path:
    """The pinned copy of a program. When it cannot be used the test is skipped, or under CI=true failed."""
    if name == "python3":
        # The interpreter behind the test venv: the wheel folder was filled for it, and it can make venvs.
        return Path(sys.executable).resolve()
    if name == "uv":
        return require(PROJECT_VENV / "bin/uv")
    if name not in (*CONDA_TOOLS, *PINS):
        raise ValueError(f"{name} is not a pinned tool")
    if sys.platform != "linux" and name in ("bwrap", *OFFLINE_ONLY):
        pytest.skip(f"testing with {name} needs Linux namespaces")
    if name in OFFLINE_ONLY and not is_offline():
        _unavailable(f"{name} is only run in a loopback-only network namespace")
    return require(AGENTS / name / "node_modules/.bin" / name if name in PINS else CONDA / "bin" / name)


def real_model() -> tuple[Path, Path]:
    """Return llama-server and its model. If the model hub did not give it, the test is skipped even under CI=true."""
    if not HAS_LLAMA_BUILD:
        pytest.skip("the pinned llama.cpp is built for Linux on x86-64")
    if WHY_NO_REAL_MODEL.exists():
        pytest.skip(WHY_NO_REAL_MODEL.read_text())
    return require(LLAMA / "bin/llama-server"), require(REAL_MODEL)


def require(path: Path) -> Path:
    """A file or folder that must have been fetched."""
    if not path.exists():
        _unavailable(f"{path} is missing")
    return path


def clean_path(*names: str) -> str:
    """A PATH of the named pinned tools, then the system folders without any agent CLI installed there.

    Off Linux `bwrap` is left out, as it is for a user there.
    """
    folders = [_folder_of(name) for name in names if name != "bwrap" or sys.platform == "linux"]
    return os.pathsep.join(map(str, [*folders, *map(_without_agents, SYSTEM_FOLDERS)]))


def _folder_of(name: str) -> Path:
    if name in TOOLCHAIN_PINS:
        return require(TOOLCHAINS / name / "bin")
    return _link_folder(name, {name: tool(name)})


def _unavailable(problem: str) -> NoReturn:
    stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    stop(f"{problem}: run the tests with `python3 tests/run.py`")


@cache
def _without_agents(folder: Path) -> Path:
    if not any((folder / name).exists() for name in PINS):
        return folder
    others = {program.name: program for program in folder.iterdir() if program.name not in PINS}
    return _link_folder("system" + "-".join(folder.parts[1:]), others)


def _link_folder(name: str, programs: dict[str, Path]) -> Path:
    folder = TOOLS / "path" / name
    folder.mkdir(parents=True, exist_ok=True)
    for program, target in programs.items():
        link = folder / program
        if link.is_symlink() and link.readlink() != target:  # The checkout or the interpreter has moved.
            link.unlink(missing_ok=True)
        with suppress(FileExistsError):
            link.symlink_to(target)
    return folder
