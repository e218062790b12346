"""Jobs for the tests of the box and of a job's execution, run the way a runner runs them."""

import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import psutil

from runner.contract.base import now
from runner.contract.job import Job, Limits, Repo
from runner.contract.kind import Kind
from runner.contract.policy import Endpoint, Policy
from runner.contract.result import Result
from runner.git import git
from runner.stop import Stop
from runner.work.execute import Assignment, execute
from runner.work.spool import Spool
from tests.rig.server import Handler, LoopbackServer
from tests.rig.tools import clean_path, tool

BOXES = ["bubblewrap", "none"]
KEY = "sk-ant-made-up-0f3a9c51d27e4b68"
TOKEN = "ghp_madeUp7Hq2Lx9Vb4Nc8Rt1Zw6Ks3"


@dataclass
class Run:
    assignment: Assignment
    said: list[str]
    future: Future[Result] = field(default_factory=Future)

    @property
    def result(self) -> Result:
        return self.future.result()

    @property
    def spool(self) -> Spool:
        return Spool(self.assignment.folder / "spool")

    @property
    def files(self) -> dict[str, bytes]:
        self.future.result()
        return self.spool.files()

    def wait_for(self, text: str, log: str = "stdout.log") -> None:
        wait_until(lambda: text.encode() in self.spool.log(log) or self.future.done())
        assert text.encode() in self.spool.log(log), self.result


class Bench:
    def __init__(self, folder: Path, sandbox: str) -> None:
        if sandbox == "bubblewrap":
            tool("bwrap")
        self.folder = folder
        self.sandbox = sandbox
        self.home = folder / "user"
        self.home.mkdir()
        path = clean_path(*(["bwrap"] if sandbox == "bubblewrap" else []))
        self.environ = {"PATH": path, "HOME": str(self.home), "ANTHROPIC_API_KEY": KEY, "GH_TOKEN": TOKEN}
        self._count = 0

    def job(
        self,
        *,
        hosts: tuple[str, ...] = (),
        endpoints: tuple[Endpoint, ...] = (),
        repo: Repo | None = None,
        timeout: int = 60,
        fix_rounds: int = 0,
        tokens: int = 0,
        substrate: str = "local",
        retry_of: str | None = None,
        **kind: Any,
    ) -> Job:
        self._count += 1
        sandbox = "required" if self.sandbox == "bubblewrap" else "none"
        return Job(
            id=f"job-{self._count}",
            created=now(),
            kind=Kind(**{"kind": "shell", "binary": "bash", "invocation": "prompt-file", "sandbox": sandbox, **kind}),
            policy=Policy(name="test", hosts=hosts, endpoints=endpoints),
            substrate=substrate,
            limits=Limits(timeout=timeout, budget_tokens=tokens, fix_rounds=fix_rounds),
            repo=repo,
            retry_of=retry_of,
        )

    def assignment(self, script: str, files: Mapping[str, bytes] | None = None, **options: Any) -> Assignment:
        job = self.job(**options)
        folder, tools = self.folder / "jobs" / job.id, self.folder / "tools"
        return Assignment(job, script, files or {}, folder, tools, dict(self.environ), Stop(), lambda line: None)

    def start(self, script: str, files: Mapping[str, bytes] | None = None, **options: Any) -> Run:
        said = []
        run = Run(replace(self.assignment(script, files, **options), say=said.append), said)
        threading.Thread(target=lambda: run.future.set_result(execute(run.assignment)), daemon=True).start()
        return run

    def run(self, script: str, files: Mapping[str, bytes] | None = None, **options: Any) -> Run:
        run = self.start(script, files, **options)
        run.future.result()
        return run

    def output(self, script: str, **options: Any) -> str:
        run = self.run(script, **options)
        assert run.result.status == "done", (run.result.summary, run.files["stderr.log"])
        return run.result.output.strip()

    def on_path(self, folder: Path) -> None:
        self.environ["PATH"] = f"{folder}:{self.environ['PATH']}"

    def repo(self, files: Mapping[str, str | bytes]) -> Repo:
        path = self.folder / "project"
        git("init", "--quiet", "--initial-branch=trunk", path)
        write(path, files)
        shell(path, "git add -A -f && git commit -qm 'First commit'")
        return Repo(path=str(path), base=shell(path, "git rev-parse HEAD").strip(), branch="trunk")

    def applied(self, repo: Repo, *patches: bytes) -> Path:
        """A fresh clone with the patches on it."""
        self._count += 1
        clone = self.folder / f"clone-{self._count}"
        git("clone", "--quiet", repo.path, clone)
        for patch in patches:
            git("apply", "--3way", cwd=clone, input=patch)
        return clone


def write(folder: Path, files: Mapping[str, str | bytes]) -> None:
    for name, content in files.items():
        data = content.encode() if isinstance(content, str) else content
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
        (folder / name).chmod(0o755 if data.startswith(b"#!") else 0o644)


def shell(folder: Path | str, script: str) -> str:
    identity = {
        f"GIT_{role}_{part}": "t@example.invalid" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")
    }
    env = {"PATH": clean_path(), "GIT_CONFIG_NOSYSTEM": "1", **identity}
    return subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=env, check=True, capture_output=True, text=True
    ).stdout


def wait_until(condition: Callable[[], object]) -> None:
    """The test's own timeout ends a wait for something that never happens."""
    while not condition():
        time.sleep(0.01)


def running(word: str) -> list[psutil.Process]:
    return [process for process in psutil.process_iter(["cmdline"]) if word in (process.info["cmdline"] or ())]


@dataclass
class Site:
    port: int
    requests: list[tuple[str, dict[str, str]]]

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.port}"


@contextmanager
def site(answer: Callable[[str], bytes] = lambda path: b"hello") -> Iterator[Site]:
    requests = []

    class Page(Handler):
        def do_GET(self) -> None:
            requests.append((self.path, dict(self.headers)))
            body = answer(self.path)
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    server = LoopbackServer(Page)
    try:
        yield Site(server.server_address[1], requests)
    finally:
        server.stop()
