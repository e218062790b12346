"""The real job by which `doctor` learns whether jobs work, and the Pythons on which they must."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dispatcher.features.upkeep.trial import run_trial
from dispatcher.state.service import Service
from dispatcher.wiring import HOOKS
from runner.box import bubblewrap
from tests.rig.layout import ROOT, TOOLCHAINS
from tests.rig.tools import require


def trial(user):
    with user.api():
        return run_trial(Service(HOOKS))


def test_a_trial_leaves_nothing_behind(user):
    assert trial(user) is None
    assert list(user.home.iterdir()) == []


def test_a_trial_finds_what_starting_bubblewrap_does_not(user):
    bash = user.write("bin/bash", "#!/bin/sh\necho 'no such library' >&2; exit 1\n")
    bash.chmod(0o755)
    user.env["PATH"] = f"{bash.parent}:{user.env['PATH']}"

    assert "(no such library). Check that bash and git work" in trial(user)


@pytest.fixture
def condas_python():
    return str(require(TOOLCHAINS / "managed-python/bin/python3").resolve())


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_condas_python_has_every_system_call_that_we_name(condas_python):
    """It is built for an old C library, and lacks such functions as `os.memfd_create` and `os.pidfd_open`."""
    modules = ("os", "signal", "socket", "select", "fcntl", "resource", "errno", "mmap", "time")
    listing = f"print(*(f'{{m}}.{{name}}' for m in {modules} for name in dir(__import__(m))))"
    ours, theirs = (
        set(subprocess.check_output([python, "-I", "-c", listing], text=True).split())
        for python in (sys.executable, condas_python)
    )
    source = "\n".join(path.read_text() for top in ("runner", "dispatcher") for path in (ROOT / top).rglob("*.py"))
    # The bare name, which also finds `from os import ...`.
    named = set(re.findall(r"\w+", source))

    assert {
        name for name in ours - theirs if not (word := name.split(".")[1]).startswith("_") and word in named
    } == set()


@pytest.mark.slow
def test_a_sandbox_starts_with_condas_python_though_that_is_on_no_path(boxed, condas_python, monkeypatch):
    monkeypatch.setattr(bubblewrap, "_python", lambda: condas_python)

    assert boxed.output("readlink /proc/1/exe") == condas_python


@pytest.mark.slow
@pytest.mark.whole
@pytest.mark.parametrize("prefix", ["", ".local"])
def test_a_sandbox_starts_with_a_python_that_is_installed_right_in_the_home(boxed, condas_python, monkeypatch, prefix):
    root = boxed.home / prefix
    (root / "bin").mkdir(parents=True)
    python = shutil.copy(condas_python, root / "bin")
    shutil.copytree(Path(condas_python).parents[1] / "lib", root / "lib", symlinks=True)
    (root / "lib/notes.txt").write_text("private")
    [library] = (root / "lib").glob("python3.??")
    monkeypatch.setattr(bubblewrap, "_python", lambda: python)
    monkeypatch.setattr(bubblewrap, "_standard_library", lambda: str(library))

    assert boxed.output(f"readlink /proc/1/exe; cat {root}/lib/notes.txt 2>/dev/null; true") == python
