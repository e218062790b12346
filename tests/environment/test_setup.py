"""What a set-up leaves for the agent and the check."""

import pytest

from runner.agents.choice import Choice
from runner.contract.environment import Environment
from runner.work.interpreter import apart_from_path
from tests.work.bench import site, write

VENV = "python3 -m venv --without-pip env && . env/bin/activate"


def inferring(bench, command, files=None):
    repo = bench.repo(files or {"a.txt": "a\n"})
    return {"repo": repo.model_copy(update={"environment": Environment(inferred_setup=command)}), "setup": "auto"}


def test_an_active_venv_and_exports_hold_for_the_agent_and_the_check(either):
    sees = 'test "$(command -v python)" = "$PWD/env/bin/python" && test "$TWO" = $\'a b\\nc\' && test -z "${GONE+x}"'
    setup = f"{VENV}; export TWO=$'a b\\nc'; unset GONE; LOCAL=1; cd /"

    run = either.run(
        f'{sees} && echo "$PLAIN ${{LOCAL-unset}}" && touch env/bin/installed fixed',
        repo=either.repo({"a.txt": "a\n"}),
        env={"PLAIN": "on", "GONE": "1"},
        setup=setup,
        verify=f"{sees} && test -e fixed",
    )

    assert (run.result.verdict, run.result.output.strip()) == ("proven", "on unset"), run.result
    assert run.result.files_changed == ("fixed",)


@pytest.mark.parametrize(
    "setup",
    [
        "export A=1; exit 0",
        "trap 'echo bye' EXIT; export A=1",
        "set -aeuCx; A=1 # a comment",
        "export A=1 PATH=/nowhere:$PATH HOME=/nowhere HTTPS_PROXY=; cat <<END\n'\nEND",
    ],
)
def test_exports_hold_however_the_script_is_written(bench, setup):
    script = 'echo "$A"; test -d "$HOME" -a -n "$HTTPS_PROXY" && ! env | grep _branchrun && branchrun 2>&1 | cut -c-19'

    assert bench.output(script, setup=setup) == "1\nbranchrun: refusing"


def test_each_tree_of_the_check_gets_its_own_exports_and_programs(bench):
    repo = bench.repo({"mode": "old\n"})
    setup = 'mkdir ~/b; printf "#!/bin/sh\\ntest \\$MODE = new" >~/b/own; chmod +x ~/b/own; export PATH=~/b:$PATH'

    run = bench.run("echo new > mode", repo=repo, setup=f"{setup} MODE=$(cat mode)", verify="own")

    assert run.result.verdict == "proven", run.result


def test_what_is_installed_beside_a_manifest_is_not_in_the_patch(bench):
    repo = bench.repo({"web/package.json": "{}", "kept/package.json": "{}", "kept/node_modules/a.js": ""})
    folders = "web/node_modules .venv kept/node_modules tests/node_modules"

    run = bench.run(f"for f in {folders}; do mkdir -p $f; touch $f/new; done; git add -A", repo=repo)

    assert run.result.files_changed == ("kept/node_modules/new", "tests/node_modules/new")


def test_an_inferred_setup_may_fail_and_its_exports_do_not_hold(bench):
    options = inferring(bench, "export A=1; echo no registry; exit 3")
    agent = {"binary": "cat", "invocation": "prompt-stdin", "tokens": 10, "default_budget_tokens": 10}

    run = bench.run("The task", verify='test -z "$A"', **options, **agent)

    assert (run.result.status, run.result.verdict) == ("done", "no_change"), run.result
    assert "it failed, so install what you need" in run.result.output and "(no registry)" in run.result.output
    assert any("inferred set-up exited with code 3" in note for note in run.result.notes)


def test_a_patch_is_not_blamed_for_an_inferred_setup_that_never_worked(bench):
    result = bench.run("echo b > a.txt", verify="not-installed", **inferring(bench, "exit 3")).result

    assert (result.reason, result.files_changed) == ("setup", ("a.txt",))
    assert "--setup CMD" in result.summary and "--fix-rounds" not in result.summary


def test_a_setup_stops_at_the_first_command_that_fails(bench):
    result = bench.run("touch ran", setup="false || true\necho no registry; (exit 3)\nexport A=1").result

    assert (result.reason, result.files_changed) == ("setup", ()) and "code 3 (no registry)" in result.summary


def test_an_inferred_setup_that_fails_by_chance_proves_nothing(bench):
    answers = iter([b"exit 1"])
    with site(lambda path: next(answers, b"touch installed")) as server:
        options = inferring(bench, f"curl -s {server.address} | sh")

        run = bench.run("echo b > a.txt", verify="test -e installed", hosts=(server.address,), **options)

    assert run.result.verdict == "still_passes", run.result


def test_an_agent_keeps_the_machines_own_interpreter(tmp_path):
    write(tmp_path, {"codex": "#!/usr/bin/env -S node --flag\n", "node": "#!/bin/sh\n", "claude": "#!/bin/sh\n"})

    script, other = (apart_from_path(Choice(name, name), str(tmp_path)) for name in ("codex", "claude"))

    assert (*script.interpreter, script.binary) == (f"{tmp_path}/node", "--flag", f"{tmp_path}/codex")
    assert (*other.interpreter, other.binary) == (f"{tmp_path}/claude",)


@pytest.mark.parametrize(("tests", "verdict"), [((), "proven"), (("spec/",), "tests_changed")])
def test_a_project_can_name_its_test_files(bench, tests, verdict):
    repo = bench.repo({"spec/login.rb": "exit 1\n"})

    run = bench.run("echo 'exit 0' > spec/login.rb", repo=repo, verify="sh spec/login.rb", tests=tests)

    assert run.result.verdict == verdict
