"""Choosing a job's box, and opening it."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from runner.box.base import Box
from runner.box.bubblewrap import BubblewrapBox, find_bwrap, start_problem
from runner.box.egress import Egress
from runner.box.layout import Layout
from runner.box.routes import Routes
from runner.contract.job import Job
from runner.stop import JobFailure

_working: set[str] = set()  # Only successes are remembered: a problem may be mended while a process lives.


def sandbox_problem(environ: Mapping[str, str]) -> str | None:
    """Return why bubblewrap cannot start here and what to do about it, or None when it can."""
    if sys.platform != "linux":
        return "The sandbox needs Linux. Use --substrate gha for a sandboxed job."
    bwrap = find_bwrap(environ)
    if not bwrap:
        return "bubblewrap is not on the PATH. Install it, for example with `apt install bubblewrap`."
    if bwrap not in _working and (said := start_problem(bwrap)):
        return (
            f"bubblewrap cannot start ({said}). It needs user namespaces: on Ubuntu give bwrap an AppArmor profile "
            "with `userns,`; in a container, allow them in its security options."
        )
    _working.add(bwrap)
    return None


def why_no_sandbox(job: Job, environ: Mapping[str, str]) -> str | None:
    """Return why the job gets no sandbox, or None when it gets one.

    Raise JobFailure when it must have one and cannot.
    """
    required = job.substrate == "gha" or job.kind.sandbox == "required"
    if job.kind.invocation == "openclaw-agent":
        problem: str | None = "`invocation: openclaw-agent` runs your own openclaw, in your own home, on your machine."
    elif job.kind.sandbox == "none" and not required:
        problem = "Its kind says `sandbox: none`."
    else:
        problem = sandbox_problem(environ)
    if problem and required:
        raise JobFailure("sandbox", f"This job may only run in a sandbox. {problem}")
    return problem


@contextmanager
def open_box(
    job: Job,
    folder: Path,
    environ: Mapping[str, str],
    *,
    hosts: Iterable[str] = (),
    readable: Iterable[Path] = (),
    writable: Iterable[Path] = (),
    refused: list[str] | None = None,
) -> Iterator[Box]:
    """Open the box of a job, with its workspace, home, inputs and output in `folder`.

        with open_box(job, folder, environ, hosts=choice.hosts) as box:
            code = box.run(Command(["bash", "-c", "ls"], on_stdout, on_stderr, should_end=lambda: False))

    `environ` is the runner's. Its PATH says which programs work inside, and of its secrets only `kind.secrets` enter.
    `hosts` are plain tunnels besides the policy's, and those that were refused are appended to `refused`.
    `readable` and `writable` are more paths to show, under their own names.
    """
    layout = Layout(folder.resolve())
    egress = Egress(Routes(job, hosts, environ), environ, [] if refused is None else refused)
    with ExitStack() as cleanup:
        box: Box
        sandboxed = why_no_sandbox(job, environ) is None
        layout.create()
        if sandboxed:
            box = BubblewrapBox(job, layout, environ, egress, cleanup, readable, writable)
        else:
            from runner.box.bare import BareBox

            box = BareBox(job, layout, environ, egress, cleanup)
        with egress.serving():
            yield box
