"""Fill .tools/ with everything that the tests need, so that they can run with no network."""

import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.projects.catalog import PROJECTS
from tests.rig import real_model, to_gguf
from tests.rig.layout import (
    AGENTS,
    CONDA,
    GRAPHQL_SCHEMA,
    LLAMA,
    LOCKED_WHEELS,
    NOTIFY_REQUIREMENTS,
    NPM_PACKAGES,
    OPENAPI,
    PINS,
    PROJECT_NPM_PACKAGES,
    PROJECT_VENV,
    PROJECT_WHEELS,
    REAL_MODEL,
    RELEASES,
    ROOT,
    RUNTIME_REQUIREMENTS,
    TEST_REQUIREMENTS,
    TOOLCHAINS,
    TOOLS,
    VENV,
    WHEELS,
    WHY_NO_REAL_MODEL,
    WORKFLOW_PARSER,
)

CONDA_PINS = ["act==0.2.87", "actionlint==1.7.12", "git-lfs==3.7.1", "nodejs==24.16.0"]
if sys.platform == "linux":
    CONDA_PINS.append("bubblewrap==0.11.1")
# Each has a prefix of its own, whose whole `bin` goes on the PATH of a test that asks for it.
TOOLCHAIN_PINS = {
    "postgres": ["postgresql==18.6"],
    "maven": ["maven==3.9.16", "openjdk==25.0.2"],
    "managed-python": ["python==3.12.12", "pip==25.3"],
    "old-maven": ["maven==3.8.6", "openjdk==11.0.30"],
    "gradle": ["gradle==8.11.1", "openjdk==17.0.18"],
    "go": ["go-nocgo==1.26.3"],
    "cargo": ["rust==1.96.0"],
    "pnpm": ["pnpm==10.33.0", "yarn==1.22.22", "nodejs==24.16.0"],
    "berry": ["yarn==4.13.0", "nodejs==24.16.0"],
    "poetry": ["poetry==2.5.1", "python==3.12.12"],
    "gitea": ["gitea==1.25.5"],
}
CI_TOOLCHAINS = ("postgres", "maven", "managed-python", "gitea")
OPENAPI_PIN = "@octokit/openapi@24.0.0"
GRAPHQL_PIN = "@octokit/graphql-schema@16.0.0"
# GitHub's own parser of workflows, and all that it depends on.
WORKFLOW_PARSER_PINS = [
    "@actions/workflow-parser@0.3.61",
    "@actions/expressions@0.3.61",
    "cronstrue@2.61.0",
    "yaml@2.9.1",
]
# The agents that the loopback npm registry serves.
SERVED_AGENTS = ("claude", "codex")
OPERATIONS = ROOT / "tests/rig/github/operations.txt"
PROJECT_WHEEL_PINS = ROOT / "tests/projects/wheels.txt"
LOCKED_PINS = ROOT / "tests/projects/locked-wheels.txt"
PROJECT_NPM_PINS = ROOT / "tests/projects/npm-packages.txt"

PYTHON = VENV / "bin/python"
PIP = (PYTHON, "-m", "pip", "--quiet", "--disable-pip-version-check")

CONDA_INSTALL = """
import asyncio, os, sys
from rattler import VirtualPackage, install, solve

async def main(prefix, cache, *specs):
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=prefix, cache_dir=cache, show_progress=False)

asyncio.run(main(*sys.argv[1:]))
os._exit(0)  # Do not wait for rattler's native threads at interpreter shutdown.
"""


class FetchError(Exception):
    """A download or an install failed."""


def fetch_all(*, agents: bool) -> None:
    """Bring .tools/ up to date with the pins. A part that is up to date costs one small read."""
    runtime = RUNTIME_REQUIREMENTS.read_text()
    _ensure("venv", [ROOT, runtime, TEST_REQUIREMENTS.read_text()], _make_venv)
    _ensure("conda", [ROOT, *CONDA_PINS], lambda: _install_from_conda(CONDA, CONDA_PINS))
    with ThreadPoolExecutor(3) as pool:
        parts = [pool.submit(_ensure_agent, name) for name in PINS if agents]
        if agents:  # Only slow tests use the real projects, too.
            parts.append(pool.submit(_ensure_projects))
            toolchains = TOOLCHAIN_PINS if os.environ.get("WHOLE_TABLES") else CI_TOOLCHAINS
            parts += [pool.submit(_ensure_toolchain, name) for name in toolchains]
            if os.environ.get("WHOLE_TABLES"):
                parts.append(pool.submit(_ensure_real_model))
        parts.append(pool.submit(_ensure, "wheels", [runtime, NOTIFY_REQUIREMENTS.read_text()], _download_wheels))
        parts.append(pool.submit(_ensure, "openapi", [OPENAPI_PIN, OPERATIONS.read_text()], _extract_openapi))
        parts.append(pool.submit(_ensure, "graphql-schema", [GRAPHQL_PIN], _extract_graphql_schema))
        parts.append(pool.submit(_ensure, "workflow-parser", [*WORKFLOW_PARSER_PINS], _install_workflow_parser))
    for part in parts:
        part.result()


def _ensure(name: str, inputs: list[object], make: Callable[[], None]) -> None:
    """Call `make` unless it has already finished for these inputs, here or in a concurrent test run."""
    stamp = TOOLS / "stamps" / name
    stamp.parent.mkdir(parents=True, exist_ok=True)
    wanted = hashlib.sha256(repr(inputs).encode()).hexdigest()
    with stamp.open("a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        if file.read() != wanted:
            print(f"fetching {name} into .tools/", file=sys.stderr, flush=True)
            file.truncate(0)
            make()
            file.write(wanted)


def _run(*command: object, env: dict[str, str] | None = None) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, env=env, cwd=TOOLS, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise FetchError(f"{' '.join(words)} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def _npm(*args: object) -> str:
    """Run the pinned npm with the user's registry settings."""
    env = {**os.environ, "PATH": f"{CONDA / 'bin'}:/usr/bin:/bin", "npm_config_update_notifier": "false"}
    return _run(CONDA / "bin/npm", *args, env=env)


def _install_from_npm(prefix: Path, pins: list[str]) -> None:
    """Install into an emptied folder, without running any install script."""
    shutil.rmtree(prefix, ignore_errors=True)
    prefix.mkdir(parents=True)
    _npm("install", "--prefix", prefix, "--ignore-scripts", "--no-audit", "--no-fund", *pins)


def _install_workflow_parser() -> None:
    _install_from_npm(WORKFLOW_PARSER, WORKFLOW_PARSER_PINS)


def _make_venv() -> None:
    if not PYTHON.exists():
        _run(sys.executable, "-m", "venv", "--clear", VENV)
    _run(*PIP, "install", "-r", RUNTIME_REQUIREMENTS, "-r", TEST_REQUIREMENTS)
    _run(*PIP, "install", "--no-deps", "--no-build-isolation", "--editable", ROOT)


def _install_from_conda(prefix: Path, pins: list[str]) -> None:
    with tempfile.TemporaryDirectory(dir=TOOLS) as cache:
        _run(PYTHON, "-c", CONDA_INSTALL, prefix, cache, *pins)


def _ensure_toolchain(name: str) -> None:
    def install() -> None:
        _install_from_conda(TOOLCHAINS / name, TOOLCHAIN_PINS[name])
        if name == "managed-python":  # As Debian and Ubuntu mark theirs (PEP 668).
            (TOOLCHAINS / name / "lib/python3.12/EXTERNALLY-MANAGED").write_text("[externally-managed]\n")

    _ensure(f"toolchain-{name}", [ROOT, *TOOLCHAIN_PINS[name]], install)


def _ensure_real_model() -> None:
    """Without the model hub only one test is lost, so leave the reason for its skip. The next run tries again."""
    if not real_model.HAS_LLAMA_BUILD:
        return
    inputs = [real_model.CHECKSUMS, real_model.LLAMA_PIN, Path(to_gguf.__file__).read_text()]
    try:
        _ensure("llama.cpp", [ROOT, real_model.LLAMA_PIN], lambda: _install_from_conda(LLAMA, [real_model.LLAMA_PIN]))
        _ensure("real-model", inputs, _make_real_model)
    except real_model.HubUnavailable as error:
        print(f"The test with a real model is skipped: {error}", file=sys.stderr)
        WHY_NO_REAL_MODEL.write_text(str(error))
    except real_model.WrongChecksum as error:
        raise FetchError(str(error)) from error
    else:
        WHY_NO_REAL_MODEL.unlink(missing_ok=True)


def _make_real_model() -> None:
    with tempfile.TemporaryDirectory(dir=TOOLS) as name:
        folder = Path(name)
        real_model.download(folder)
        to_gguf.convert(folder, folder / "bf16.gguf")
        # With 8-bit weights it writes five times as fast on a CPU that has no bfloat16 instructions.
        _run(LLAMA / "bin/llama-quantize", folder / "bf16.gguf", REAL_MODEL, "Q8_0")


def _download_wheels() -> None:
    shutil.rmtree(WHEELS, ignore_errors=True)
    _run(
        *PIP, "download", "--only-binary=:all:", "--dest", WHEELS, "-r", RUNTIME_REQUIREMENTS, "-r", NOTIFY_REQUIREMENTS
    )


def _ensure_agent(name: str) -> None:
    _ensure(name, [PINS[name]], lambda: _install_agent(name))
    if name in SERVED_AGENTS:
        _ensure(f"{name}-tarballs", [PINS[name]], lambda: _save_npm_packages(name))


def _install_agent(name: str) -> None:
    """Install one agent. Only its own install scripts run, none of its dependencies'."""
    prefix = AGENTS / name
    _install_from_npm(prefix, [PINS[name]])
    package = prefix / "node_modules" / PINS[name].rpartition("@")[0]
    with tempfile.TemporaryDirectory() as home:
        env = {"PATH": f"{CONDA / 'bin'}:/usr/bin:/bin", "HOME": home, "npm_config_update_notifier": "false"}
        _run(CONDA / "bin/npm", "run", "--prefix", package, "--if-present", "postinstall", env=env)


def _save_npm_packages(name: str) -> None:
    """Keep the manifest and the tarball of every package that installing this agent took on this platform."""
    folder = NPM_PACKAGES / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    installed = json.loads((AGENTS / name / "node_modules/.package-lock.json").read_text())["packages"]
    for path, entry in installed.items():
        # An aliased package has its real name in the entry.
        spec = f"{entry.get('name') or path.rpartition('node_modules/')[2]}@{entry['version']}"
        tarball = _npm("pack", "--silent", "--pack-destination", folder, spec).strip()
        (folder / tarball).with_suffix(".json").write_text(_npm("view", "--json", spec))


def _ensure_projects() -> None:
    releases = [(p.registry, p.name, version) for p in PROJECTS.values() for version in (p.older, p.newer)]
    _ensure("project-wheels", [ROOT, PROJECT_WHEEL_PINS.read_text()], _download_project_wheels)
    _ensure("project-locked-wheels", [LOCKED_PINS.read_text()], lambda: _download(LOCKED_PINS, LOCKED_WHEELS))
    _ensure("project-npm-packages", [PROJECT_NPM_PINS.read_text()], _save_project_npm_packages)
    _ensure("project-releases", [*releases], lambda: _download_releases(releases))


def _download(pins: Path, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    _run(*PIP, "download", "--only-binary=:all:", "--no-deps", "--dest", folder, "-r", pins)


def _download_project_wheels() -> None:
    """Also install them into a venv, which has uv for the tests and the build backends for `_download_releases`."""
    _download(PROJECT_WHEEL_PINS, PROJECT_WHEELS)
    _run(sys.executable, "-m", "venv", "--clear", PROJECT_VENV)
    _run(PROJECT_VENV / "bin/pip", "install", "--no-index", "--find-links", PROJECT_WHEELS, "-r", PROJECT_WHEEL_PINS)


def _save_project_npm_packages() -> None:
    shutil.rmtree(PROJECT_NPM_PACKAGES, ignore_errors=True)
    PROJECT_NPM_PACKAGES.mkdir(parents=True)
    specs = [line for line in PROJECT_NPM_PINS.read_text().splitlines() if not line.startswith("#")]
    _npm("pack", "--silent", "--pack-destination", PROJECT_NPM_PACKAGES, *specs)
    for tarball in PROJECT_NPM_PACKAGES.glob("*.tgz"):
        with tarfile.open(tarball) as archive:
            member = next(m for m in archive if m.name.partition("/")[2] == "package.json")
            tarball.with_suffix(".json").write_bytes(archive.extractfile(member).read())


def _download_releases(releases: list[tuple[str, str, str]]) -> None:
    shutil.rmtree(RELEASES, ignore_errors=True)
    RELEASES.mkdir(parents=True)
    for registry, name, version in releases:
        if registry == "npm":
            _npm("pack", "--silent", "--pack-destination", RELEASES, f"{name}@{version}")
        else:  # pip builds an sdist's metadata even to download it. Without isolation the pinned backends do that.
            options = ("--no-deps", "--no-binary=:all:", "--no-build-isolation", "--dest", RELEASES)
            _run(PROJECT_VENV / "bin/pip", "download", *options, f"{name}=={version}")


def _file_from_npm(pin: str, path: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        tarball = _npm("pack", "--silent", "--pack-destination", folder, pin).strip()
        with tarfile.open(Path(folder, tarball), "r|gz") as archive:
            return archive.extractfile(next(m for m in archive if m.name == f"package/{path}")).read()


def _extract_graphql_schema() -> None:
    GRAPHQL_SCHEMA.write_bytes(_file_from_npm(GRAPHQL_PIN, "schema.json"))


def _extract_openapi() -> None:
    """Keep the operations that the loopback GitHub serves, out of a description that takes seconds to load."""
    description = json.loads(_file_from_npm(OPENAPI_PIN, "generated/api.github.com.json"))
    wanted = OPERATIONS.read_text().split()
    operations = {
        operation["operationId"]: {**operation, "method": method.upper(), "path": path}
        for path, methods in description["paths"].items()
        for method, operation in methods.items()
        if operation["operationId"] in wanted
    }
    if unknown := set(wanted) - operations.keys():
        raise FetchError(f"{OPERATIONS.name} lists what {OPENAPI_PIN} lacks: {', '.join(sorted(unknown))}")
    components: dict[str, dict[str, object]] = {}

    def keep_referenced(node: object) -> None:
        if isinstance(node, dict) and isinstance(node.get("$ref"), str):
            section, key = node["$ref"].split("/")[2:]
            if section != "examples" and key not in components.setdefault(section, {}):
                components[section][key] = description["components"][section][key]
                keep_referenced(components[section][key])
        elif isinstance(node, dict | list):
            for child in node.values() if isinstance(node, dict) else node:
                keep_referenced(child)

    keep_referenced(operations)
    OPENAPI.write_text(json.dumps({"operations": operations, "components": components}))
