"""Run a whole workflow, set-up included, under nektos/act in host mode.

With `USER` in `github.runner_env`, act and all below it never run as root.
"""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from tests.rig.github import unprivileged
from tests.rig.github.direct import github_variables
from tests.rig.github.machine import Machine
from tests.rig.github.workflow import Workflow, step_name
from tests.rig.layout import TOOLS
from tests.rig.tools import WHEELS, require, tool


class ActJob:
    def __init__(self, workflow: Workflow, machine: Machine, contexts: dict, env: dict[str, str]) -> None:
        self._act = tool("act")
        self._workflow, self._machine, self._contexts = workflow, machine, contexts
        # act hands its own environment to the steps.
        self._env = {
            "HOME": str(machine.home),
            "ACT_DISABLE_VERSION_CHECK": "1",
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": str(require(WHEELS)),
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            **env,
        }
        self._output = machine.folder / "act.jsonl"
        self._copied = 0

    def run(self) -> bool:
        """True if no step failed."""
        machine = self._machine
        as_user = unprivileged.prefix(machine.folder, TOOLS, Path(sys.base_prefix)) if "USER" in self._env else []
        act = machine.spawn([*as_user, *self._command()], self._env, machine.workspace, self._output)
        ended = machine.watch(act, lambda: self._copy_output() or machine.cancelled)
        if not ended and not machine.forced:
            # act would kill the step at once, so the signals go past it. It sees a failed step, and goes on to the
            # always() ones.
            with suppress(psutil.NoSuchProcess):
                for step in psutil.Process(act.pid).children():
                    machine.interrupt(step.pid)
            machine.watch(act, lambda: self._copy_output() or machine.forced)
        machine.sweep()
        act.wait()
        self._copy_output()
        self._skip_to(len(self._workflow.job["steps"]))
        return act.returncode == 0

    def _command(self) -> list[object]:
        github = self._contexts["github"]
        variables = {**github_variables(self._contexts), "SHA_REF": github["sha"]}
        return [
            *(self._act, github["event_name"], "--json", "--actor", github["actor"]),
            *("--workflows", self._file(self._workflow.file, self._workflow.text)),
            *("--eventpath", self._machine.event),
            *("--platform", f"{self._workflow.job['runs-on']}=-self-hosted"),
            *("--container-daemon-socket", "-", "--no-cache-server"),
            *("--cache-server-addr", "127.0.0.1", "--artifact-server-addr", "127.0.0.1"),
            *("--env-file", self._file("act-env.yml", json.dumps(variables))),
            *("--secret-file", self._file("act-secrets.yml", json.dumps(self._contexts["secrets"]))),
            *("--var-file", self._file("act-vars.yml", json.dumps(self._contexts["vars"]))),
            *("--input-file", os.devnull),
        ]

    def _file(self, name: str, text: str) -> Path:
        path = self._machine.folder / name
        path.write_text(text)
        return path

    def _note_step(self, step_id: str, conclusion: str) -> None:
        steps = self._workflow.job["steps"]
        number = [step.get("id", str(number)) for number, step in enumerate(steps)].index(step_id)
        self._skip_to(number)
        self._machine.steps.append((step_name(steps[number]), conclusion))

    def _skip_to(self, number: int) -> None:
        """Note the steps before this one that act has said nothing of, as it does of those that it skips."""
        passed_over = self._workflow.job["steps"][len(self._machine.steps) : number]
        self._machine.steps += [(step_name(step), "skipped") for step in passed_over]

    def _copy_output(self) -> None:
        """Sort act's new lines into the log, the summary and the steps."""
        with self._output.open("rb") as output:
            output.seek(self._copied)
            lines = [line for line in output if line.endswith(b"\n")]
        self._copied += sum(map(len, lines))
        for line in lines:
            try:
                entry = json.loads(line)
            except ValueError:
                entry = {"msg": line.decode(errors="replace")}
            if entry.get("stepResult") and entry.get("stage") == "Main":
                self._note_step(entry["stepID"][0], entry["stepResult"])
            is_summary = entry.get("command") == "summary"
            with (self._machine.summary if is_summary else self._machine.log).open("a") as file:
                file.write(entry["content"] if is_summary else entry["msg"].removesuffix("\n") + "\n")
