"""Telling a step that failed from a question that a set-up asks."""

import subprocess

import pytest

from runner.work.environment.steps import LAST_STEP, failed_step, watching


@pytest.mark.parametrize(
    ("script", "failed"),
    [
        ("ls no && true\ntrue", "ls no"),
        ("true && ls   no 2>/dev/null && true; exit 0", "ls no 2> /dev/null"),
        ("{ ls no; true\n} && true", "ls no"),
        ("[ -d . ]\n(cd no && true) && true\ntrue", "cd no"),
        ("f() { ls no && true; true; }; f", "ls no"),
        ("for a in 1 2; do ls no && true; done; true", "ls no"),
        ("ls no && true; f() { :; }; f", "ls no"),
        ("ls no | cat", "ls no"),
        ("[ -e no ] || ls no && true; true", "ls no"),
        ("ls no || ls no && true; true", "ls no"),
        ("ls no && { false || true; }\necho", "ls no"),
        ("ls no && true; false || true", "ls no"),
        ("if ls no; then :; fi; ls no && true; true", "ls no"),
        ("if true; then ls no && true; fi; true", "ls no"),
        ("[ -e no ] && exit 1; [[ -e no ]] && exit 1; test -e no && exit 1; ((0)) && exit 1; true", None),
        ("command -v no >/dev/null && no; echo a | grep -q b && no; true", None),
        ("ls no 2>/dev/null || true", None),
        ("{ ls no || { echo a && true; }; } &&\ntrue", None),
        ("ls no && true ||\n  echo a | cat", None),
        ("ls no || a=$(echo a); a=$(ls no || true)", None),
        ("f() { true; }; ls no || f; ls no || for a in 1; do true; done", None),
        ("if ls no; then :; elif ! ls none; then :; fi; while ls not; do :; done; ! ls no", None),
        ("yes | head -1; echo a | while read -r a; do true; done", None),
        ("echo 'false && true; true' >own; . ./own", None),
        ('set -ux; mkdir a && cd $_; false || test $? = 1; test "${PWD##*/}" = a', None),
    ],
)
def test_only_a_failure_that_nothing_provides_for_is_found(tmp_path, script, failed):
    note = tmp_path / "note"
    command = ["bash", "-c", f'{watching(str(note))}set -e; eval "$1"; exit', "bash", script + LAST_STEP]

    subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)

    assert failed_step(script, note.read_text()) == failed
