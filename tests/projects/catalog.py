"""The real projects. A bug is an older release's source under a newer one's tests, and its fix the newer source.

Only the standard library: the fetch reads this before the test venv exists.
"""

from dataclasses import dataclass
from typing import Literal

# `{wheels}` and `{npm}` stand for the loopback servers. Set-ups use uv, since a job runs its set-up several times.
UV_INSTALL = "uv venv -q --clear --python python3 .venv && uv pip install -q --no-cache --python .venv --no-index"
UV_INSTALL += " --find-links {wheels}"
ASSERT_VERSION = "import humanize; assert humanize.__version__.startswith('4.12.3.dev'), humanize.__version__"


@dataclass(frozen=True)
class OwnVenv:
    """The user's active venv, filled by pip. Their local jobs name no set-up, and call plain `pytest`."""

    path: str  # From the checkout.
    install: str  # pip's arguments.


@dataclass(frozen=True)
class Project:
    name: str
    older: str
    newer: str
    shape: str  # For the printed table.
    source: str  # The file or folder that the fix replaces.
    entry: str  # A source file that every test loads.
    tests: str
    failing: str  # One of the tests that the bug fails.
    gutted: tuple[str, ...]  # Putting back the older release's copy of these takes out all that fails.
    setup: str
    check: str = ".venv/bin/pytest -q"
    registry: Literal["pypi", "npm"] = "pypi"
    own_venv: OwnVenv | None = None
    folder: str = "."  # Its place in the repo, where the user works.
    tests_committed: bool = True


_PROJECTS = (
    # A timestamp too far in the future raises ValueError, not BadTimeSignature.
    Project(
        name="itsdangerous",
        older="2.1.0",
        newer="2.1.1",
        shape="src layout, editable in the active `.venv`",
        source="src/itsdangerous",
        entry="src/itsdangerous/__init__.py",
        tests="tests",
        failing="test_malformed_future_timestamp",
        gutted=("tests/test_itsdangerous/test_timed.py",),
        setup=f"{UV_INSTALL} pytest freezegun -e .",
        own_venv=OwnVenv(".venv", "pytest freezegun -e ."),
    ),
    # `cached(lock=..., info=True)` takes its lock more often than it needs to. The fix adds a module.
    Project(
        name="cachetools",
        older="5.5.1",
        newer="5.5.2",
        shape="src layout, a copy in an active venv elsewhere",
        source="src/cachetools",
        entry="src/cachetools/__init__.py",
        tests="tests",
        failing="test_decorator_lock_info",
        gutted=("tests/test_cached.py",),
        setup=f"{UV_INSTALL} pytest .",
        own_venv=OwnVenv("../venv", "pytest ."),
    ),
    # `naturalsize(1.0)` is "1.0 Byte". The fix also changes a binary file that is tracked though ignored.
    Project(
        name="humanize",
        older="4.12.2",
        newer="4.12.3",
        shape="version from git tags, by hatch-vcs",
        source="src/humanize",
        entry="src/humanize/__init__.py",
        tests="tests",
        failing="test_naturalsize",
        gutted=("tests/test_filesize.py", "tests/test_i18n.py"),
        setup=f"{UV_INSTALL} pytest freezegun -e .",
        check=f'.venv/bin/python -c "{ASSERT_VERSION}" && .venv/bin/pytest -q',
    ),
    # A schema with no `$id` cannot be dereferenced. The fix swaps a dependency, so it needs the set-up run again.
    Project(
        name="json-schema-ref-resolver",
        older="1.0.1",
        newer="3.0.1",
        shape="Node, with `npm install`",
        source="index.js",
        entry="index.js",
        tests="test",
        failing="should deref schema without root $id",
        gutted=("test/collisions.test.js", "test/deref-schema.test.js"),
        setup="npm install --registry {npm} --no-package-lock --no-audit --no-fund --no-update-notifier",
        check="npm run test:unit --no-update-notifier",
        registry="npm",
    ),
    # A field's name cannot hold a hyphen.
    Project(
        name="parse",
        older="1.20.1",
        newer="1.20.2",
        shape="flat layout, in a monorepo's subfolder",
        source="parse.py",
        entry="parse.py",
        tests="tests",
        failing="test_hyphen_inside_field_name",
        gutted=("tests/test_parse.py",),
        setup=f"{UV_INSTALL} pytest -e .",
        folder="packages/parse",
    ),
    # The plural of "passerby" is wrong, and `titleize` misses a word that starts outside ASCII.
    Project(
        name="inflection",
        older="0.3.1",
        newer="0.4.0",
        shape="one module, not installed, with the new tests uncommitted",
        source="inflection.py",
        entry="inflection.py",
        tests="test_inflection.py",
        failing="test_titleize",
        gutted=("test_inflection.py",),
        setup=f"{UV_INSTALL} pytest",
        tests_committed=False,
    ),
)
PROJECTS = {project.name: project for project in _PROJECTS}
