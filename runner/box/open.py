"""Choosing a job's box, and opening it."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from runner.box.aliases import Aliases
from runner.box.availability import why_no_sandbox
from runner.box.base import Box
from runner.box.bubblewrap import BubblewrapBox
from runner.box.egress import Egress
from runner.box.equipment import Equipment
from runner.box.layout import Layout
from runner.box.routes import Routes
from runner.contract.job import Job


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
    own_venv: bool = True,
) -> Iterator[Box]:
    """Open the box of a job, with its workspace, home, inputs and output in `folder`.

        with open_box(job, folder, environ) as box:
            code = box.run(Command(["bash", "-c", "ls"], on_stdout, on_stderr, should_end=lambda: False))

    `environ` is the runner's. Its PATH says which programs work inside, and of its secrets only `kind.secrets` enter.
    `hosts` are plain tunnels besides the policy's, and those that were refused are appended to `refused`.
    `readable` and `writable` are more paths to show, under their own names.
    Without `own_venv`, the Python is the runner's as it is, so that what is installed with it can outlive the home.
    """
    layout = Layout(folder.resolve())
    sandboxed = why_no_sandbox(job, environ) is None
    # A job without a sandbox can read the user's settings, and may pass the proxy by.
    aliases = Aliases(layout.workspace) if sandboxed else None
    egress = Egress(Routes(job, hosts, environ, aliases), environ, [] if refused is None else refused)
    with ExitStack() as cleanup:
        box: Box
        equipment = Equipment(egress.routes, environ, sandboxed=sandboxed, own_venv=own_venv)
        layout.create()
        layout.equip(equipment)
        if sandboxed:
            box = BubblewrapBox(job, layout, environ, egress, equipment, cleanup, readable, writable)
        else:
            from runner.box.bare import BareBox

            box = BareBox(job, layout, environ, egress, equipment, cleanup)
        with egress.serving():
            yield box
