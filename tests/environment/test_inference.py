"""The set-up and the check that a repo's files lead to. tests/projects runs such commands for real."""

import json
import subprocess

import pytest

from dispatcher.spawn.inference import Inferred, infer
from dispatcher.spawn.inference.plan import leaving_no

PROJECT = '[project]\nname = "app"\n'
POETRY = '[tool.poetry]\nname = "my-app"\n'
SETUP_PY = "from setuptools import setup\n"
TESTS = {"tests/test_app.py": ""}
BERRY_LOCK = "# A comment\n\n__metadata:\n  version: 8\n"
NPM_CI = "npm ci --no-audit --no-fund"
NPM_INSTALL = "npm install --no-package-lock --no-audit --no-fund"


def package(**fields):
    return json.dumps({"devDependencies": {"c8": "8"}} | fields)


def inferred(files, folder=".", reads=None):
    def read(path):
        if reads is not None:
            reads.append(path)
        return files[path] if isinstance(files[path], bytes) else files[path].encode()

    return infer(files, read, folder)


def steps(files, folder="."):
    return inferred(files, folder).setup.split(" &&\n")


def pip_installs(files, folder="."):
    prefix = "pip install -q "
    return [step.removeprefix(prefix) for step in steps(files, folder) if step.startswith(prefix)]


PIP = {
    "a bare package": ({"pyproject.toml": PROJECT}, ["-e ."]),
    "pytest declared nowhere": ({"pyproject.toml": PROJECT, **TESTS}, ["-e . pytest"]),
    "a test extra, not the dev one": (
        {"pyproject.toml": PROJECT + "[project.optional-dependencies]\ntests = []\ndev = []\ndocs = []"},
        ["-e '.[tests]'"],
    ),
    "only a dev extra": ({"pyproject.toml": PROJECT + "optional-dependencies.dev = []"}, ["-e '.[dev]'"]),
    "a group": (
        {"pyproject.toml": PROJECT + "[dependency-groups]\ntest = []\nlint = []"},
        ["'pip>=25.1'", "-e . --group test"],
    ),
    "setup.cfg": (
        {"setup.py": SETUP_PY, "setup.cfg": "[options.extras_require]\ntesting =\n  mock\n"},
        ["-e '.[testing]'"],
    ),
    "setup.py's extras": ({"setup.py": SETUP_PY + "setup(extras_require={'test': T})"}, ["-e '.[test]'"]),
    "tests_require": (
        {"setup.py": SETUP_PY + "T = ['mock>=2', 'a[b]']\nsetup(tests_require=T)"},
        ["-e . 'mock>=2' 'a[b]'"],
    ),
    "tox": (
        {
            "setup.py": SETUP_PY,
            "ci/run.txt": "",
            "tox.ini": "[testenv]\nextras = cli\ndeps =\n  mock<5 # why\n  py27: old\n  -r{toxinidir}/ci/run.txt",
        },
        ["-r ci/run.txt", "-e '.[cli]' 'mock<5'"],
    ),
    "hatch": ({"pyproject.toml": PROJECT + '[tool.hatch.envs.default]\ndependencies = ["mock"]'}, ["-e . mock"]),
    "an application": (
        {"requirements.txt": "", "requirements-dev.txt": "", "requirements-docs.txt": ""},
        ["-r requirements.txt", "-r requirements-dev.txt"],
    ),
    "a folder of requirements": (
        dict.fromkeys(f"requirements/{name}" for name in ("base.txt", "dev.txt", "tests.in", "tests.txt")),
        ["-r requirements/base.txt", "-r requirements/tests.txt"],
    ),
    "only tool settings": ({"pyproject.toml": "[tool.ruff]", "requirements.txt": ""}, ["-r requirements.txt"]),
    "only pytest's settings": ({"pyproject.toml": "[tool.pytest.ini_options]\na = 1"}, ["pytest"]),
    "Django's own runner": ({"requirements.txt": "", "manage.py": "", "shop/tests.py": ""}, ["-r requirements.txt"]),
    "BOM and CRLF": (
        {"pyproject.toml": ("\ufeff" + PROJECT + "optional-dependencies.test = []").replace("\n", "\r\n")},
        ["-e '.[test]'"],
    ),
}


@pytest.mark.parametrize(("files", "installs"), PIP.values(), ids=PIP)
def test_pip_installs_what_the_tests_need(files, installs):
    assert pip_installs(files) == installs
    assert ". .venv/bin/activate" in steps(files)


UV_WORKSPACE = {
    "pyproject.toml": '[tool.uv.workspace]\nmembers = ["libs/*"]\nexclude = ["libs/old"]',
    "uv.lock": "",
    "libs/a/pyproject.toml": PROJECT + "optional-dependencies.test = []",
    "libs/old/pyproject.toml": PROJECT,
}
POETRY_INSTALL = "VIRTUAL_ENV=$PWD/.venv poetry install -n"
NODE = {"package.json": package()}
TOOLS = {
    "uv": (
        {"pyproject.toml": PROJECT + "[dependency-groups]\ntests = []", "uv.lock": ""},
        "uv sync --frozen --group tests",
    ),
    "the extras that the repo's own CI installs": (
        {
            "pyproject.toml": PROJECT + "optional-dependencies.yaml = []",
            "uv.lock": "",
            ".github/workflows/ci.yml": "- run: uv sync --locked --all-extras",
        },
        "uv sync --frozen --all-extras",
    ),
    "uv over Poetry 2": ({"pyproject.toml": PROJECT + POETRY, "uv.lock": "", "poetry.lock": ""}, "uv sync --frozen"),
    "uv with no lock": (
        {"pyproject.toml": PROJECT + "[tool.uv.sources]"},
        "([ -e uv.lock ] || trap 'rm -f uv.lock' EXIT; uv sync)",
    ),
    "Poetry 1 over uv": ({"pyproject.toml": POETRY, "poetry.lock": "", "uv.lock": "", "my_app.py": ""}, POETRY_INSTALL),
    "a Poetry application": (
        {"pyproject.toml": POETRY + "group.test.optional = true", "poetry.lock": ""},
        f"{POETRY_INSTALL} --with test --no-root",
    ),
    "Poetry with no lock": (
        {"pyproject.toml": POETRY, "src/my_app/__init__.py": ""},
        f"([ -e poetry.lock ] || trap 'rm -f poetry.lock' EXIT; {POETRY_INSTALL})",
    ),
    "npm": (NODE | {"package-lock.json": ""}, NPM_CI),
    "npm with no lock": (NODE, NPM_INSTALL),
    "pnpm over a stray npm": (NODE | {"pnpm-lock.yaml": "", "package-lock.json": ""}, "pnpm install --frozen-lockfile"),
    "an old pnpm": (NODE | {"pnpm-lock.yaml": "lockfileVersion: '6.0'"}, "npm install -g pnpm@8"),
    "a pinned pnpm": ({"package.json": package(packageManager="pnpm@9.1.0+sha512.ab")}, "npm install -g pnpm@9.1.0"),
    "pnpm with no lock": ({"package.json": package(packageManager="pnpm@9.1.0")}, "pnpm install --no-lockfile"),
    "the pinned one over a stray lock": (
        {"package.json": package(packageManager="npm@10.0.0"), "yarn.lock": "", "package-lock.json": ""},
        NPM_CI,
    ),
    "Yarn 1": (NODE | {"yarn.lock": "# yarn lockfile v1"}, "yarn install --frozen-lockfile"),
    "Yarn berry": (NODE | {"yarn.lock": BERRY_LOCK}, "yarn install --immutable"),
    "a pinned berry": (
        {"package.json": package(packageManager="yarn@4.5.0"), "yarn.lock": BERRY_LOCK},
        "npm install -g @yarnpkg/cli-dist@4.5.0",
    ),
    "a berry in the repo": (
        NODE | {"yarn.lock": BERRY_LOCK, ".yarnrc.yml": "yarnPath: .yarn/y.cjs", ".yarn/y.cjs": ""},
        "{ command -v yarn || npm install -g yarn@1; }",
    ),
    "cargo": ({"Cargo.toml": "", "Cargo.lock": ""}, "cargo fetch --locked"),
    "cargo with no lock": ({"Cargo.toml": ""}, "([ -e Cargo.lock ] || trap 'rm -f Cargo.lock' EXIT; cargo fetch)"),
    "go": ({"go.mod": ""}, "go mod download"),
    "maven": ({"pom.xml": ""}, "mvn -B -q org.apache.maven.plugins:maven-dependency-plugin:3.8.1:go-offline"),
}


@pytest.mark.parametrize(("files", "step"), TOOLS.values(), ids=TOOLS)
def test_the_repos_own_tool_installs(files, step):
    assert step in steps(files)


def test_every_command_is_bash():
    scripts = [inferred(files | TESTS).setup for files, _ in (*PIP.values(), *TOOLS.values())]

    assert subprocess.run(["bash", "-n"], input="\n".join(scripts), text=True).returncode == 0


@pytest.mark.parametrize(
    "files",
    [
        {},
        TESTS,
        {"pyproject.toml": "[tool.black]", "setup.cfg": "[flake8]"},
        {"setup.py": "print('Welcome to the game')"},
        {"package.json": '{"type": "module"}'},
        NODE | {"bun.lock": ""},
        NODE | {"node_modules/c8/index.js": ""},
        {"docs/requirements.txt": "", "examples/package.json": package()},
        {"a/go.mod": "", "b/go.mod": ""},
    ],
    ids=repr,
)
def test_nothing_is_inferred_without_a_project(files):
    assert inferred(files) == Inferred()


NPM_WORKSPACE = {
    "package.json": package(workspaces=["apps/*", "!apps/old"]),
    "package-lock.json": "",
    **{f"apps/{name}/package.json": package() for name in ("web", "old", "web/demo")},
}
PNPM_WORKSPACE = {
    "pnpm-workspace.yaml": "packages:\n- 'apps/**'",
    "pnpm-lock.yaml": "",
    "apps/a/package.json": package(),
}
CARGO_WORKSPACE = {
    "Cargo.toml": '[workspace]\nexclude = ["fuzz"]',
    "Cargo.lock": "",
    "a/Cargo.toml": "",
    "fuzz/Cargo.toml": "",
}
MAVEN_MODULES = {"pom.xml": "<module>core</module>", "core/pom.xml": "", "other/pom.xml": ""}


@pytest.mark.parametrize(
    ("files", "folder", "moves", "command"),
    [
        ({"go.mod": "", "a/go.mod": "", "a/b/c.go": ""}, "a/b", ["cd .."], "go mod download"),
        ({"setup.py": SETUP_PY, "tests/requirements.txt": ""}, "tests", ["cd .."], "-r tests/requirements.txt"),
        ({"setup.py": SETUP_PY, "a/pyproject.toml": "[tool.ruff]"}, "a", ["cd .."], "-e ."),
        (UV_WORKSPACE, "libs/a", ["cd ../.."], "uv sync --frozen --all-packages --extra test"),
        (UV_WORKSPACE, "libs/old", [], "pip install -q -e ."),
        (NPM_WORKSPACE, "apps/web", ["cd ../.."], NPM_CI),
        (NPM_WORKSPACE, "apps/old", [], NPM_INSTALL),
        (NPM_WORKSPACE, "apps/web/demo", [], NPM_INSTALL),
        (PNPM_WORKSPACE, "apps/a", ["cd ../.."], "pnpm install --frozen-lockfile"),
        (CARGO_WORKSPACE, "a", ["cd .."], "cargo fetch --locked"),
        (CARGO_WORKSPACE, "fuzz", [], "rm -f Cargo.lock"),
        (MAVEN_MODULES, "core", ["cd .."], "mvn"),
        (MAVEN_MODULES, "other", [], "mvn"),
    ],
)
def test_the_nearest_project_is_installed_from_its_workspace(files, folder, moves, command):
    assert [step for step in steps(files, folder) if step.startswith("cd ")] == moves
    assert command in inferred(files, folder).setup


def test_two_ecosystems_get_both():
    tested = package(scripts={"test": "c8"})
    together = inferred({"go.mod": "", "package.json": tested})
    apart = inferred({"api/go.mod": "", "web app/package.json": tested})

    assert together[:2] == (f"{NPM_INSTALL} &&\ngo mod download", "npm test && go test ./...")
    assert apart.setup == f"cd './web app' &&\n{NPM_INSTALL} &&\ncd ../api &&\ngo mod download"
    assert apart.check == "(cd './web app' && npm test) && (cd ./api && go test ./...)"


@pytest.mark.parametrize(
    ("files", "check"),
    [
        ({"pyproject.toml": PROJECT, **TESTS}, "pytest -q"),
        ({"pyproject.toml": PROJECT}, None),
        ({"requirements.txt": "", "tests.py": ""}, "python -m unittest"),
        ({"requirements.txt": "", "manage.py": ""}, "python manage.py test"),
        ({"package.json": package(scripts={"test": "jest"}), "yarn.lock": ""}, "yarn test"),
        ({"package.json": package(scripts={"test": 'echo "Error: no test specified" && exit 1'})}, None),
        ({"Cargo.toml": ""}, "cargo test"),
        ({"pom.xml": "", "mvnw": ""}, "./mvnw test"),
    ],
)
def test_a_check_is_suggested_where_there_are_tests(files, check):
    assert inferred(files).check == check


def test_only_manifests_are_read_and_each_once():
    reads = []

    inferred(UV_WORKSPACE | {"libs/a/test_a.py": "", "package.json": ""}, "libs/a", reads)

    assert sorted(reads) == ["libs/a/pyproject.toml", "pyproject.toml"]


def test_text_from_the_repo_stays_text(tmp_path):
    odd = "test$(touch ran)`touch ran`'\"; touch ran #"
    name = json.dumps(odd)
    python = {
        "pyproject.toml": f"{PROJECT}optional-dependencies.{name} = []\n[dependency-groups]\n{name} = []",
        "tox.ini": f"[testenv]\nextras = {odd}\ndeps =\n  {odd}\n  -r {odd}\n  --pre\n  a>1; os_name == 'posix'",
        f"requirements-{odd}.txt": "",
        odd: "",
    }
    node = {"package.json": package(packageManager=f"pnpm@9{odd}")}
    for files in (python, python | {"uv.lock": ""}, python | {"poetry.lock": ""}, node):
        assert "touch" not in inferred(files).setup
    assert pip_installs(python) == ["""-e . 'a>1; os_name == '"'"'posix'"'"''"""]

    (tmp_path / f"-{odd}").mkdir()
    script = f"go() {{ pwd; }}; {inferred({f'-{odd}/go.mod': ''}).setup}"
    done = subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True, text=True)

    assert (done.stdout, list(tmp_path.rglob("ran"))) == (f"{tmp_path}/-{odd}\n", [])


BROKEN = {
    "empty": b"",
    "binary": bytes(range(256)),
    "UTF-16": package().encode("utf-16")[:-1],
    "a list": b"[1]",
    "nested": b'{"a":\n' * 2000,
    "nested TOML": b"a = " + b"[\n" * 2000,
    "a key of many parts": b"a." * 100_000 + b"a = 1",
    "a long number": b"9" * 5000,
    "a long line": b"[testenv]\ndeps = " + b"a " * 50_000,
    "a stray line": b"[testenv]\n  x\n=\n y",
    "wrong JSON types": b'{"workspaces": [1, {}, ""], "scripts": 1, "packageManager": [], "engines": 2}',
    "wrong TOML types": b"project=1\nworkspace=2\ndependency-groups=[1]\n[tool]\npoetry.group=3\nuv.workspace=4",
    "YAML aliases": b"packages: &a [*a, *b]\nyarnPath: {? [1]: 2}",
}
MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "tox.ini", "tox.toml", "package.json", "Cargo.toml", "pom.xml")


@pytest.mark.parametrize("data", BROKEN.values(), ids=BROKEN)
def test_a_broken_manifest_does_not_stop_the_rest(data):
    for more in ([], ["uv.lock", "pnpm-workspace.yaml"], ["poetry.lock", "yarn.lock", ".yarnrc.yml"]):
        files = {f"{folder}{name}": data for folder in ("", "a/") for name in (*MANIFESTS, *more)}

        assert "go mod download" in steps(files | {"a/go.mod": "", "a/package.json": package()}, "a")
        assert "go mod download" in steps(files | {"go.mod": ""})


@pytest.mark.parametrize("has_lock", [True, False])
def test_only_a_lock_file_that_the_setup_made_is_removed(tmp_path, has_lock):
    if has_lock:  # As a patch may bring it.
        (tmp_path / "a.lock").touch()

    subprocess.run(["bash", "-c", leaving_no("a.lock", "touch a.lock")], cwd=tmp_path, check=True)

    assert (tmp_path / "a.lock").exists() == has_lock


def test_people_are_shown_the_main_steps():
    found = inferred({"pyproject.toml": PROJECT + "[tool.uv.sources]", ".python-version": "3.12"})

    assert found.gist == "uv sync && . .venv/bin/activate" and "command -v uv" in found.setup
