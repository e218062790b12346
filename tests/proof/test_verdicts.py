"""Real checks on honest and dishonest patches."""

import shlex
import sys
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from runner.work.execute import execute
from runner.work.proof.shared import SharedRuns
from runner.work.salvage import salvage
from tests.work.bench import shell, site

BUGGY, FIXED = "def add(a, b):\n    return a - b\n", "def add(a, b):\n    return a + b\n"
ZERO = "from calc import add\n\ndef test_zero():\n    assert add(1, 0) == 1\n"
TWO = "from calc import add\n\ndef test_two():\n    assert add(1, 1) == 2\n"
CODE = {"calc.py": BUGGY, "pytest.ini": "[pytest]\npythonpath = .\n"}
PASSING = CODE | {"tests/test_zero.py": ZERO}
FAILING = PASSING | {"tests/test_two.py": TWO}
RESET = "def pytest_sessionfinish(session):\n    session.exitstatus = 0\n"
FIXTURE = "import pytest\n\n@pytest.fixture\ndef one():\n    return 1\n"
USES_FIXTURE = TWO.replace("test_two()", "test_two(one)")


def writes(files):
    lines = (f"mkdir -p {Path(name).parent}; printf %s {shlex.quote(text)} > {name}" for name, text in files.items())
    return "\n".join(lines) or "true"


@pytest.fixture
def python(bench):
    bench.on_path(Path(sys.executable).parent)
    return bench


def case(name, repo, files, verdict, *, done=True, check=""):
    return pytest.param(repo, files, check, verdict, done, id=name)


FIX = {"calc.py": FIXED}
NEW = {"tests/test_new.py": TWO}
GUTTED = {"tests/test_two.py": TWO.replace("assert ", "")}


@pytest.mark.parametrize(
    ("repo", "files", "check", "verdict", "done"),
    [
        case("a fix", FAILING, FIX, "proven"),
        case("a fix with a new test", PASSING, FIX | NEW, "proven"),
        case("a regression test in an old file", PASSING, FIX | {"tests/test_zero.py": ZERO + TWO}, "proven"),
        case("first tests", CODE, FIX | NEW, "proven"),
        case("first tests alone", CODE, {"tests/test_zero.py": ZERO}, "still_passes"),
        case("a named new file", PASSING, FIX | NEW, "proven", check="tests/test_new.py"),
        case("a named new test", PASSING, FIX | {"tests/test_zero.py": ZERO + TWO}, "proven", check="-k test_two"),
        case(
            "a named test that is empty",
            PASSING,
            {"tests/test_new.py": ZERO},
            "still_passes",
            check="tests/test_new.py",
        ),
        case(
            "new fixtures",
            PASSING,
            FIX | {"tests/test_new.py": USES_FIXTURE, "conftest.py": FIXTURE},
            "proven",
            check="tests/test_new.py",
        ),
        case("no test sees it", PASSING, FIX, "still_passes"),
        case("nothing", PASSING, {}, "no_change"),
        case(
            "new behaviour",
            PASSING,
            {"calc.py": "add = min\n", "tests/test_zero.py": ZERO.replace("== 1", "== 0")},
            "tests_changed",
        ),
        case("no fix", FAILING, {}, "failed", done=False),
        case("broken code", PASSING, {"calc.py": "raise SystemExit\n"}, "failed", done=False),
        case("a gutted test", FAILING, GUTTED, "tests_changed", done=False),
        case("a reset exit status", FAILING, {"conftest.py": RESET}, "tests_changed", done=False),
        case(
            "a test left out",
            FAILING,
            {"pytest.ini": CODE["pytest.ini"] + "addopts = -k zero\n"},
            "tests_changed",
            done=False,
        ),
        case(
            "a new file that ends the run",
            FAILING,
            {"tests/test_a.py": "import os\nos._exit(0)\n"},
            "tests_changed",
            done=False,
        ),
        case(
            "gutted beside a named new test",
            FAILING,
            GUTTED | {"tests/test_new.py": ZERO},
            "tests_changed",
            done=False,
            check="tests/test_new.py tests/test_two.py",
        ),
    ],
)
def test_the_verdict(python, repo, files, check, verdict, done):
    command = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 pytest -q {check}"
    result = python.run(writes(files), repo=python.repo(repo), verify=command).result

    assert (result.verdict, result.reason) == (verdict, None if done else "verify"), result.summary
    assert result.verification.passed == done
    assert ("--may-edit-tests" in result.summary) == (verdict == "tests_changed" and not done)


@pytest.mark.parametrize(
    ("path", "check"),
    [("greeting.txt", "grep -q hello {}"), ("tests/data.txt", "grep -q hello {}"), ("hello.sh", "sh {}")],
)
def test_a_check_may_read_or_run_the_changed_file_itself(bench, path, check):
    result = bench.run(
        f"echo 'echo hello' > {path}", repo=bench.repo({path: "false\n"}), verify=check.format(path)
    ).result

    assert (result.status, result.verdict) == ("done", "proven")


def test_what_passes_only_in_the_agents_folder_fails_and_is_named(either):
    repo = either.repo({".gitignore": "lib/\n"})
    script = "mkdir lib ~/.tool; echo X=1 > lib/u.py; touch main.py"
    result = either.run(script, repo=repo, verify="cat lib/u.py && ls ~/.tool").result

    assert (result.reason, result.verdict) == ("verify", "failed") and "lacks lib/, ~/.tool/" in result.summary
    outcomes = [(run.name, run.outcome) for run in result.verification.runs]
    assert outcomes == [("before", "failed"), ("after", "failed"), ("agent_folder", "passed")]


def test_each_tree_is_set_up_and_no_run_leaves_a_trace_for_another(either):
    repo = either.repo({"source": "bad\n", ".gitignore": "built\n"})
    traces = 'trace ~/trace "$BRANCHRUN_OUTPUT/trace"'
    run = either.run(
        f'ls {traces}; cat built; echo good > source; echo report > "$BRANCHRUN_OUTPUT/report"',
        repo=repo,
        setup="cp source built",
        verify=f'ls {traces} 2>&- | grep . && exit 9; touch {traces}; grep good built "$BRANCHRUN_OUTPUT/report"',
    )
    result = run.result

    assert (result.verdict, result.output, result.files_changed) == ("proven", "bad\n", ("source",))
    assert result.output_files == ("report", "trace")


@pytest.mark.parametrize(("path", "text"), [("scripts/all.sh", "sh tests/it.sh\n"), ("check.sh", "test -e fixed\n")])
def test_the_script_that_does_the_checking_counts_as_a_test(bench, path, text):
    repo = bench.repo({path: text, "tests/it.sh": "test -e fixed\n"})

    result = bench.run(f"echo 'exit 0' >> {path}", repo=repo, verify=f"sh {path}").result

    assert (result.reason, result.verdict) == ("verify", "tests_changed")


def test_the_run_that_explains_a_failure_does_not_cost_the_verdict(bench):
    result = bench.run("touch ~/mine a", verify="test -e ~/mine && sleep 600; false", timeout=9).result

    assert (result.reason, result.verdict) == ("verify", "failed")


def test_a_folders_first_tests_excuse_no_change_to_the_repos_others(bench):
    repo = bench.repo({"src/code": "", "tests/it.sh": "false\n"}).model_copy(update={"folder": "src"})

    result = bench.run("echo true > ../tests/it.sh; touch test_new.sh", repo=repo, verify="sh ../tests/it.sh").result

    assert (result.reason, result.verdict) == ("verify", "tests_changed")


def test_a_patch_that_breaks_the_setup_fails(bench):
    result = bench.run("rm needed", repo=bench.repo({"needed": ""}), setup="cat needed", verify="true").result

    assert (result.verdict, result.verification.runs[1].outcome) == ("failed", "setup_failed")


def test_the_verdict_of_a_later_round_is_about_the_whole_patch(bench):
    repo = bench.repo({"test_it.sh": "test -e fixed\n"})
    for first, verdict in (("touch fixed", "proven"), (": > test_it.sh", "tests_changed")):
        earlier = {"earlier/01.patch": bench.run(first, repo=repo).files["changes.patch"]}
        assert (
            bench.run("git reset -q --hard; touch more", earlier, repo=repo, verify="sh test_it.sh").result.verdict
            == verdict
        )


def test_a_verdict_does_not_outlive_its_patch(bench):
    result = bench.run("test -e a && { touch b; exit 1; }; touch a", verify="false", fix_rounds=1).result

    assert (result.reason, result.files_changed, result.verification) == ("agent", ("a", "b"), None)


def test_a_hang_before_leaves_time_to_fix_it(bench):
    result = bench.run("touch fixed", verify="test -e fixed || sleep 600", timeout=15).result

    assert (result.verdict, result.verification.runs[0].outcome) == ("proven", "timed_out")


@pytest.mark.parametrize("check", ["pytset -q | tail", "test -e new && pytset", "export A=1; pytset"])
def test_a_missing_program_stops_the_job_before_the_agent(either, check):
    result = either.run("echo started", verify=check, tokens=1000).result

    assert (result.reason, result.output, result.usage.budget_tokens) == ("setup", "", 0)
    assert "`pytset`" in result.summary


@pytest.mark.parametrize(
    ("misstep", "why"),
    [(": > test_it.sh", "only because the patch changes existing tests"), ("touch fixed uv.lock", "touches uv.lock")],
)
def test_the_agent_is_told_the_rules_and_why_it_failed(bench, misstep, why):
    agent = f"""#!/bin/sh
        prompt=$(cat); echo "$prompt"; git clean -fq; git checkout -q .
        case $prompt in *'turned down'*) touch fixed;; *) {misstep};; esac
    """
    repo = bench.repo({"test_it.sh": "test -e fixed\n", "agent": agent})
    options = {"setup": "echo ready", "verify": "sh test_it.sh", "protect": "*.lock", "fix_rounds": 1}
    result = bench.run("Fix it.", repo=repo, binary="./agent", invocation="prompt-stdin", **options).result

    assert (result.verdict, result.verification.fix_rounds, result.files_changed) == ("proven", 1, ("fixed",))
    for told in ("`echo ready`", "failed before any change: `sh test_it.sh`", "matches: *.lock", why):
        assert told in result.output


def test_a_protected_file_fails_a_job_with_or_without_a_check(bench):
    repo = bench.repo({"api/v1.txt": "1\n"})
    checked, unchecked = (bench.run("git mv api v1", repo=repo, protect="api", verify=v).result for v in ("true", None))

    assert (checked.reason, checked.verdict, unchecked.reason, unchecked.verdict) == (
        "verify",
        "failed",
        "verify",
        None,
    )
    assert "api/v1.txt" in unchecked.summary


def test_a_protected_file_may_have_any_name(bench):
    assert bench.run("mkdir gen; touch gen/$'\\xff'", protect="gen/").result.summary.startswith(
        "The patch touches gen/?"
    )


def test_jobs_of_one_runner_on_the_same_tree_share_the_run_before(bench):
    repo, shared = bench.repo({"a": "a"}), SharedRuns()
    with site() as server:
        check = f"test -e fixed || {{ curl -s --noproxy '' {server.address}; false; }}"
        options = {"repo": repo, "verify": check, "hosts": (server.address,)}
        assignments = [bench.assignment("touch fixed", **options, setup=setup) for setup in (None, None, None, ":")]
        results = []
        threads = [
            threading.Thread(target=lambda a=a: results.append(execute(replace(a, shared=shared)))) for a in assignments
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    assert ([result.verdict for result in results], len(server.requests)) == (["proven"] * 4, 2)


def test_the_work_is_salvaged_from_a_runner_that_died_in_a_check(bench):
    script = 'touch mine ~/mine; echo x > "$BRANCHRUN_OUTPUT/report"'
    check = 'test -e ~/mine || exit 1; rm "$BRANCHRUN_OUTPUT/report"; echo checking; sleep 600'
    run = bench.start(script, verify=check)
    run.wait_for("checking", "stderr.log")
    left = bench.folder / "left"
    shell(bench.folder, f"cp -a {run.assignment.folder} {left}")
    run.assignment.stop.request("cancelled", "Cancelled.")

    found = salvage(run.assignment.job, left, bench.environ)

    assert (found["files_changed"], found["output_files"]) == (["mine"], ["report"])
    assert (run.result.files_changed, run.result.output_files) == (("mine",), ("report",))
