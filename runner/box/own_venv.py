"""A venv in the box's home on top of the user's Python, for where pip could not or must not write to that one.

It sees all that is installed below it. What pip adds or upgrades lands in it, and goes ahead.
"""

import os
import re
import shlex
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from runner.box.toolchains import entries_of, private_in

_ACTIVATE = Path(__file__).with_name("activate.sh")
# A script for both sh and Python, since a `#!` line would need the home's path.
_SCRIPT = """#!/bin/sh
'''exec' "${{0%/*}}/python" "$0" "$@"
' '''
import runpy
runpy.run_path({path!a}, run_name="__main__")
"""
# As one of the `PREFIXES`, pip keeps it out of its isolated builds.
_BELOW = "import site; site.addsitedir({site!a}); site.PREFIXES.append({venv!a})\n"
_PIP = '#!/bin/sh\nexec {pip} --python "${{0%/*}}/python" "$@"\n'
_RUNS_PYTHON = rb"#!(/bin/sh\n'''exec' )?[^\n]*python"


@dataclass(frozen=True)
class OwnVenv:
    python: Path  # The user's, as the PATH has it.
    pip: str | None

    @classmethod
    def find(cls, path: str, *, sandboxed: bool) -> Self | None:
        """Return the one that this PATH needs.

        Outside a venv pip turns to ~/.local by itself, but only if the Python is read-only, as it is in a sandbox.
        """
        if not (python := shutil.which("python3", path=path)):
            return None
        venv = cls(Path(python), shutil.which("pip", path=path) or shutil.which("pip3", path=path))
        return venv if venv.is_on_venv or (not sandboxed and venv._is_externally_managed()) else None

    @property
    def is_on_venv(self) -> bool:
        return os.path.isfile(self.python.parent.parent / "pyvenv.cfg")

    def write(self, folder: Path) -> None:
        programs = folder / "bin"
        programs.mkdir(parents=True)
        if self.is_on_venv:
            self._extend(self.python.parent.parent, folder)
        else:
            config = f"home = {self.python.resolve().parent}\ninclude-system-site-packages = true\n"
            (folder / "pyvenv.cfg").write_bytes(os.fsencode(config))
        for name in ("python", "python3"):
            with suppress(FileExistsError):
                (programs / name).symlink_to(self.python)
        for name in ("pip", "pip3"):
            if self.pip and not os.path.lexists(programs / name):
                _write_program(programs / name, _PIP.format(pip=shlex.quote(self.pip)))
        shutil.copyfile(_ACTIVATE, programs / "activate")

    def _is_externally_managed(self) -> bool:
        return any(self.python.resolve().parent.parent.glob("lib/python3*/EXTERNALLY-MANAGED"))

    def _extend(self, venv: Path, folder: Path) -> None:
        shutil.copyfile(venv / "pyvenv.cfg", folder / "pyvenv.cfg")
        (folder / "lib64").symlink_to("lib")
        for site in venv.glob("lib/*/site-packages"):
            own = folder / site.relative_to(venv)
            own.mkdir(parents=True)
            (own / "below.pth").write_text(_BELOW.format(site=str(site), venv=str(venv)))
        private = set(private_in(str(venv)))
        for entry in entries_of(str(self.python.parent)):
            if entry.path in private or entry.name == "activate":
                continue
            if _is_python_script(entry.path):
                _write_program(folder / "bin" / entry.name, _SCRIPT.format(path=entry.path))
            else:
                (folder / "bin" / entry.name).symlink_to(entry.path)


def _is_python_script(path: str) -> bool:
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            return bool(re.match(_RUNS_PYTHON, file.read(1024)))
    return False


def _write_program(path: Path, text: str) -> None:
    path.write_bytes(os.fsencode(text))
    path.chmod(0o755)
