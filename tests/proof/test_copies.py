"""A project that is also installed in the user's venv. tests/projects has real ones, installed by pip."""

import json
from pathlib import Path

import pytest

from tests.rig.tools import tool
from tests.work.bench import shell, write

CHECK = "python -c 'import calc.core, single; assert calc.core.VALUE == single.VALUE == 2'"


def sources(value):
    return {"calc/__init__.py": "", "calc/core.py": f"VALUE = {value}\n", "single.py": f"VALUE = {value}\n"}


@pytest.fixture
def repo(either):
    files = {f"src/{name}": text for name, text in sources(1).items()}
    return either.repo(files | {"pyproject.toml": '[project]\nname = "My.Calc"\n', ".gitignore": ".venv\n"})


def activate(bench, venv):
    """Returns its site folder."""
    shell(bench.folder, f"{tool('python3')} -m venv --without-pip {venv}")
    bench.on_path(venv / "bin")
    return next(venv.glob("lib/*/site-packages"))


@pytest.mark.parametrize("source", ["project", "another-worktree"])
def test_an_editable_install_leads_to_the_workspace(either, repo, source):
    folder = either.folder / source
    write(folder / "src", sources(1))
    origin = {"url": folder.as_uri(), "dir_info": {"editable": True}}
    site = activate(either, Path(repo.path, ".venv"))
    write(site, {"calc.pth": f"{folder}/src\n", "my_calc-1.dist-info/direct_url.json": json.dumps(origin)})

    fix = f"sed -i s/1/2/ src/calc/core.py src/single.py && {CHECK}"
    result = either.run(fix, repo=repo, verify=CHECK, setup="python -m venv --without-pip .venv").result

    assert (result.verdict, result.files_changed) == ("proven", ("src/calc/core.py", "src/single.py")), result.summary


@pytest.mark.parametrize("broken", ["src/calc/core.py", "src/single.py"])
def test_an_installed_copy_decides_nothing(either, repo, broken):
    write(activate(either, either.folder / "venv"), sources(2))
    fix = "sed -i s/1/2/ src/calc/core.py src/single.py"

    fixed, bad = (either.run(s, repo=repo, verify=CHECK).result for s in (fix, f"{fix}; echo 1/0 > {broken}"))

    assert (fixed.verdict, bad.verdict) == ("proven", "failed")


def test_copies_of_a_monorepos_packages_lead_to_the_workspace_whatever_their_shape(boxed):
    sources = {"pkgs/a/pyproject.toml": 'name = "small"', "pkgs/a/small/__init__.py": "", "pkgs/a/spread/old.py": ""}
    installed = (
        "small/__init__.py",
        "small/_version.py",
        "small/removed.py",
        "spread/old.py",
        "small-1.dist-info/RECORD",
    )
    write(activate(boxed, boxed.folder / "venv"), dict.fromkeys(installed, ""))
    script = "touch pkgs/a/{small,spread}/new.py; python -c 'import small.new, spread.new; print(1)'"

    assert boxed.output(script, repo=boxed.repo(sources)) == "1"


def test_a_package_that_only_shares_a_name_is_left_alone(boxed):
    repo = boxed.repo({"pyproject.toml": "", "alembic/__init__.py": "", "alembic/env.py": ""})
    write(activate(boxed, boxed.folder / "venv"), {f"alembic/{name}.py": "" for name in ("__init__", "op", "config")})

    assert boxed.output("python -P -c 'import alembic.op; print(1)'", repo=repo) == "1"


def test_the_checkouts_path_shows_the_workspace_and_nothing_of_the_users(boxed):
    repo = boxed.repo({"bin/tool": "#!/bin/sh\necho old\n", ".gitignore": ".env\n.venv\n"})
    write(Path(repo.path), {".env": "private", ".venv/notes": "private"})
    activate(boxed, Path(repo.path, ".venv"))
    boxed.on_path(Path(repo.path, "bin"))
    script = (
        f"sed -i s/old/new/ bin/tool; tool; cat {repo.path}/{{.env,.venv/notes}}; touch {repo.path}/a || echo refused"
    )

    assert boxed.output(script, repo=repo).split() == ["new", "refused"]
    assert shell(repo.path, "git status --short") == ""
