"""Limits hold before the work is done. Memory is capped here, and a batch ends in a mistake that is never reached."""

import os

import pytest

from dispatcher.spawn.request import MAX_JOBS
from runner.errors import BadInput
from tests.readers.table import LEDGER, READERS

ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
MERGES = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n}, ' * 9}]}}\n" for n in range(12))
DEEPER = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        pytest.param(f"{ALIASES}*a12 : 1\n", "more than 100,000 values", id="key"),
        pytest.param(MERGES, "more than 100,000 values", id="merges"),
        pytest.param(f"kinds: [&a {'x' * 50_000}, {'*a, ' * 50_000}]", "Use fewer aliases", id="text"),
        pytest.param(DEEPER, "more than 50 levels deep", id="depth"),
        pytest.param("kinds: &a [*a]", "names no anchor", id="circle"),
    ],
)
def test_what_aliases_would_blow_up_is_refused(tmp_path, text, complaint):
    with pytest.raises(BadInput, match=complaint):
        READERS["settings"].of(tmp_path, text)


@pytest.mark.parametrize(
    ("form", "head", "item"),
    [("YAML", "", "- a\n"), ("CSV", "task\n", "a\n"), ("JSON", "[", '"a",'), ("JSON Lines", "", '"a"\n')],
)
def test_a_batch_is_read_no_further_than_its_limit(tmp_path, form, head, item):
    with pytest.raises(BadInput, match="at most 2,000 jobs"):
        READERS[f"batch in {form}"].of(tmp_path, f'{head}{item * (MAX_JOBS + 10)}"{item * 1_000_000}')


@pytest.mark.parametrize("name", ["settings", "kind", "agent file", "chains", "teams", "mission", "profile"])
@pytest.mark.parametrize("make", [os.mkfifo, lambda path: path.symlink_to("/dev/zero")], ids=["pipe", "device"])
def test_a_projects_file_that_never_ends_is_not_opened(tmp_path, name, make):
    path = tmp_path / READERS[name].file
    path.parent.mkdir(parents=True, exist_ok=True)
    make(path)

    with pytest.raises(BadInput, match="is a pipe or a device"):
        READERS[name].read(path)


def test_a_ledger_line_that_no_index_can_hold_is_damage(tmp_path):
    lines = [LEDGER.replace('"round":1', f'"round":{10**19}'), LEDGER.replace("2026", "0001"), LEDGER]

    assert READERS["ledger"].of(tmp_path, "".join(lines[:2])) == []
    assert len(READERS["ledger"].of(tmp_path, "".join(lines))) == 1


def test_half_an_emoji_does_not_hide_another_tools_result(tmp_path):
    assert b'"summary": "Done ?"' in READERS["result of another tool"].of(tmp_path, '{"summary": "Done \\ud83d"}')


def test_a_broken_project_file_stops_only_new_jobs_unless_it_was_trusted(user):
    config = ".branchrun/config.yaml"
    user.write(config, f"{ALIASES}*a12 : 1\n")
    user.run("list")
    assert "100,000 values" in user.run("spawn", "--kind", "shell", "true", code=2).stderr

    user.write(config, "daily_token_limit: 5\n")
    user.run("kinds", "trust")
    user.write(config, "daily_token_limit: [5\n")

    assert "not valid YAML" in user.run("list", code=2).stderr
