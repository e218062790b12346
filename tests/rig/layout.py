"""Where the pinned tools live. Only the standard library: this is read before the test venv exists."""

import runpy
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"
VENV = TOOLS / "venv"
CONDA = TOOLS / "conda"
TOOLCHAINS = TOOLS / "toolchains"
AGENTS = TOOLS / "agents"
WHEELS = TOOLS / "wheels"
NPM_PACKAGES = TOOLS / "npm-packages"
OPENAPI = TOOLS / "openapi.json"
GRAPHQL_SCHEMA = TOOLS / "graphql-schema.json"
WORKFLOW_PARSER = TOOLS / "workflow-parser"
RELEASES = TOOLS / "projects/releases"
PROJECT_WHEELS = TOOLS / "projects/wheels"
LOCKED_WHEELS = TOOLS / "projects/locked-wheels"
PROJECT_NPM_PACKAGES = TOOLS / "projects/npm-packages"
PROJECT_VENV = TOOLS / "projects/venv"
LLAMA = TOOLS / "llama.cpp"
REAL_MODEL = TOOLS / "real-model.gguf"
WHY_NO_REAL_MODEL = TOOLS / "real-model-missing.txt"

RUNTIME_REQUIREMENTS = ROOT / "dispatcher/shipped/requirements.txt"
NOTIFY_REQUIREMENTS = ROOT / "dispatcher/shipped/requirements-notify.txt"
TEST_REQUIREMENTS = ROOT / "tests/requirements.txt"

# Read by path, since importing the package may need the dependencies that are about to be installed.
PINS: dict[str, str] = runpy.run_path(str(ROOT / "runner/contract/pins.py"))["PINS"]
