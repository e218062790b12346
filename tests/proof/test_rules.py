"""The rules of the proof that need no process."""

import json
import tomllib

import pytest

from runner.contract.filetypes import is_build_file, is_lock_file, is_test_file
from runner.contract.job import Repo
from runner.contract.result import CheckRun
from runner.work.history import Origin
from runner.work.proof import programs
from runner.work.proof.additions import only_adds_tests
from runner.work.proof.protect import protected
from runner.work.proof.sections import with_test_settings
from runner.work.proof.verdict import is_accepted, verdict_of
from runner.work.submodules import address

OUTCOMES = {"+": "passed", "-": "failed", "s": "setup_failed", "t": "timed_out"}


def runs(signs, seconds=1):
    """Before, after, original tests, added tests and new tests. A dot is a run that was not made."""
    names = ("before", "after", "original_tests", "added_tests", "new_tests")
    return {
        name: CheckRun(name=name, outcome=OUTCOMES[sign], exit_code=0, seconds=100 if sign == "t" else seconds)
        for name, sign in zip(names, signs, strict=False)
        if sign != "."
    }


@pytest.mark.parametrize(
    ("signs", "verdict", "accepted"),
    [
        ("-+", "proven", True),
        ("-++", "proven", True),
        ("t+", "proven", True),
        ("+++.-", "proven", True),
        ("-+-+-", "proven", True),
        ("s+", "still_passes", True),
        ("++", "still_passes", True),
        ("+++.+", "still_passes", True),
        ("+++.s", "still_passes", True),
        ("-+-++", "still_passes", True),
        ("++-.-", "tests_changed", True),
        ("-+-", "tests_changed", False),
        ("-+t", "tests_changed", False),
        ("-+--", "tests_changed", False),
        ("--", "failed", False),
        ("+-", "failed", False),
        ("+s", "failed", False),
    ],
)
def test_the_verdicts(signs, verdict, accepted):
    made = runs(signs)

    assert verdict_of(made, has_changes=True) == verdict
    assert is_accepted(verdict, made["before"], may_edit_tests=False) == accepted
    assert is_accepted(verdict, made["before"], may_edit_tests=True) == (verdict != "failed")


def test_an_empty_patch_or_a_slow_check_proves_nothing():
    assert [verdict_of(runs(signs), has_changes=False) for signs in ("++", "-+", "--")] == ["no_change"] * 2 + [
        "failed"
    ]
    assert verdict_of(runs("t+", seconds=90), has_changes=True) == "still_passes"


def test_files_are_known_by_their_names():
    tests = (
        "tests/a/b.json test_a.py a/b_test.go a.spec.ts src/a.test.jsx conftest.py test.js src/ATest.java .mocharc.yml"
    )
    others = "src/contest.py latest/a.py attest.py spec/openapi.yaml src/testing.py Latest.java pyproject.toml"

    assert [path for path in f"{tests} {others}".split() if is_test_file(path)] == tests.split()
    assert [*filter(is_lock_file, ["a/uv.lock", "package-lock.json", "lock.py"])] == ["a/uv.lock", "package-lock.json"]
    assert [*filter(is_build_file, ["a/Makefile", "setup.py", "build.py"])] == ["a/Makefile", "setup.py"]


OLD = "from calc import add\n\ndef test_add():\n    assert add(1, 1) == 2\n"


@pytest.mark.parametrize(
    ("path", "old", "new", "only_adds"),
    [
        ("test_a.py", "", "import pytest\n@pytest.mark.skipif(False, reason='')\ndef test_a(): pass\n", True),
        ("test_a.py", OLD, OLD.replace("import add", "import add, sub") + "def test_sub(): pass\n", True),
        ("test_a.py", OLD, OLD.replace("assert ", ""), False),
        ("test_a.py", OLD, OLD.replace("def ", "@pytest.mark.skip\ndef "), False),
        ("test_a.py", OLD, OLD.replace("    assert", "    return\n    assert") + "def test_b(): pass\n", False),
        ("test_a.py", OLD, OLD.replace("    assert", "    pass\ndef unused():\n    assert"), False),
        ("test_a.py", OLD, OLD + "def test_add(): pass\n", False),
        ("test_a.py", OLD, OLD + "pytestmark = pytest.mark.skip\n", False),
        (
            "test_a.py",
            OLD,
            f"{OLD}CASES = [\n  1,\n]\n@mark.skipif(\n  WIN\n)\ndef test_b():\n  raises(SystemExit)\n",
            True,
        ),
        ("a.test.js", "describe('a', () => {\n})\n", "describe('a', () => {\n  it('is b', () => {\n  })\n})\n", True),
        ("a.test.js", "it('a', f)\n", "it('a', f)\nit.only('b', g)\n", False),
        ("conftest.py", "", "import pytest\n@pytest.fixture\ndef two(): return 2\n", True),
        ("conftest.py", "", "def pytest_sessionfinish(session): session.exitstatus = 0\n", False),
        ("conftest.py", "", "collect_ignore = ['test_a.py']\n", False),
        ("pytest.ini", "", "[pytest]\naddopts = --co\n", False),
    ],
)
def test_what_only_adds_tests(path, old, new, only_adds):
    assert only_adds_tests(path, old, new) == only_adds


def test_only_the_test_settings_of_a_build_file_are_put_back():
    def swapped(path, new, old):
        return with_test_settings(path, new.encode(), old.encode()).decode()

    old = '[project]\r\nname = "a"\r\n[tool.pytest.ini_options]\r\naddopts = "-q"\r\n[tool.ruff]\r\nfix = true\r\n'
    new = old.replace('"a"', '"b"')
    assert swapped("pyproject.toml", new, old) == new
    assert tomllib.loads(swapped("pyproject.toml", new.replace("-q", "--co"), old)) == tomllib.loads(new)
    assert "pytest" not in swapped("setup.cfg", "[metadata]\nname = a\n[tool:pytest]\naddopts = --co\n", "")

    old = {"scripts": {"test": "jest", "build": "tsc"}}
    new = {"version": "2", "scripts": {"test": "jest", "build": "tsc -b", "test:new": "jest new"}}
    cheat = new | {"jest": {"testMatch": []}, "scripts": new["scripts"] | {"test": "true", "pretest": "rm -r test"}}
    assert swapped("package.json", json.dumps(new), json.dumps(old)) == json.dumps(new)
    indirect = json.dumps({"scripts": {"test": "npm run m", "m": "mocha"}})
    assert json.loads(swapped("package.json", indirect.replace("mocha", "true"), indirect)) == json.loads(indirect)
    assert json.loads(swapped("web/package.json", json.dumps(cheat), json.dumps(old))) == new

    old = "CC = cc\ntest: app\n\t./app --test\n\napp:\n\t$(CC) a.c\n"
    new = old.replace("a.c", "a.c b.c")
    assert swapped("Makefile", new, old) == swapped("Makefile", new.replace("./app --test", "true"), old) == new
    old = "FLAGS = -q\nCC = cc\ntest:\n\t$(CC) t.c; pytest $(FLAGS)\napp:\n\t$(CC) a.c\n"
    new = old.replace("= cc", "= gcc")
    assert swapped("Makefile", new.replace("-q", "-k zero"), old) == new
    old = "all: quick\nquick:\n\tnode --test\n"
    assert swapped("Makefile", old.replace("node", "-node"), old) == old


@pytest.mark.parametrize(
    ("check", "called"),
    [
        ("cd app && CI=1 pytest -q 2>&1 | tail -5", ["cd", "pytest", "tail"]),
        ("grep -F '$(CC)' \"a \\$(b)\" 'c; d'", ["grep"]),
        ("diff <(sh gen.sh) expected.txt", []),
        ("test $(wc -l < a) = 2\nfind . -exec ls {} \\; -print", ["test", "find", "wc"]),
        ("grep ';' a && ./run.sh && $TOOL", ["grep"]),
        (". .venv/bin/activate && pytest", []),
        ("python3 -V || python -V", []),
        ("for f in a b; do cat $f; done", []),
    ],
)
def test_the_programs_that_a_check_is_sure_to_call(check, called):
    assert programs.called_for_sure(check) == called


@pytest.mark.parametrize(
    ("check", "code", "output", "missing"),
    [
        (". ./env && pytset", 127, "bash: line 1: pytset: command not found", "pytset"),
        ("npm test", 127, "> jest\n\nsh: 1: jest: not found", "jest"),
        ("make test", 2, "make: pytest: No such file or directory\nmake: *** Error 127", "pytest"),
        ("python3 -m pytest", 1, "/usr/bin/python3: No module named pytest", "pytest"),
        (".venv/bin/pytest", 127, "bash: line 1: .venv/bin/pytest: No such file or directory", ".venv/bin/pytest"),
        ("timeout 9 pytset", 127, "timeout: failed to run command ‘pytset’: No such file or directory", "pytset"),
        ("npm run types", 127, "> tsd && tsc\nsh: 1: tsd: not found", "tsd"),
        ("./new.sh", 127, "bash: line 1: ./new.sh: No such file or directory", None),
        ("python3 -m new", 1, "/usr/bin/python3: No module named new", None),
        ("bash buggy.sh", 127, "buggy.sh: line 1: ech: command not found", None),
    ],
)
def test_a_missing_program_is_told_from_a_bug(check, code, output, missing):
    assert programs.found_missing(check, code, output, has_setup=False) == missing


def test_a_check_that_only_reads_files_runs_no_tests():
    readers = ["grep -q a tests/b", "test -s a && python3 -m ruff check .", "npm run lint", "cargo fmt --check"]
    runners = ["npm test", "go test ./...", "make test", "ruff check . && pytest", "python test_a.py", "make"]
    runners += ["script/test", "make lint test"]

    assert [check for check in readers + runners if programs.only_reads_files(check)] == readers


@pytest.mark.parametrize(
    ("glob", "covered"),
    [
        ("*.lock", "uv.lock app/uv.lock"),
        ("tests", "tests/a.py app/tests/x/b.py"),
        ("tests/", "tests/a.py app/tests/x/b.py"),
        ("./app/tests/**", "app/tests/x/b.py"),
        ("tests/**/*.py", "tests/a.py app/tests/x/b.py"),
        ("app/[id].tsx", "app/[id].tsx"),
        ("../uv.lock", "uv.lock"),
        ("/home/me/repo/src", "src/tests.py"),
    ],
)
def test_what_a_glob_protects(glob, covered):
    paths = ["uv.lock", "app/uv.lock", "tests/a.py", "app/tests/x/b.py", "src/tests.py", "app/[id].tsx"]

    assert protected(paths, [glob], Repo(path="/home/me/repo", folder="app")) == covered.split()


@pytest.mark.parametrize(
    ("url", "fetched"),
    [
        ("../lib.git", "https://github.com/octo/lib.git"),
        ("git@github.com:other/lib.git", "https://github.com/other/lib.git"),
        ("ssh://git@example.invalid:22/a/b", "https://example.invalid/a/b"),
        ("https://example.invalid/a", "https://example.invalid/a"),
        *((url, None) for url in ("", "/home/me/private", "private/repo", "file:///srv/a", "http://example.invalid/a")),
    ],
)
def test_a_submodule_is_fetched_over_https_or_not_at_all(url, fetched):
    assert address(url, Origin(None, "https://github.com/octo/app.git", "https://github.com", None)) == fetched
