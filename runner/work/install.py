"""Installing a missing binary: once for all jobs, in a box that holds no secret and none of the job's files."""

import os
import platform
import re
import shlex
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from threading import Thread

from runner.agents.adapters import ADAPTERS
from runner.agents.choice import Choice
from runner.agents.locate import INSTALLED, lack_of_program, on_machine, own_install, prefix_for
from runner.box.base import Box
from runner.box.open import open_box
from runner.box.settings.tools import NPM_REGISTRY, REGISTRIES
from runner.contract.job import Job
from runner.contract.pins import PINS
from runner.contract.providers import Provider
from runner.stop import JobFailure, Stop
from runner.work.journal import Journal
from runner.work.resources.guard import Guard
from runner.work.resources.guarded import Guarded
from runner.work.scratch import remove
from runner.work.script import run_script

_NODE = "24.16.0"  # Suits every agent. It is installed beside one for which the machine's is too old.
_NPM_INSTALL = 'npm install --prefix "$PREFIX" --ignore-scripts --no-audit --no-fund --loglevel=error'
_NATIVE = ("claude", "codex")  # Their program is in an optional package, named like theirs with the platform after it.


def _load_gateway(provider: Provider, model: str) -> None:
    """Use the wait for an install: a new machine takes over a second to compile the gateway and its prices."""
    from runner.gateway import prices, server  # noqa: F401

    prices.unpriced(provider, model)


@dataclass(frozen=True)
class Installed:
    binary: str
    prefix: Path | None = None  # With the binary in its `bin`. None when the machine already had it.

    @property
    def companions(self) -> list[str]:
        """The programs that came with it, such as Node.js, which a check would find too."""
        programs = sorted((self.prefix / "bin").iterdir()) if self.prefix else []
        return [str(program) for program in programs if program.name != self.binary]


@dataclass(frozen=True)
class Installer:
    job: Job
    guard: Guard
    tools: Path
    environ: Mapping[str, str]
    stop: Stop
    journal: Journal

    def provide(self, choice: Choice) -> Installed:
        if found := on_machine(choice.binary, self.environ):
            return Installed(found)
        if lack := lack_of_program(self.job.kind, choice, self.environ, self.tools):
            raise JobFailure("install", lack)
        name, own = os.path.basename(choice.binary), own_install(self.job.kind, choice)
        prefix = prefix_for(name, own, self.tools)
        if not (prefix / INSTALLED).exists():
            if choice.upstream:
                Thread(target=_load_gateway, args=[choice.upstream, choice.model or ""], daemon=True).start()
            self._install_once(name, own, prefix)
        return Installed(name, prefix)

    def _install_once(self, name: str, own: str | None, prefix: Path) -> None:
        from filelock import FileLock, Timeout

        prefix.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(f"{prefix}.lock")
        while not lock.is_locked:
            self.stop.check()
            try:
                lock.acquire(timeout=0.2)
            except Timeout:
                continue
        try:
            if not (prefix / INSTALLED).exists():
                # In place, since installers write their prefix into what they install.
                remove(prefix)
                (prefix / "bin").mkdir(parents=True)
                self._install(name, own, prefix)
                remove(prefix / INSTALLED)
                (prefix / INSTALLED).touch()
        except JobFailure:
            remove(prefix)
            raise
        finally:
            lock.release()

    def _install(self, name: str, own: str | None, prefix: Path) -> None:
        self.journal.step(f"Installing {name if own else PINS[name]}")
        env = {"PREFIX": str(prefix), "NPM_CONFIG_PREFIX": str(prefix), "npm_config_update_notifier": "false"}
        # There is nothing in this box that could leak. Naming a registry brings the user's mirror of it.
        hosts = [*REGISTRIES, "*"] if own else [NPM_REGISTRY]
        # Every project shares what is installed, so no project's variables steer it.
        kind = self.job.kind.model_copy(update={"secrets": (), "env": {}})
        job = self.job.model_copy(update={"kind": kind, "repo": None})
        layout = self.guard.layout
        layout.installing.symlink_to(prefix)
        with open_box(job, layout.install, self.environ, hosts=hosts, writable=[prefix], own_venv=False) as opened:
            box = Guarded(opened, self.guard)
            ran = run_script(box, own or self._npm_script(name, box), self.journal, self.stop, env)
        layout.installing.unlink()
        if ran.exit_code:
            raise JobFailure("install", f"Installing {name} {ran.ending}. See `branchrun logs {self.job.id} --stderr`.")
        if not os.access(prefix / "bin" / name, os.X_OK):
            raise JobFailure("install", f"The install command left no program at $PREFIX/bin/{name}. Mend the kind.")

    def _npm_script(self, name: str, box: Box) -> str:
        packages, programs = [PINS[name]], [name]
        processor = {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine())
        if ADAPTERS[name].node_ranges and not self._node_suits(name, box):
            if sys.platform != "linux" or not processor:
                raise JobFailure("install", f"{name} does not run on this machine's Node.js. Install Node.js {_NODE}.")
            self.journal.step(f"Installing Node.js {_NODE} too, since {name} does not run on this machine's")
            packages.append(f"node-linux-{processor}@{_NODE}")
            programs.append("node")
        package = PINS[name].rpartition("@")[0]
        install = f"{_NPM_INSTALL} {shlex.join(packages)}"
        if name in _NATIVE and processor and platform.libc_ver()[0] == "glibc":
            script = "unpack_native.py"
            shutil.copyfile(Path(__file__).with_name(script), box.inputs.outside / script)
            python = shlex.join([os.path.realpath(sys.executable), "-I", "-S", str(box.inputs.inside / script)])
            install = f'{install} --omit=optional && {{ {python} "$PREFIX" {package}-linux-{processor} || {install}; }}'
        folder = f'"$PREFIX"/node_modules/{package}'
        return " && ".join(
            [
                install,
                *(f'ln -s ../node_modules/.bin/{program} "$PREFIX/bin/"' for program in programs),
                # The agent's own script and none of its dependencies'. claude does not start without it.
                f"if grep -q postinstall {folder}/package.json; "
                f'then PATH="$PREFIX/bin:$PATH" npm run --prefix {folder} --if-present postinstall; fi',
            ]
        )

    def _node_suits(self, name: str, box: Box) -> bool:
        found = re.search(r"v(\d+)\.(\d+)", run_script(box, "node --version", self.journal, self.stop).output)
        if not found:
            return False
        return any(low <= (int(found[1]), int(found[2])) < high for low, high in ADAPTERS[name].node_ranges)
