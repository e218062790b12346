"""Run a workflow's steps with bash, leaving out the set-up that takes seconds."""

import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from tests.rig.github.expressions import holds, render
from tests.rig.github.machine import Machine
from tests.rig.github.repo import Repo
from tests.rig.github.workflow import Workflow, step_name
from tests.rig.layout import TOOLS, VENV

SHELLS = {None: ["bash", "-e"], "bash": ["bash", "--noprofile", "--norc", "-eo", "pipefail"]}
# The entries of the `github` context that are also variables.
EXPORTED = (
    *("actor", "api_url", "event_name", "event_path", "ref", "ref_name", "repository", "repository_owner"),
    *("run_attempt", "run_id", "run_number", "server_url", "sha", "workflow", "workspace", "head_ref", "base_ref"),
)


def github_variables(contexts: dict) -> dict[str, str]:
    return {f"GITHUB_{name.upper()}": contexts["github"][name] for name in EXPORTED if name in contexts["github"]}


def check_out(repo: Repo, commit: str, machine: Machine) -> None:
    index = {"GIT_INDEX_FILE": str(machine.folder / "index"), "GIT_WORK_TREE": str(machine.workspace)}
    repo.git("read-tree", "--reset", "-u", commit, env=index)


def _share_bytecode(repo: Repo, commit: str, workspace: Path) -> None:
    """Runs of the same code use one copy of it, so that Python compiles it once and not in every run."""
    if (code := workspace / "branchrun/code").is_dir():
        shared = TOOLS / "installed" / repo.git("rev-parse", f"{commit}:branchrun/code")
        if not shared.exists():
            shared.parent.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(dir=shared.parent) as draft, suppress(OSError):  # Another run was faster.
                shutil.copytree(code, Path(draft, "code")).rename(shared)
        shutil.rmtree(code)
        code.symlink_to(shared)


class DirectJob:
    def __init__(self, repo: Repo, workflow: Workflow, machine: Machine, contexts: dict, env: dict[str, str]) -> None:
        self._repo, self._workflow, self._machine = repo, workflow, machine
        self._contexts = {
            **contexts,
            "github": {**contexts["github"], "workspace": str(machine.workspace), "event_path": str(machine.event)},
            "runner": {"temp": str(machine.temp), "os": "Linux"},
            "env": {},
            "steps": {},
        }
        self._env = {
            "HOME": str(machine.home),
            "CI": "true",
            "GITHUB_ACTIONS": "true",
            "GITHUB_STEP_SUMMARY": str(machine.summary),
            "RUNNER_TEMP": str(machine.temp),
            "RUNNER_OS": "Linux",
            **github_variables(self._contexts),
            **env,
        }
        self._failed = False

    def run(self) -> bool:
        """True if no step failed."""
        machine, job = self._machine, self._workflow.job
        check_out(self._repo, self._contexts["github"]["sha"], machine)
        _share_bytecode(self._repo, self._contexts["github"]["sha"], machine.workspace)
        (machine.temp / "venv").symlink_to(VENV)
        for level in (self._workflow.document, job):
            self._contexts["env"] |= self._declared_env(level)
        for number, step in enumerate(job["steps"]):
            outcome = self._outcome(step, machine.folder / f"step-{number}")
            self._contexts["steps"].setdefault(step.get("id"), {})["outcome"] = outcome
            conclusion = "success" if outcome == "failure" and step.get("continue-on-error") else outcome
            self._failed |= conclusion == "failure"
            machine.steps.append((step_name(step), conclusion))
        return not self._failed

    def _outcome(self, step: dict, folder: Path) -> str:
        if not self._is_due(step):
            return "skipped"
        if step.get("id", "").startswith("setup") or self._run_step(step, folder):
            return "success"
        return "cancelled" if self._machine.cancelled and not self._is_due(step) else "failure"

    def _is_due(self, step: dict) -> bool:
        """Asked again of the running step when the run is cancelled, which is how always() steps get to finish."""
        machine = self._machine
        if machine.lost or machine.forced:
            return False
        return holds(step.get("if"), self._contexts, failed=self._failed, cancelled=machine.cancelled)

    def _run_step(self, step: dict, folder: Path) -> bool:
        if "run" not in step:
            raise NotImplementedError(f"only `run:` steps can be run, not {step}")
        machine = self._machine
        folder.mkdir()
        self._contexts["job"] = {
            "status": "cancelled" if machine.cancelled else "failure" if self._failed else "success"
        }
        files = {name: folder / name for name in ("GITHUB_ENV", "GITHUB_OUTPUT", "GITHUB_PATH")}
        for file in files.values():
            file.touch()
        script = folder / "script.sh"
        script.write_text(render(step["run"], self._contexts))
        settings = {}
        for level in (self._workflow.document, self._workflow.job):
            settings |= level.get("defaults", {}).get("run", {})
        settings |= step
        env = self._env | self._contexts["env"] | self._declared_env(step)
        env |= {name: str(file) for name, file in files.items()}
        cwd = machine.workspace / render(settings.get("working-directory"), self._contexts)
        deadline = time.monotonic() + 60 * float(render(step.get("timeout-minutes", "inf"), self._contexts))

        def must_stop() -> bool:
            return time.monotonic() > deadline or (machine.cancelled and not self._is_due(step))

        process = machine.spawn([*SHELLS[settings.get("shell")], script], env, cwd, machine.log)
        ended = machine.watch(process, must_stop)
        if not ended:
            machine.interrupt(process.pid)
        succeeded = process.wait() == 0 and ended
        if not succeeded:
            with machine.log.open("a") as log:
                print(f"##[error]Process completed with exit code {process.returncode}.", file=log)

        self._contexts["env"] |= _assignments(files["GITHUB_ENV"])
        self._contexts["steps"][step.get("id")] = {"outputs": _assignments(files["GITHUB_OUTPUT"])}
        self._env["PATH"] = ":".join([*reversed(files["GITHUB_PATH"].read_text().splitlines()), self._env["PATH"]])
        return succeeded

    def _declared_env(self, level: dict) -> dict[str, str]:
        return {name: render(value, self._contexts) for name, value in level.get("env", {}).items()}


def _assignments(file: Path) -> dict[str, str]:
    """Lines of `NAME=value`, or `NAME<<END` with the value on the lines up to `END`."""
    values, lines = {}, iter(file.read_text().splitlines())
    for line in filter(None, lines):
        name, equals, value = line.partition("=")
        if not equals:
            name, _, end = line.partition("<<")
            value = "\n".join(iter(lines.__next__, end))
        values[name] = value
    return values
