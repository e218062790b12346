"""The sandbox. Each command gets new process, network and mount namespaces around the same folders.

No process outlives its command, so a server that the set-up starts is gone before the agent starts.
"""

import json
import marshal
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Literal

from runner.box.availability import ISOLATION, find_bwrap, with_sizes
from runner.box.base import Command, Fence, NotStarted, Place, Resource
from runner.box.egress import Egress
from runner.box.equipment import Equipment
from runner.box.layout import Layout, box_variables, marker
from runner.box.mounts import INSIDE, Mounts, path_folders
from runner.box.pump import pump
from runner.box.stand_ins import StandIns
from runner.box.trust import BUNDLE, system_bundle, write_trust
from runner.contract.hosts import is_address, is_loopback
from runner.contract.job import Job

_FIRST_OWN_PORT = 24700  # Below the ports that the kernel hands out.
_FIRST_UNPRIVILEGED_PORT = 1024
_OUTWARD = "out"  # The folder of the sockets that lead to other hosts.


class BubblewrapBox:
    sandbox: Literal["bubblewrap", "none"] = "bubblewrap"

    def __init__(
        self,
        job: Job,
        layout: Layout,
        environ: Mapping[str, str],
        egress: Egress,
        equipment: Equipment,
        cleanup: ExitStack,
        readable: Iterable[Path],
        writable: Iterable[Path],
    ) -> None:
        inside = Layout(Path(INSIDE))
        self.home = Place(layout.home, inside.home)
        self.workspace = Place(layout.workspace, inside.workspace)
        self.inputs = Place(layout.inputs, inside.inputs)
        self._output = Place(layout.output, inside.output)
        self.egress = egress
        self._cleanup = cleanup
        self._marker = marker(layout.root)
        self._ports: list[tuple[str, int, str]] = []
        self._run = layout.root / "run"
        shutil.rmtree(self._run, ignore_errors=True)
        self._run.mkdir(mode=0o700)
        (self._run / _OUTWARD).mkdir()
        self._run_descriptor = os.open(self._run, os.O_RDONLY | os.O_DIRECTORY)
        cleanup.callback(os.close, self._run_descriptor)

        names = self._forward_allowed_ports(egress)
        proxy, proxy_url = self._listen(outward=True)
        egress.add_proxy(proxy)
        self.variables: Mapping[str, str] = box_variables(job, inside, environ, proxy_url, equipment)

        private = [str(layout.root), *filter(None, [environ.get("BRANCHRUN_HOME")])]
        mounts = Mounts(environ, private)
        for program in (_python(), *_named_files(job, environ)):
            mounts.show_program(program)
        mounts.show_standard_library(_standard_library())
        for path in readable:
            mounts.show(str(path))
        self._stand_ins = StandIns(job, layout, inside, mounts)
        binds = [
            *(("--bind", path, path) for path in writable),
            *(("--bind", getattr(layout, name), getattr(inside, name)) for name in ("workspace", "home", "output")),
            *(("--ro-bind", self._write(name, text), f"/etc/{name}") for name, text in _etc(inside, names).items()),
            ("--ro-bind", layout.inputs, inside.inputs),
            ("--ro-bind-try", layout.mirror, inside.mirror),
            ("--ro-bind", self._run, f"{INSIDE}/run"),
            ("--ro-bind", Path(__file__).with_name("init.py"), f"{INSIDE}/init.py"),
        ]
        self._write_trust: Callable[[], None] = lambda: None
        if egress.routes.needs_trust:
            folders = layout.certificates, inside.certificates
            settings = egress.routes.settings
            self._write_trust = cache(lambda: write_trust(*folders, egress.authority.certificate, environ, settings))
            binds += _over_system_bundle(layout.certificates / BUNDLE)
        self._bwrap = [str(find_bwrap(environ)), *ISOLATION, *mounts.arguments(), *self._stand_ins.arguments]
        self._bwrap += [str(word) for bind in binds for word in bind]
        if libraries := environ.get("LD_LIBRARY_PATH"):  # A Python that was moved after its build needs this to start.
            self._bwrap += ["--setenv", "LD_LIBRARY_PATH", libraries]
        self._bwrap += ["--remount-ro", "/", "--chdir", str(inside.workspace)]

    def listen(self) -> tuple[socket.socket, str]:
        return self._listen(outward=False)

    def _listen(self, *, outward: bool) -> tuple[socket.socket, str]:
        taken = {port for _, port, _ in self._ports}
        port = next(port for port in range(_FIRST_OWN_PORT, 1 << 16) if port not in taken)
        return self._listen_at("127.0.0.1", port, outward=outward), f"http://127.0.0.1:{port}"

    def run(self, command: Command) -> int:
        self._stand_ins.refresh()
        first_words = bytearray()

        def on_stderr(data: bytes) -> None:
            first_words.extend(data[: 1000 - len(first_words)])
            command.on_stderr(data)

        with ExitStack() as files:
            with ExitStack() as theirs:
                # The command's variables travel in a pipe, so that none of them can act on bubblewrap itself.
                orders, orders_end = os.pipe()
                theirs.callback(os.close, orders)
                ordering = files.enter_context(open(orders_end, "wb"))
                (info, info_end), (ready, ready_end) = os.pipe(), os.pipe()
                for ours, other in ((info, info_end), (ready, ready_end)):
                    files.callback(os.close, ours)
                    theirs.callback(os.close, other)
                init = [_python(), "-I", "-S", f"{INSIDE}/init.py", str(orders), str(ready_end)]
                bwrap = with_sizes([*self._bwrap, *self._mounts_for(command.fence)], command.bounds.scratch)
                process = self._start([*bwrap, "--info-fd", str(info_end), *init], orders, info_end, ready_end)
            self._write_trust()  # Making the job's CA takes about as long as the sandbox needs to start.
            with suppress(BrokenPipeError), ordering:
                argv, variables = [*map(str, command.argv)], command.variables(self.variables)
                most = command.bounds.processes if _counts_processes_apart() else None
                marshal.dump((argv, variables, self._ports, most), ordering)
            started = os.read(ready, 1)
            pid = json.loads(os.read(info, 4096))["child-pid"] if started else process.pid

            def send(number: int) -> None:
                # Process 1 inside, not bubblewrap: that would die at once and leave the command no grace.
                if process.poll() is None:
                    with suppress(ProcessLookupError):
                        os.kill(pid, number)

            def kill() -> None:
                send(signal.SIGKILL)
                process.wait()

            code = pump(process, replace(command, on_stderr=on_stderr), lambda: send(signal.SIGTERM), kill)
            os.set_blocking(ready, False)
            with suppress(BlockingIOError):
                if reached := re.fullmatch(rb"(scratch|processes) (\d+) (\d+)", os.read(ready, 100)):
                    resource: Resource = "scratch" if reached[1] == b"scratch" else "processes"
                    command.on_bound(resource, int(reached[2]), int(reached[3]))
        if not started:
            said = first_words.decode(errors="replace").strip()
            raise _not_started(said)
        return code

    def _mounts_for(self, fence: Fence | None) -> list[str]:
        """Return the mounts that go over the usual ones."""
        if not fence:
            return []
        frozen = [self.home, self.workspace, self._output] if fence.read_only else [self.home]
        mounts = [("--ro-bind", place.outside, place.inside) for place in frozen]
        mounts.append(("--bind", self.home.outside / fence.own_folder, self.home.inside / fence.own_folder))
        hidden = ["--tmpfs", f"{INSIDE}/run/{_OUTWARD}"] if fence.offline else []
        return [*(str(word) for mount in mounts for word in mount), *hidden]

    def _start(self, argv: list[str], *descriptors: int) -> subprocess.Popen[bytes]:
        pipe = subprocess.PIPE
        try:
            return subprocess.Popen(
                argv,
                env=self._marker,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                pass_fds=descriptors,
                start_new_session=True,
            )
        except OSError as error:
            raise _not_started(str(error)) from error

    def _forward_allowed_ports(self, egress: Egress) -> dict[str, str]:
        """Make each allowed HOST:PORT a plain port inside. Return the addresses that stand in for names."""
        names: dict[str, str] = {}
        for host, port in egress.routes.hosts:
            if port is None or not _FIRST_UNPRIVILEGED_PORT <= port < 1 << 16 or "*" in host:
                continue
            if is_loopback(host):
                address = host if host.startswith("127.") else "127.0.0.1"
            elif is_address(host):
                continue
            else:
                address = names.setdefault(host, f"127.0.9.{len(names) + 1}")
            if (address, port) not in [taken[:2] for taken in self._ports]:
                egress.add_port(self._listen_at(address, port, outward=True), host, port)
        return names

    def _listen_at(self, address: str, port: int, *, outward: bool) -> socket.socket:
        name = os.path.join(_OUTWARD if outward else "", f"{len(self._ports)}.sock")
        listener = self._cleanup.enter_context(socket.socket(socket.AF_UNIX))
        # A socket's path may have 107 bytes, and the job's folder can be longer than that.
        listener.bind(f"/proc/self/fd/{self._run_descriptor}/{name}")
        listener.listen(128)
        self._ports.append((address, port, f"{INSIDE}/run/{name}"))
        return listener

    def _write(self, name: str, text: str) -> Path:
        (self._run / name).write_text(text)
        return self._run / name


def _not_started(said: str) -> NotStarted:
    return NotStarted("sandbox", f"The sandbox did not start: {said}. Run `branchrun doctor` on that machine.")


@cache
def _counts_processes_apart() -> bool:
    """Return whether RLIMIT_NPROC counts only those of the sandbox's user namespace, and not all of its user's."""
    return tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (5, 14)


@cache
def _python() -> str:
    return os.path.realpath(sys.executable)


def _standard_library() -> str:
    return os.path.dirname(os.__file__)


def _over_system_bundle(bundle: Path) -> list[tuple[str, Path, str]]:
    """Return the mount that shows the job's bundle to programs which read no variable, or were given none."""
    bundle.parent.mkdir(exist_ok=True)
    bundle.touch()
    system = system_bundle()
    return [("--ro-bind", bundle, os.path.realpath(system))] if system else []


def _named_files(job: Job, environ: Mapping[str, str]) -> list[str]:
    """Return the programs that the kind names, and the scripts that it names by their full path."""
    servers, path = job.kind.mcp_servers.values(), os.pathsep.join(path_folders(environ))
    programs = [job.kind.binary or "", *(server.command for server in servers)]
    words = [shutil.which(program, path=path) or program for program in programs]
    words += [*job.kind.args, *(word for server in servers for word in server.args)]
    return [word for word in words if os.path.isabs(word) and os.path.isfile(word)]


def _etc(inside: Layout, names: Mapping[str, str]) -> dict[str, str]:
    return {
        "passwd": f"agent:x:1000:1000:agent:{inside.home}:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n",
        "group": "agent:x:1000:\nnogroup:x:65534:\n",
        "hosts": "127.0.0.1 localhost box\n" + "".join(f"{address} {name}\n" for name, address in names.items()),
        "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
    }
