"""A workflow run: its state as the API shows it, and the handles by which a test moves it."""

import json
import threading
import traceback
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from tests.rig.github.act import ActJob
from tests.rig.github.clock import now
from tests.rig.github.direct import DirectJob, check_out
from tests.rig.github.expressions import holds, render
from tests.rig.github.machine import Machine
from tests.rig.github.repo import Repo
from tests.rig.github.workflow import Workflow

if TYPE_CHECKING:
    from tests.rig.github.fake import FakeGitHub

MODES = ("manual", "direct", "act")
NO_MINUTES = (
    "The job was not started because recent account payments have failed or your spending limit needs to be increased. "
    "Please check the 'Billing & plans' section in your settings"
)


@dataclass(eq=False)
class Run:
    github: "FakeGitHub" = field(repr=False)
    repo: Repo = field(repr=False)
    definition: Workflow = field(repr=False)
    id: int
    branch: str
    sha: str
    event: str
    payload: dict
    actor: str
    status: str = "queued"
    conclusion: str | None = None
    attempt: int = 1
    expired: bool = False
    recorded_log: str = field(default="", repr=False)  # The log of a run that has had no machine.
    executing: bool = False  # Whether steps really run, whatever `set` made the API say.

    def __post_init__(self) -> None:
        self.workflow = self.definition.file
        self.inputs: dict[str, str] = self.payload.get("inputs", {})
        self.number = sum(run.workflow == self.workflow for run in self.repo.runs) + 1
        self.created_at = self.updated_at = now(self.github.clock_offset)
        self.changed = self.github.runs_changed
        self.machine: Machine | None = None
        self.why_not_started: str | None = None
        self._secrets = self._current_secrets()  # GitHub reads them when the run is queued.
        self.title = render(self.definition.document.get("run-name"), self._contexts()) or self.definition.name

    @property
    def job_id(self) -> int:
        """Return the id of the latest attempt's job, which is its check's too."""
        return self.id * 100 + self.attempt

    @property
    def has_job(self) -> bool:
        return self.conclusion not in ("startup_failure", "action_required")

    @property
    def job_name(self) -> str:
        key, job = next(iter(self.definition.document["jobs"].items()))
        return job.get("name", key)

    @property
    def log(self) -> str:
        """What the latest attempt has printed so far."""
        return self.machine.log.read_text(errors="replace") if self.machine else self.recorded_log

    @property
    def summary(self) -> str:
        return self.machine.summary.read_text(errors="replace") if self.machine else ""

    def start(self, mode: str = "direct") -> Self:
        """Give the run a machine, and return at once. "manual" leaves it waiting."""
        assert mode in MODES, f"the mode must be one of {MODES}"
        if self.github.minutes_used_up and holds(self.definition.job.get("if"), self._contexts()):
            self.why_not_started = NO_MINUTES
            return self.set("completed", "failure")
        if mode == "manual":
            return self
        github, workflow = self.github, self.definition
        with self.changed:
            assert not self.executing and self.status != "completed", f"run {self.id} has already started"
            if github.closed:
                return self
            if not holds(workflow.job.get("if"), self._contexts()):
                return self.set("completed", "skipped")
            token = github.add_token(workflow.permissions, "github-actions[bot]", [self.repo.full_name])
            contexts = self._contexts()
            contexts["github"]["token"] = token
            contexts["secrets"] = {**self._secrets, "GITHUB_TOKEN": token}
            self.machine = machine = Machine(github.folder / "runs" / f"{self.id}-{self.attempt}")
            machine.event.write_text(json.dumps(self.payload))
            parts = workflow, machine, contexts, {"PATH": github.default_path, **github.runner_env}
            if mode == "act" and self.event == "pull_request":  # What act's stand-in for actions/checkout copies.
                check_out(self.repo, self.sha, machine)
            job = ActJob(*parts) if mode == "act" else DirectJob(self.repo, *parts)
            minutes = float(render(workflow.job.get("timeout-minutes", 360), contexts))
            self.executing = True
            threading.Thread(target=self._execute, args=(job, token, minutes), daemon=True).start()
            return self.set("in_progress")

    def set(self, status: str, conclusion: str | None = None) -> Self:
        """Change what the API says, and nothing else."""
        with self.changed:
            self.status, self.conclusion, self.updated_at = status, conclusion, now(self.github.clock_offset)
            self.changed.notify_all()
        return self

    def wait(self, timeout: float = 120) -> Self:
        with self.changed:
            if not self.changed.wait_for(lambda: self.status == "completed" and not self.executing, timeout):
                raise TimeoutError(f"run {self.id} is still {self.status} after {timeout} s:\n{self.log}")
        return self

    def cancel(self, force: bool = False) -> bool:
        """Ask for the end, as on the website, and return at once. False if it has already come."""
        with self.changed:
            if self.executing:
                self.machine.forced |= force
                self.machine.cancelled = True
            elif self.status == "completed":
                return False
            else:
                self.set("completed", "cancelled")
        return True

    def kill(self) -> Self:
        """Lose the runner: every process dies at once and no further step runs. Returns when that is done."""
        with self.changed:
            if self.executing:
                self.machine.lost = True
            elif self.status != "completed":
                self.set("completed", "failure")
        return self.wait()

    def expire(self) -> None:
        """Pass the retention period: the API no longer knows the run."""
        self.expired = True

    def rerun(self) -> Self:
        """Queue the next attempt, which starts as `github.mode` says."""
        with self.changed:
            assert self.status == "completed" and not self.executing, f"run {self.id} has not ended"
            self.attempt += 1
            self.recorded_log = ""
            self.machine, self.why_not_started, self._secrets = None, None, self._current_secrets()
            return self.set("queued").start(self.github.mode)

    def _execute(self, job: ActJob | DirectJob, token: str, minutes: float) -> None:
        machine, succeeded = self.machine, False
        time_limit = threading.Timer(minutes * 60, self.cancel)
        time_limit.daemon = True
        time_limit.start()
        try:
            succeeded = job.run()
        except Exception:
            self.github.problems.append(f"cannot run {self.workflow}:\n{traceback.format_exc()}")
        time_limit.cancel()
        machine.sweep()
        self.github.expire(token)
        conclusion = "cancelled" if machine.cancelled else "success" if succeeded else "failure"
        with self.changed:
            self.executing = False
            self.set("completed", "failure" if machine.lost else conclusion)

    def _current_secrets(self) -> dict[str, str]:
        return {**self.github.org_secrets.get(self.repo.owner, {}), **self.repo.secrets}

    def _contexts(self) -> dict:
        declared = self.definition.inputs
        inputs = {
            name: value == "true" if declared.get(name, {}).get("type") == "boolean" else value
            for name, value in self.inputs.items()
        }
        github = {
            "actor": self.actor,
            "api_url": self.github.api_url,
            "event": self.payload,
            "event_name": self.event,
            "ref": f"refs/heads/{self.branch}",
            "ref_name": self.branch,
            "repository": self.repo.full_name,
            "repository_owner": self.repo.owner,
            "run_attempt": str(self.attempt),
            "run_id": str(self.id),
            "run_number": str(self.number),
            "server_url": self.github.url,
            "sha": self.sha,
            "workflow": self.definition.name,
        }
        if self.event == "pull_request" and "number" in self.payload:
            base = self.payload.get("pull_request", {}).get("base", {}).get("ref", "")
            name = f"{self.payload['number']}/head"
            github |= {"ref": f"refs/pull/{name}", "ref_name": name, "head_ref": self.branch, "base_ref": base}
        return {"github": github, "inputs": inputs, "vars": dict(self.repo.vars)}
