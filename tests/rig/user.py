"""Somebody at a terminal, with a scratch HOME, a project folder and nothing of this machine's environment.

    job = user.spawn("echo hi")                    a `shell` job, waited for; more arguments are spawn's
    user.run("result", job).stdout                 fails the test unless the exit code is `code` (0; None for any)
    user.run("wait", job, "--json").json
    user.result(job)                               result.json, whatever the status
    user.start("wait", job)                        the same command line as a process of its own
    with user.api() as jobs: jobs.status(job)      a Dispatcher with the user's environment

`run` calls the CLI's `main` in this process, which saves starting Python. Runners are always real processes.
A dry run fails where the real run would, so `run` lends `--dry-run` npm and, if the user has no key, made-up ones.
`user.lends = False` stops that, and `user.could_run_agents()` gives them for good.
"""

import io
import json
import os
import subprocess
import sys
import time
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from unittest import mock

import psutil

from dispatcher import Dispatcher
from dispatcher.cli import main
from tests.rig.layout import VENV
from tests.rig.model import KEYS
from tests.rig.tools import clean_path

BRANCHRUN = str(VENV / "bin/branchrun")
STATE_REPO = "octo/branchrun-state"
SKEWED = "import time; t = time.time; time.time = lambda: t() + {}; from dispatcher.cli import main; main()"


@dataclass(frozen=True)
class Ran:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def lines(self):
        return self.stdout.splitlines()


def until(condition, seconds=90):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)
    return value


def _for_dry_runs(env: dict[str, str]) -> dict[str, str]:
    keys = {} if any(name.endswith("_API_KEY") for name in env) else dict(KEYS.values())
    return keys | {"PATH": os.pathsep.join([env["PATH"], clean_path("npm")])}


class User:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.lends = True
        self.home = folder / "branchrun"
        self.project = folder / "project"
        self.config = folder / "home/.config/branchrun"
        self.project.mkdir(parents=True)
        self.config.mkdir(parents=True)
        self.env = {
            "PATH": clean_path("python3", "bwrap"),
            "HOME": str(folder / "home"),
            "XDG_CONFIG_HOME": str(self.config.parent),
            "BRANCHRUN_HOME": str(self.home),
            "BRANCHRUN_POLL_INTERVAL": "0.2",
            "LANG": "C.UTF-8",
            "LOGNAME": "tester",
        }

    def install(self, *tools: str) -> None:
        """Put pinned tools, such as `node` and `claude`, on the PATH."""
        self.env["PATH"] = clean_path("python3", "bwrap", *tools)

    def could_run_agents(self) -> None:
        """Give what a dry run of any agent needs."""
        self.env |= _for_dry_runs(self.env)

    def write(self, name: str | Path, content: str | bytes) -> Path:
        """A file in the project, or at an absolute path."""
        path = self.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    @contextmanager
    def api(self, **settings):
        with mock.patch.dict(os.environ, self.env, clear=True), chdir(self.project):
            yield Dispatcher(**settings)

    def run(self, *args, code: int | None = 0, stdin: str | bytes = b"", env=None) -> Ran:
        out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
        given = io.TextIOWrapper(io.BytesIO(stdin.encode() if isinstance(stdin, str) else stdin), "utf-8")
        env = self.env | (env or {})
        if self.lends and "--dry-run" in args:
            env |= _for_dry_runs(env)
        with (
            mock.patch.dict(os.environ, env, clear=True),
            mock.patch.multiple(sys, argv=["branchrun", *map(str, args)], stdin=given),
            chdir(self.project),
            redirect_stdout(out),
            redirect_stderr(err),
        ):
            try:
                main()
                exited = 0
            except SystemExit as stop:
                exited = int(stop.code or 0)
        ran = Ran(exited, *(stream.buffer.getvalue().decode(errors="replace") for stream in (out, err)))
        assert code in (None, ran.code), f"{args} exited with {ran.code}:\n{ran.stdout}{ran.stderr}"
        return ran

    def start(self, *args, env=None, program=(BRANCHRUN,), **options) -> subprocess.Popen:
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [*program, *map(str, args)]
        return subprocess.Popen(command, env=self.env | (env or {}), cwd=self.project, **(pipes | options))

    def start_skewed(self, skew: timedelta, *args) -> subprocess.Popen:
        """Start a command on a machine whose clock is that much ahead."""
        return self.start(*args, program=(sys.executable, "-P", "-c", SKEWED.format(skew.total_seconds())))

    def spawn(self, task: str, *args, kind: str = "shell", **options) -> str:
        return self.run("spawn", "--kind", kind, *args, "--", task, **options).stdout.strip()

    def entry(self, job: str) -> dict:
        return self.run("status", job, "--json").json

    def state(self, job: str) -> str:
        """Such as `done` or `failed/timeout`."""
        entry = self.entry(job)
        return "/".join(filter(None, (entry["status"], entry["reason"])))

    def result(self, job: str) -> dict:
        return self.run("result", job, "--json", code=None).json

    def ledger(self) -> list[dict]:
        path = self.home / "queue/tasks.jsonl"
        return [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []

    def processes(self) -> list[psutil.Process]:
        """What this user's commands have left running."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.pid != os.getpid() and process.environ().get("BRANCHRUN_HOME") == str(self.home):
                    found.append(process)
        return found

    def leave(self) -> None:
        while processes := self.processes():
            for process in processes:
                with suppress(psutil.Error):
                    process.kill()
            time.sleep(0.01)
