"""The box without a sandbox. It keeps honest programs tidy, and stops nobody who looks for a way out."""

import errno
import os
import signal
import socket
import subprocess
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Literal

import psutil

from runner.box.base import Command, NotStarted, Place
from runner.box.copies import find_copies
from runner.box.egress import Egress
from runner.box.equipment import Equipment
from runner.box.init import offer_to_kernel
from runner.box.layout import Layout, box_variables, job_variables, marker
from runner.box.mounts import Mounts, path_folders
from runner.box.pump import pump
from runner.box.trust import write_trust
from runner.contract.job import Job

_MAX_SWEEPS = 20


class BareBox:
    sandbox: Literal["bubblewrap", "none"] = "none"

    def __init__(
        self,
        job: Job,
        layout: Layout,
        environ: Mapping[str, str],
        egress: Egress,
        equipment: Equipment,
        cleanup: ExitStack,
    ) -> None:
        self.home = Place(layout.home, layout.home)
        self.workspace = Place(layout.workspace, layout.workspace)
        self.inputs = Place(layout.inputs, layout.inputs)
        self.egress = egress
        self._cleanup = cleanup
        self._root = layout.root
        self._start_folder = layout.start_folder(job)
        if job.kind.invocation == "openclaw-agent":
            # This is the user's own assistant, which needs their home, their keys and their network.
            tokens = {"GH_TOKEN", "GITHUB_TOKEN", job.repo and job.repo.secret} - {*job.kind.secrets}
            own = {name: value for name, value in environ.items() if name not in tokens}
            env = {**own, **job.kind.env, **job_variables(job, layout, path_folders(environ))}
        else:
            proxy, proxy_url = self.listen()
            egress.add_proxy(proxy)
            if egress.routes.needs_trust:
                write_trust(
                    layout.certificates,
                    layout.certificates,
                    egress.authority.certificate,
                    environ,
                    egress.routes.settings,
                )
            (layout.root / "tmp").mkdir(exist_ok=True)
            env = {**box_variables(job, layout, environ, proxy_url, equipment), "TMPDIR": str(layout.root / "tmp")}
        # Git must not mistake a repo around the job's folder for the workspace's.
        env["GIT_CEILING_DIRECTORIES"] = str(layout.root)
        # Nothing can be mounted here, so the workspace only goes ahead of the copies.
        if job.repo and (roots := find_copies(job.repo, layout.workspace, Mounts(environ, ()).site_folders()).roots):
            env["PYTHONPATH"] = os.pathsep.join(str(layout.workspace / root) for root in roots)
        self.variables: Mapping[str, str] = env

    def listen(self) -> tuple[socket.socket, str]:
        listener = self._cleanup.enter_context(socket.create_server(("127.0.0.1", 0), backlog=128))
        return listener, f"http://127.0.0.1:{listener.getsockname()[1]}"

    def run(self, command: Command) -> int:
        try:
            self._start_folder.mkdir(parents=True, exist_ok=True)  # Git keeps no empty folder.
            process = subprocess.Popen(
                command.argv,
                env=command.variables(self.variables) | marker(self._root),
                cwd=self._start_folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.ENOMEM, errno.ENOSPC):
                raise NotStarted("sandbox", f"{command.argv[0]} could not be started ({error.strerror})") from error
            command.on_stderr(os.fsencode(f"{command.argv[0]}: {error.strerror}\n"))
            return 127 if isinstance(error, FileNotFoundError) else 126
        offer_to_kernel(process.pid)
        # Those that were found once are remembered: the death of a parent hides its children.
        known = {psutil.Process(process.pid)}

        def terminate() -> None:
            known.update(_members(self._root, known, process.pid))
            _send(known, signal.SIGTERM)

        def kill() -> None:
            if command.is_urgent():  # They may multiply faster than they can be found.
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGSTOP)
            _kill(self._root, known, process.pid)
            process.wait()

        return pump(process, command, terminate, kill)


def kill_leftovers(folder: Path) -> None:
    """End the processes that carry the marker of this folder, whoever started them."""
    _kill(folder.resolve(), set(), None)


def _kill(root: Path, known: set[psutil.Process], session: int | None) -> None:
    for _ in range(_MAX_SWEEPS):  # A process may fork between being found and being killed.
        if not (members := _members(root, known, session)):
            return
        _send(members, signal.SIGKILL)


def _members(root: Path, known: set[psutil.Process], session: int | None) -> set[psutil.Process]:
    """Return the living processes that are known, are in the session or carry the marker, and their descendants."""
    mark = marker(root).items()
    members: set[psutil.Process] = set()
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            ours = process in known or os.getsid(pid) == session or mark <= process.environ().items()
            if ours and process.status() != psutil.STATUS_ZOMBIE and process not in members:
                members.add(process)
                members.update(child for child in process.children(True) if child.status() != psutil.STATUS_ZOMBIE)
    return members


def _send(processes: set[psutil.Process], number: int) -> None:
    """Signal parents first. A shell whose child ended before its own signal came would go on as if nothing had."""
    for process in sorted(processes, key=_depth):
        with suppress(psutil.Error):
            process.send_signal(number)


def _depth(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        return len(process.parents())
    return 0
