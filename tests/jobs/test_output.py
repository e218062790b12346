"""What a job has written commands neither a terminal behind a pipe nor a workflow, and data stays exact."""

import json
import re

import pytest

from dispatcher.cli.harmless import harmless, harmless_pieces
from runner.git import git

STEP = {"GITHUB_ACTIONS": "true"}
ORDINARY = "name\tgröße 任务\r\nstd::vector\n"
ORDERS = "\ufeff::error::a\n \x1b[31m::warning::b\rx\r::notice::c\nsee ###[error]d\n:\x01:group::e\x1b]0;f\x07\x9b2J\n"


def commands_in(text):
    """The lines that GitHub's runner would obey."""
    found, stopped_until = [], None
    for line in re.split("[\r\n]", text.removeprefix("\ufeff")):
        if stopped_until:
            stopped_until = None if line == stopped_until else stopped_until
        elif line.startswith("::stop-commands::"):
            stopped_until = f"::{line.rpartition(':')[2]}::"
        elif line.lstrip().startswith("::") or "##[" in line:
            found.append(line)
    assert not stopped_until
    return found


def has_controls(text):
    return bool(re.search("[\x00-\x08\x1b\x9b]|\r(?!\n)", text))


@pytest.mark.parametrize("in_step", [False, True])
def test_a_log_reads_the_same_wherever_it_is_split(monkeypatch, in_step):
    monkeypatch.setenv("GITHUB_ACTIONS", "true") if in_step else monkeypatch.delenv("GITHUB_ACTIONS", raising=False)
    log = f"{ORDERS}{ORDINARY}::last"
    whole = harmless(log)

    assert {"".join(harmless_pieces([log[:at], log[at:]])) for at in range(len(log))} == {whole}
    assert "".join(harmless_pieces(log)) == whole
    assert ORDINARY in whole and not has_controls(whole)
    assert bool(commands_in(whole)) != in_step


def test_no_command_passes_on_what_a_job_wrote(user, tmp_path):
    said = user.write("said.txt", ORDERS + ORDINARY)
    script = 'cd "$BRANCHRUN_INPUT"; cat said.txt said.txt >&2; cat said.txt; cp said.txt "$OLDPWD" # ##[error]title'
    job = user.spawn(script, "--attach", said)
    readers = [("logs", job), ("logs", job, "-f"), ("logs", job, "--stderr"), ("result", job), ("result", job, job)]
    readers += [("wait", job), ("list",), ("watch", job), ("brain", "query", "vector")]
    as_json = [(*args, "--json") for args in (*readers, ("status", job), ("diff", job))]

    for args in (*readers, *as_json):
        piped, in_step = user.run(*args), user.run(*args, env=STEP)
        assert piped.stdout and not has_controls(piped.stdout + piped.stderr), args
        assert not commands_in(in_step.stdout) and not commands_in(in_step.stderr), args
    assert user.run("result", job).stdout.endswith(ORDINARY)
    assert user.run("result", job, "--json", env=STEP).json == user.result(job)
    assert json.loads(user.run("logs", job, "--json", env=STEP).stdout)["text"] == ORDERS + ORDINARY

    patch = (user.home / "subagents" / job / "changes.patch").read_bytes()
    guarded = user.run("diff", job, env=STEP).stdout
    with (tmp_path / "saved.patch").open("wb") as file:
        user.start("diff", job, env=STEP, stdout=file).communicate()
    assert user.run("diff", job).stdout.encode() == (tmp_path / "saved.patch").read_bytes() == patch
    assert commands_in(patch.decode()) and not commands_in(guarded)
    git("init", "--quiet", tmp_path / "clone")
    git("apply", cwd=tmp_path / "clone", input=guarded.encode())
    assert (tmp_path / "clone/said.txt").read_bytes() == said.read_bytes()
