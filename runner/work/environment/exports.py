"""Carrying what a set-up exports or activates over to later commands."""

import os
import re
import shlex
from collections.abc import Mapping

from runner.box.base import Box
from runner.contract.environment import BOX_VARIABLE
from runner.work.environment.notes import take_note

# None unsets a variable. In PATH, a null character stands for the box's own, which differs between agents.
Exports = Mapping[str, str | None]

_NOTE = ".branchrun-exports"
_OF_THE_SHELL = re.compile(r"_|_branchrun\w*|BASH_FUNC__branchrun.*|OLDPWD|SHLVL|SHELLOPTS|BASHOPTS|")


def recording(script: str, box: Box) -> str:
    """Return the script, made to stop at a failure and to note its variables. It may exit early, or else set a trap."""
    note = f"_branchrun_note() {{ /usr/bin/env -0 >|{shlex.quote(str(box.home.inside / _NOTE))}; }} 2>/dev/null"
    ending = "{ _branchrun_code=$?; set +x; } 2>/dev/null; _branchrun_note; exit $_branchrun_code"
    return f"{note}; trap _branchrun_note EXIT; set -e; eval {shlex.quote(script)}; {ending}"


def recorded(box: Box) -> Exports:
    """Return what the script has changed."""
    lines = os.fsdecode(take_note(box, _NOTE)).split("\0")[:-1]
    found = {name: value for name, _, value in (line.partition("=") for line in lines)}
    exports = {
        name: found.get(name)
        for name in sorted(found.keys() | box.variables.keys() if found else ())
        if found.get(name) != box.variables.get(name)
        and not (BOX_VARIABLE.fullmatch(name) or _OF_THE_SHELL.fullmatch(name))
    }
    if "PATH" in exports:
        exports["PATH"] = (exports["PATH"] or "\0").replace(box.variables["PATH"], "\0")
    return exports


def as_variables(exports: Exports, box: Box) -> Exports:
    if not (path := exports.get("PATH")):
        return exports
    usual = box.variables["PATH"]
    # The box's `branchrun` stays ahead of one in the project's venv.
    folders = [usual.partition(":")[0], *path.replace("\0", usual).split(":")]
    return {**exports, "PATH": ":".join(dict.fromkeys(folders))}
