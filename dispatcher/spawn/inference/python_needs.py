"""Where a Python project declares what its tests need."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from dispatcher.spawn.inference.tree import Folder, strings, table

_TEST = re.compile(r"(unit[-_]?)?test(s|ing)?([-_](core|common|base|deps))?", re.IGNORECASE | re.ASCII)
_DEV = re.compile(r"dev(el|elop|elopment)?", re.IGNORECASE | re.ASCII)
_NAME = r"[A-Za-z0-9][\w.-]{0,80}"
# A package by name, with extras, versions and a marker. No option, path or URL.
_REQUIREMENT = re.compile(rf"{_NAME} ?(\[[\w, .-]*\])?( ?[<>=!~][\w<>=!~.*+, ]*)?(;[\w<>=!~.'\"() -]*)?", re.ASCII)
_REQUIREMENTS_FILE = re.compile(
    r"(?:requirements[-_./](\w+)|(\w+)[-_./]requirements|tests?/requirements[-_](\w+))\.(?:txt|in)", re.ASCII
)
_MAIN_FILES = (
    "requirements.txt",
    *(f"requirements/{name}.txt" for name in ("base", "main", "common", "requirements", "prod")),
    "requirements.in",
)
_TEST_MODULE = re.compile(r"(.*/)?(test_[^/]*|[^/]*_test)\.py")
_RECIPE = re.compile(r"[Jj]ustfile|Makefile|\.github/workflows/(ci|main|[\w-]*tests?)\.ya?ml")
_MAX_ITEMS, _MAX_LENGTH, _MAX_RECIPES = 40, 200, 3


@dataclass
class Needs:
    extras: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    packages: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return any((self.extras, self.groups, self.files, self.packages))


def main_requirements(folder: Folder) -> list[str]:
    return [name for name in _MAIN_FILES if folder.has(name)][:1]


def needs_of_tests(folder: Folder) -> Needs:
    """Return what is declared for tests, or else for development, which tends to be much more."""
    needs, tox = _named(folder, _TEST), _of_tox(folder)
    needs = Needs(
        _few(needs.extras + tox.extras),
        _few(needs.groups + tox.groups),
        _few(tox.files or needs.files),
        _few(needs.packages + tox.packages),
    )
    return needs or _named(folder, _DEV)


def locked_needs(folder: Folder) -> Needs:
    """Return the extras and groups for tests that a lock file can cover."""
    pyproject = folder.toml("pyproject.toml")
    poetry = table(pyproject, "tool", "poetry")
    extras = _locked_extras(pyproject)
    groups = [*table(pyproject, "dependency-groups"), *table(poetry, "group")]
    needs = Needs(_matching(_TEST, extras), _matching(_TEST, groups))
    return needs or Needs(_matching(_DEV, extras), _matching(_DEV, groups))


def needs_all_extras(folder: Folder) -> bool:
    """Return whether the repo's own recipes install every extra. Extras can be too large to install on a guess."""
    pyproject = folder.toml("pyproject.toml")
    if not _locked_extras(pyproject) or "conflicts" in table(pyproject, "tool", "uv"):
        return False
    recipes = list(filter(_RECIPE.fullmatch, folder.files()))[:_MAX_RECIPES]
    return any("--all-extras" in folder.text(name) for name in recipes)


def _locked_extras(pyproject: dict[str, Any]) -> list[str]:
    return [*table(pyproject, "project", "optional-dependencies"), *table(pyproject, "tool", "poetry", "extras")]


def uses_pytest(folder: Folder) -> bool:
    files = folder.files()
    if folder.has("pytest.ini", ".pytest.ini", "pytest.toml") or "conftest.py" in map(posixpath.basename, files):
        return True
    if any("pytest" in folder.text(name) for name in ("pyproject.toml", "setup.cfg", "tox.ini", "setup.py")):
        return True
    return any(map(_TEST_MODULE.fullmatch, files)) and not folder.has("manage.py")  # It also runs unittest's tests.


def _named(folder: Folder, kind: re.Pattern[str]) -> Needs:
    pyproject, setup_cfg, setup_py = folder.toml("pyproject.toml"), folder.ini("setup.cfg"), folder.text("setup.py")
    extras = [*table(pyproject, "project", "optional-dependencies"), *table(setup_cfg, "options.extras_require")]
    extras += table(pyproject, "tool", "setuptools", "dynamic", "optional-dependencies")
    extras += table(pyproject, "tool", "flit", "metadata", "requires-extra")
    if "extras_require" in setup_py:  # It is often computed. For an extra that is not there, pip only warns.
        extras += re.findall(r"""["']([\w-]{3,20})["'](?: ?:|\] ?=)""", setup_py)
        extras += re.findall(r"\b(\w{3,20})=[\[(]", setup_py)
    needs = Needs(_matching(kind, extras), _matching(kind, table(pyproject, "dependency-groups")), _files(folder, kind))

    packages = []
    pdm, hatch = table(pyproject, "tool", "pdm", "dev-dependencies"), table(pyproject, "tool", "hatch", "envs")
    for name in _matching(kind, pdm):
        packages += strings(pdm, name)
    for name in [*_matching(kind, hatch), "hatch-test" if kind is _TEST else "default"]:
        packages += strings(hatch, name, "dependencies") + strings(hatch, name, "extra-dependencies")
        needs.extras += _names(strings(hatch, name, "features"))
    if kind is _TEST:
        packages += strings(setup_cfg, "options", "tests_require") + _tests_require(setup_py)
    needs.packages = _requirements(packages)
    return needs


def _files(folder: Folder, kind: re.Pattern[str]) -> list[str]:
    """Return the requirements files of this kind. An `.in` file counts only where it has not been compiled."""
    found = []
    for name in folder.files():
        if match := _REQUIREMENTS_FILE.fullmatch(name):
            is_compiled = name.endswith(".in") and folder.has(f"{name.removesuffix('.in')}.txt")
            if kind.fullmatch(match[1] or match[2] or match[3]) and not is_compiled:
                found.append(name)
    return _few(found)


def _tests_require(setup_py: str) -> list[str]:
    variable = re.search(r"\btests_require ?= ?(\w+)", setup_py)
    name = variable[1] if variable else "tests_require"
    found = re.search(rf"\b{name} ?= ?[\[(]((?:[^\[\]()]|\[\w*\]){{0,2000}})", setup_py)
    return [text for _, text in re.findall(r"""(["'])(.*?)\1""", found[1])] if found else []


def _of_tox(folder: Folder) -> Needs:
    """Return what tox installs for every test run. A line for only some, such as `py38: mock`, matches nothing here."""
    pyproject = folder.toml("pyproject.toml")
    env = table(folder.ini("tox.ini"), "testenv") or table(folder.toml("tox.toml"), "env_run_base")
    env = env or table(pyproject, "tool", "tox", "env_run_base")
    lines = [line.partition(" #")[0].strip() for line in strings(env, "deps")]
    files = [re.sub(r"^-r ?(\{(toxinidir|tox_root)\}/)?", "", line) for line in lines if line.startswith("-r")]
    groups = table(pyproject, "dependency-groups")
    return Needs(
        _names(name.strip() for line in strings(env, "extras") if ":" not in line for name in line.split(",")),
        [name for name in _names(strings(env, "dependency_groups")) if name in groups],
        [name for name in files if re.fullmatch(r"\w[\w./-]*", name, re.ASCII) and folder.has(name)],
        _requirements(lines),
    )


def _matching(kind: re.Pattern[str], names: Iterable[str]) -> list[str]:
    return _few(filter(kind.fullmatch, names))


def _names(texts: Iterable[str]) -> list[str]:
    return _few(text for text in texts if re.fullmatch(_NAME, text, re.ASCII))


def _requirements(lines: Iterable[str]) -> list[str]:
    return _few(line for line in lines if len(line) <= _MAX_LENGTH and _REQUIREMENT.fullmatch(line))


def _few(items: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(items))[:_MAX_ITEMS]
