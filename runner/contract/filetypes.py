"""What a changed file is, by its name: a test, a test runner's settings, a lock file or a build file."""

import posixpath
import re
from collections.abc import Sequence
from fnmatch import translate
from functools import lru_cache
from pathlib import PurePosixPath


def _names(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, patterns.split())))


_TEST_FOLDERS = {"test", "tests", "Test", "Tests", "__tests__", "__mocks__", "__snapshots__", "testdata"}
_TESTS = _names("""
    test_* test-* test.* tests.* *_test.* *_tests.* *-test.* *.test.* *.spec.* *_spec.* *.snap *.bats
    *Test.java *Tests.java *Test.kt *Tests.kt *Test.cs *Tests.cs *Test.php *Tests.swift *Spec.scala
""")
_TEST_SETTINGS = _names("""
    conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini tox.toml noxfile.py .coveragerc
    sitecustomize.py usercustomize.py pytest.py unittest.py run_tests* run-tests* runtests*
    jest.config.* jest.setup.* setupTests.* vitest.config.* vitest.setup.* vitest.workspace.* .mocharc* ava.config.*
    karma.conf.* playwright.config.* cypress.config.* .taprc .nycrc* .c8rc*
    .rspec spec_helper.rb rails_helper.rb phpunit.xml* nextest.toml
""")
_LOCKS = _names("""
    *.lock *.lockb *.lockfile *-lock.json *-lock.yaml *.lock.json npm-shrinkwrap.json pylock*.toml go.sum
    Package.resolved
""")
_BUILD = _names("""
    pyproject.toml setup.py setup.cfg MANIFEST.in requirements*.txt constraints*.txt Pipfile environment.y*ml
    package.json .npmrc tsconfig*.json pnpm-workspace.yaml *.config.js *.config.[cm]js *.config.ts
    Makefile makefile GNUmakefile *.mk justfile CMakeLists.txt *.cmake meson.build configure.ac BUILD *.bazel *.bzl
    Cargo.toml build.rs go.mod pom.xml *.gradle *.gradle.kts Gemfile Rakefile *.gemspec composer.json *.csproj
    Dockerfile* compose.y*ml docker-compose*.y*ml
""")


def _name(path: str) -> str:
    return path.rpartition("/")[2][-255:]  # No file system has a longer one, and matching it would be slow.


def is_test_setting(path: str) -> bool:
    """Return whether the whole file says how tests are run."""
    return bool(_TEST_SETTINGS.match(_name(path)))


def is_test_file(path: str, globs: Sequence[str] = ()) -> bool:
    """Return whether it has a usual name of a test. The last of the `globs` that covers it overrules that."""
    for glob in reversed(globs):
        if covers(glob.removeprefix("!"), path):
            return not glob.startswith("!")
    folders = path.split("/")[:-1]
    return not _TEST_FOLDERS.isdisjoint(folders) or bool(_TESTS.match(_name(path))) or is_test_setting(path)


def covers(glob: str, path: str, starts: tuple[str, ...] = ("",)) -> bool:
    """Return whether a glob names a file or a folder around it, from one of these folders or with no slash anywhere."""
    pattern = _pattern(glob, starts)
    return any(pattern.match(str(place)) for place in (path, *PurePosixPath(path).parents))


@lru_cache(maxsize=256)
def _pattern(glob: str, starts: tuple[str, ...]) -> re.Pattern[str]:
    if "/" not in glob.rstrip("/") and glob.rstrip("/") not in (".", ".."):
        glob = f"**/{glob}"
    forms = {glob.lstrip("/"), glob.lstrip("/").replace("**/", "")}  # `**/` also stands for no folder at all.
    readings = {posixpath.normpath(posixpath.join(start, form)) for form in forms for start in starts}
    readings |= {reading.replace("[", "[[]") for reading in readings}  # As in `app/[id].tsx`.
    return re.compile("|".join(map(translate, readings)))


def is_for_packages(folder: str) -> bool:
    """Return whether a package manager fills a folder of this name. Among tests, it may be a fixture."""
    return _name(folder) == ".venv" or (_name(folder) == "node_modules" and not is_test_file(folder))


def is_lock_file(path: str) -> bool:
    return bool(_LOCKS.match(_name(path)))


def is_build_file(path: str) -> bool:
    return bool(_BUILD.match(_name(path))) or path.startswith(".github/workflows/")
