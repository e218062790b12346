"""The machine that one attempt of a run gets: its folders, and the processes on it."""

import signal
import subprocess
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

TICK = 0.01
# How GitHub stops a step: each signal goes to the step's own pid, and is followed by so many seconds.
LADDER = ((signal.SIGINT, 7.5), (signal.SIGTERM, 2.5), (signal.SIGKILL, 1))


class Machine:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.home, self.temp, self.workspace = folder / "home", folder / "temp", folder / "workspace"
        self.log, self.summary, self.event = folder / "log", folder / "summary.md", folder / "event.json"
        for path in (self.home, self.temp, self.workspace):
            path.mkdir(parents=True)
        self.log.touch()
        self.summary.touch()
        self.cancelled = False
        self.forced = False  # No more steps, not even always() ones.
        self.lost = False
        self.steps: list[tuple[str, str]] = []  # The name and conclusion of each step that has ended or was skipped.
        self._tracking_id = uuid.uuid4().hex
        self._known: set[psutil.Process] = set()
        self._lock = threading.Lock()

    def spawn(self, command: list[object], env: dict[str, str], cwd: Path, output: Path) -> subprocess.Popen:
        with self._lock, output.open("ab") as file:
            process = subprocess.Popen(
                list(map(str, command)),
                env={**env, "RUNNER_TRACKING_ID": self._tracking_id},
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
            self._known.add(psutil.Process(process.pid))
        return process

    def watch(self, process: subprocess.Popen, must_stop: Callable[[], bool]) -> bool:
        """Wait for the process to end, or until it must be stopped. True if it ended."""
        while process.poll() is None:
            if self.lost:
                self.sweep()
            elif must_stop():
                return False
            time.sleep(TICK)
        return True

    def interrupt(self, pid: int) -> None:
        with suppress(psutil.NoSuchProcess):
            step = psutil.Process(pid)
            for number, seconds in LADDER:
                self._processes()  # Learn of its children while they can still be traced to it.
                step.send_signal(number)
                deadline = time.monotonic() + seconds
                while _alive(step) and not self.lost and time.monotonic() < deadline:
                    time.sleep(TICK)

    def sweep(self) -> None:
        """Kill everything. All are frozen first, so that none can act on another's death."""
        while processes := self._processes():
            for number in (signal.SIGSTOP, signal.SIGKILL):
                for process in processes:
                    with suppress(psutil.NoSuchProcess):
                        process.send_signal(number)
            time.sleep(TICK)

    def _processes(self) -> list[psutil.Process]:
        """Those that inherited the tracking id, as GitHub's runner finds them, and all their descendants."""
        with self._lock:
            for pid in psutil.pids():
                with suppress(psutil.Error, OSError):
                    process = psutil.Process(pid)
                    if process.environ().get("RUNNER_TRACKING_ID") == self._tracking_id:
                        self._known.add(process)
            for process in list(filter(_alive, self._known)):
                with suppress(psutil.NoSuchProcess):
                    self._known.update(process.children(recursive=True))
            return sorted(filter(_alive, self._known), key=psutil.Process.create_time)


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
