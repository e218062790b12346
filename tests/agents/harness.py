"""Jobs for these tests, and a session in a real box."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from runner.agents.choice import Choice, check, choose
from runner.agents.session import AgentSession
from runner.box.base import Box
from runner.box.open import open_box
from runner.contract.base import now
from runner.contract.job import Job, Limits
from runner.contract.kind import Kind
from runner.contract.policy import Policy
from runner.contract.secrets import Redactor
from runner.stop import Stop
from runner.work.environment.exports import as_variables, recorded, recording
from runner.work.environment.prepared import Prepared
from runner.work.journal import Journal
from runner.work.script import run_script
from runner.work.spool import Spool
from tests.rig.tools import clean_path


def make_job(tokens=100_000, usd=None, hosts=(), models=None, substrate="local", repo=None, **kind) -> Job:
    return Job(
        id="job-1",
        created=now(),
        kind=Kind(kind="test", **kind),
        policy=Policy(name="test", hosts=hosts),
        substrate=substrate,
        limits=Limits(timeout=600, budget_tokens=tokens, budget_usd=usd),
        models=models or {},
        repo=repo,
    )


def write_all(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@dataclass
class Running:
    choice: Choice
    box: Box
    refused: list[str]
    session: AgentSession = field(init=False)
    stop: Stop = field(default_factory=Stop)
    steps: list[str] = field(default_factory=list)

    @property
    def workspace(self) -> Path:
        return self.box.workspace.outside


@contextmanager
def running(
    job: Job, folder: Path, environ: dict[str, str], on_output=lambda chunk: print(chunk[:2000])
) -> Iterator[Running]:
    tools = [job.kind.adapter, "node"] if job.kind.adapter else []
    environ = {"PATH": clean_path(*tools, "bwrap"), **environ}
    check(job.kind, job.substrate)
    choice = choose(job, environ)
    refused = []
    with open_box(job, folder / "box", environ, refused=refused) as box:
        run = Running(choice, box, refused)
        if job.setup:
            box = _set_up(job, box, Journal(Spool(folder), Redactor(()), print), run.stop)
        callbacks = {"on_stdout": on_output, "on_stderr": on_output, "on_step": run.steps.append}
        with AgentSession(job, choice, box, run.stop, **callbacks) as run.session:
            yield run


def _set_up(job: Job, box: Box, journal: Journal, stop: Stop) -> Prepared:
    ran = run_script(box, recording(job.setup, box), journal, stop)
    assert ran.exit_code == 0, ran
    return Prepared(box, job, as_variables(recorded(box), box), journal, lambda why: stop.request("setup", why))
