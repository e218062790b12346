"""uv, Poetry and pip. Each leaves an active `.venv` in which the project is editable.

What the user has installed stays visible behind it, since their check may need more than the repo declares.
"""

import re
import shlex
from typing import Any

from dispatcher.spawn.inference.plan import Chore, Plan, if_missing, leaving_no, unless
from dispatcher.spawn.inference.python_needs import (
    locked_needs,
    main_requirements,
    needs_all_extras,
    needs_of_tests,
    uses_pytest,
)
from dispatcher.spawn.inference.tree import Folder, dig, is_member, string, strings, table

_CREATE, _ACTIVATE = "python3 -m venv .venv", ". .venv/bin/activate"
# The name sorts after those of editable installs, so the workspace comes first.
_LINKS = '"$(echo .venv/lib/*/site-packages)/zz-yours.pth"'
# The path by itself lets pip keep the folder out of its builds. `addsitedir` follows the user's editable installs.
_SHOW_YOURS = Chore(
    """python3 -c 'import site; [print(f"{p}\\nimport site; site.addsitedir({p!r})")"""
    f" for p in site.getsitepackages()]' > {_LINKS}"
)
# For a repo that says what its tests need. The pytest plugins of a machine's own Python could only do harm there.
_SHOW_YOUR_VENV = unless('[ -z "$VIRTUAL_ENV$CONDA_PREFIX" ]', _SHOW_YOURS)
_HAS_PYTEST = "[ -e .venv/bin/pytest ]"
# pip does not install what the user has, and their `pytest` would not see the new venv.
_OWN_PYTEST = unless(
    _HAS_PYTEST,
    r"printf '#!/usr/bin/env python\nimport pytest\nraise SystemExit(pytest.main())\n' > .venv/bin/pytest",
    "chmod +x .venv/bin/pytest",
)
# A pinned pytest may be too old for the user's plugins. The set-up then fails, which leaves the job with their venv.
_START_PYTEST = Chore("pytest -VV -c /dev/null --noconftest")


def python(folder: Folder) -> Plan | None:
    pyproject = folder.toml("pyproject.toml")
    root = _uv_workspace(folder) if "project" in pyproject else folder
    is_poetry = bool(table(pyproject, "tool", "poetry"))
    needs_uv = {"workspace", "sources", "dev-dependencies"} & table(root.toml("pyproject.toml"), "tool", "uv").keys()
    # Poetry 1 describes a project where uv does not look, so a uv.lock beside it is a stray one.
    is_only_poetry = is_poetry and "project" not in pyproject
    if folder.has("pyproject.toml") and root.has("uv.lock") and not is_only_poetry:
        steps = _uv(folder, root)
    elif is_poetry or (pyproject and folder.has("poetry.lock")):
        root, steps = folder, _poetry(folder, pyproject)
    elif needs_uv:
        steps = _uv(folder, root)
    elif not (steps := _pip(folder, pyproject)):
        return None
    return Plan(root, steps, _check(folder))


def _check(folder: Folder) -> str | None:
    if uses_pytest(folder):
        return "pytest -q"
    if folder.has("manage.py"):
        return "python manage.py test"
    return "python -m unittest" if folder.has("test.py", "tests.py") else None


def _uv_workspace(folder: Folder) -> Folder:
    if folder.has("uv.lock"):
        return folder
    for root in folder.parents():
        workspace = table(root.toml("pyproject.toml"), "tool", "uv", "workspace")
        if is_member(folder, root, strings(workspace, "members"), strings(workspace, "exclude")):
            return root
    return folder


def _uv(folder: Folder, root: Folder) -> list[str]:
    pyproject = root.toml("pyproject.toml")
    needs = [locked_needs(root), locked_needs(folder)]
    options = ["--all-packages"] if table(pyproject, "tool", "uv", "workspace") else []
    extras = [f"--extra {name}" for each in needs for name in each.extras]
    options += ["--all-extras"] if needs_all_extras(root) else extras
    options += [f"--group {name}" for each in needs for name in each.groups]
    sync = " ".join(["uv sync", *(["--frozen"] if root.has("uv.lock") else []), *dict.fromkeys(options)])
    steps = [_install_tool("uv")]
    if any(each.has(".python-version") for each in (root, *root.parents())):
        # uv would fetch a missing Python from GitHub's releases, which a box seldom reaches.
        steps.append(unless("uv python find", "export UV_PYTHON=python3"))
    steps += [sync if root.has("uv.lock") else leaving_no("uv.lock", sync), _SHOW_YOUR_VENV, _ACTIVATE]
    if uses_pytest(folder):
        steps.append(unless(_HAS_PYTEST, "uv pip install pytest"))
    return steps


def _poetry(folder: Folder, pyproject: dict[str, Any]) -> list[str]:
    needs = locked_needs(folder)
    optional = [name for name in needs.groups if dig(pyproject, "tool", "poetry", "group", name, "optional")]
    options = ["--all-extras"] if needs_all_extras(folder) else [f"--extras {name}" for name in needs.extras]
    options += [f"--with {name}" for name in optional]
    if not _has_poetry_package(folder, pyproject):
        options.append("--no-root")
    install = " ".join(["VIRTUAL_ENV=$PWD/.venv poetry install -n", *options])
    steps = [_install_tool("poetry"), _CREATE]
    steps.append(install if folder.has("poetry.lock") else leaving_no("poetry.lock", install))
    if uses_pytest(folder):
        steps.append(unless(_HAS_PYTEST, ".venv/bin/pip install -q pytest"))
    # Only now, since Poetry would try to replace what it sees of the user's.
    return [*steps, _SHOW_YOUR_VENV, _ACTIVATE]


def _has_poetry_package(folder: Folder, pyproject: dict[str, Any]) -> bool:
    """Return whether there is a package to install. Many applications have none, and Poetry then fails."""
    poetry = table(pyproject, "tool", "poetry")
    module = re.sub(r"[-_.]+", "_", string(pyproject, "project", "name") or string(poetry, "name")).lower()
    places = (f"{module}/", f"{module}.py", f"src/{module}/", f"src/{module}.py")
    return "packages" in poetry or any(name.startswith(places) for name in folder.files())


def _install_tool(name: str) -> str:
    """Return the step that gives it a venv of its own: the user's is read-only, and the project's is not its place."""
    venv = f"~/.{name}-venv"
    return if_missing(name, f"python3 -m venv {venv}", f"{venv}/bin/pip install -q {name}", f"PATH=$PATH:{venv}/bin")


def _pip(folder: Folder, pyproject: dict[str, Any]) -> list[str]:
    if not folder.has("pyproject.toml", "setup.py", "setup.cfg") and folder.is_aside:
        return []
    is_package, needs = _is_package(folder, pyproject), needs_of_tests(folder)
    files = list(dict.fromkeys(main_requirements(folder) + needs.files))
    is_set_for_pytest = not folder.path and (dig(pyproject, "tool", "pytest") or folder.has("pytest.ini"))
    if not (is_package or files or needs.groups or needs.packages or is_set_for_pytest):
        return []
    # One file at a time, since hashes in one would be demanded of everything.
    installs = [["-r", name] for name in files]
    arguments = []
    if is_package:
        arguments += ["-e", f".[{','.join(needs.extras)}]" if needs.extras else "."]
    arguments += [word for name in needs.groups for word in ("--group", name)]
    wants_pytest = uses_pytest(folder)
    arguments += dict.fromkeys([*needs.packages, *(["pytest"] if wants_pytest else [])])
    if needs.groups:
        installs.append(["pip>=25.1"])
    steps = [_CREATE, _SHOW_YOUR_VENV if needs else _SHOW_YOURS, _ACTIVATE]
    steps += [f"pip install -q {shlex.join(words)}" for words in (*installs, arguments) if words]
    if wants_pytest:
        steps += [_OWN_PYTEST, _START_PYTEST] if files else [_OWN_PYTEST]
    return steps


def _is_package(folder: Folder, pyproject: dict[str, Any]) -> bool:
    if "project" in pyproject or dig(pyproject, "tool", "flit", "metadata"):
        return True
    if dig(folder.ini("setup.cfg"), "metadata", "name"):
        return folder.has("pyproject.toml", "setup.py")
    return bool(re.search(r"setuptools|distutils|\bsetup\(", folder.text("setup.py")))
