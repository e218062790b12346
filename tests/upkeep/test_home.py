"""Other users of the machine cannot read a home, however it came to be."""

import os
import stat
from pathlib import Path

import pytest


def open_to_others(folder):
    return {path.name for path in folder.iterdir() if path.stat().st_mode & 0o077}


def test_a_home_that_exists_becomes_owner_only(user):
    user.home.mkdir()
    user.home.chmod(0o755)

    user.run("list")

    assert stat.S_IMODE(user.home.stat().st_mode) == 0o700


@pytest.mark.parametrize("whose", ["everybody's", "another user's", "the user's own ~"])
def test_a_shared_folder_keeps_its_mode_and_what_is_kept_in_it_is_private(user, monkeypatch, whose):
    mode = 0o1777 if whose == "everybody's" else 0o777
    user.write(user.home / "subagents/old/prompt.txt", "private")
    user.write(user.home / "theirs.txt", "public").chmod(0o644)
    user.home.chmod(mode)
    if whose == "another user's":
        monkeypatch.setattr(os, "geteuid", lambda: user.home.stat().st_uid + 1)
    if whose == "the user's own ~":
        user.env["HOME"] = str(user.home)

    user.spawn("true", "--dry-run")
    user.run("collect")

    assert stat.S_IMODE(user.home.stat().st_mode) == mode
    assert open_to_others(user.home) - {"budget.json"} == {"theirs.txt"}


def test_a_home_that_cannot_be_closed_is_refused(user, monkeypatch):
    user.home.mkdir()
    user.home.chmod(0o755)
    monkeypatch.setattr(Path, "chmod", lambda *_: None)  # As on a FAT drive.

    assert "BRANCHRUN_HOME" in user.run("spawn", "--kind", "shell", "true", code=1).stderr
    assert not [*user.home.iterdir()]
