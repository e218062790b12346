"""Runs one command beside a job's services: it starts them, waits until they listen, and ends them afterwards.

It is run as a script in the box, where nothing else of branchrun can be imported. Its arguments are a file of orders
and the command.
"""

import glob
import json
import os
import re
import shutil
import signal
import stat
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_TICK = 0.04
_LONGEST_SETTLING = 5
_GRACE = 3
_LOG_BYTES = 100_000
_MOST_SINGLE_FILES = 100  # A folder with more is a database's, and the services' as a whole.
_SET_CHILD_SUBREAPER = 36
_HAS_PROC = os.path.isdir("/proc/net")


class Died(Exception):
    """Its arguments are the service, and how it ended."""


class Service:
    def __init__(self, command: str, log: Path) -> None:
        self.command, self.log = command, log
        self.listeners: set[int] = set()
        with log.open("wb") as file:
            self.process = subprocess.Popen(
                ["bash", "-c", command], stdin=subprocess.DEVNULL, stdout=file, stderr=file, process_group=0
            )

    def wait_until_ready(self, others: set[str], limit: float) -> set[str]:
        """Return its sockets, once it listens and has come to rest. A database listens before it takes queries."""
        deadline, listens_since = time.monotonic() + limit, None
        seen: list[object] = []
        while time.monotonic() < deadline:
            time.sleep(_TICK)
            has_ended = self.process.poll() is not None
            family = _family()
            sockets = {name: pid for name, pid in _listening(family, self.process.pid).items() if name not in others}
            self.listeners = set(sockets.values())
            seen = [*seen[-2:], family]
            is_at_rest = seen.count(family) == 3 and not any(state in "RD" for state, _ in family.values())
            if has_ended and (self.process.returncode or (is_at_rest and not sockets)):
                raise Died(self, f"exited with code {_code(self.process)} before it was ready")
            listens_since = (listens_since or time.monotonic()) if sockets else None
            if listens_since and (is_at_rest or time.monotonic() - listens_since > _LONGEST_SETTLING):
                return set(sockets)
        raise Died(self, f"did not listen on any port or socket within {limit:.0f} s")

    def check(self) -> None:
        """Raise Died unless it is running, or has left a daemon that still is."""
        if self.process.poll() is None:
            return
        if self.process.returncode:
            raise Died(self, f"exited with code {_code(self.process)}")
        if not any(map(_facts, self.listeners)):
            raise Died(self, "ended")


def _code(process: "subprocess.Popen[bytes]") -> int:
    return process.returncode if process.returncode >= 0 else 128 - process.returncode


def _facts(pid: int | str) -> list[str]:
    """Return the fields of a living process, from its state on."""
    with suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
        return fields if fields[:1] != ["Z"] else []
    return []


def _family() -> dict[int, tuple[str, int]]:
    """Return the state and the processor time of each descendant."""
    facts = {int(name): _facts(name) for name in (os.listdir("/proc") if _HAS_PROC else ()) if name.isdigit()}
    found = [os.getpid()]
    for parent in found:
        found += [pid for pid, fields in facts.items() if fields and int(fields[1]) == parent]
    return {pid: (facts[pid][0], int(facts[pid][11]) + int(facts[pid][12])) for pid in found[1:]}


def _listening(family: dict[int, tuple[str, int]], group: int) -> dict[str, int]:
    """Return the sockets on which these processes listen, each with the oldest that holds it."""
    if not _HAS_PROC:
        asked = ["lsof", "-t", "-a", "-g", str(group), "-iTCP", "-sTCP:LISTEN"]
        return {pid: int(pid) for pid in subprocess.run(asked, capture_output=True, text=True).stdout.split()}
    inodes = set()
    for table, flag, listens, inode in (("tcp", 3, "0A", 9), ("tcp6", 3, "0A", 9), ("unix", 3, "00010000", 6)):
        with suppress(OSError):
            rows = map(str.split, Path("/proc/net", table).read_text(errors="replace").splitlines())
            inodes |= {f"socket:[{row[inode]}]" for row in rows if len(row) > inode and row[flag] == listens}
    found: dict[str, int] = {}
    for pid in family:
        for name in inodes.intersection(_held_for_writing(pid)):
            found.setdefault(name, pid)
    return found


def _held_for_writing(pid: int) -> Iterator[str]:
    """Yield the files and sockets that a process has open for writing."""
    for link in glob.glob(f"/proc/{pid}/fd/*"):
        with suppress(OSError):
            if os.lstat(link).st_mode & stat.S_IWUSR:
                yield os.readlink(link)


def _end_all(services: list[Service]) -> None:
    """Let them shut down, or the next start would find a database's lock file."""
    for service in services:
        with suppress(OSError):
            os.killpg(service.process.pid, signal.SIGTERM)
    for pid in _family():
        with suppress(OSError):
            os.kill(pid, signal.SIGTERM)
    deadline = time.monotonic() + _GRACE
    while time.monotonic() < deadline and (_family() or any(each.process.poll() is None for each in services)):
        time.sleep(_TICK / 4)


class Files:
    """Which files in the workspace and the home are the services' own. Paths start at the folder around those."""

    def __init__(self, workspace: Path, home: Path) -> None:
        self._workspace, self._home = workspace, home
        self.made: set[str] = set()
        self.used: set[str] = set()  # Untracked and not ignored, and made or written to.
        self.look()

    def look(self) -> None:
        self._names, self._times = self._all(), {top: self._times_in(top) for top in self._untracked(False)}

    def note_changes(self, *, of_old_ones: bool) -> None:
        """Take what has come since the last look. The agent may put its own files into the same folders."""
        names, before = self._names, self._times
        self.look()
        self.made |= self._names - names
        for top, times in self._times.items():
            old = before.get(top, {})
            used = {path for path, at in times.items() if path not in old or (of_old_ones and at != old[path])}
            is_whole = used and len(times) > _MOST_SINGLE_FILES and (of_old_ones or top not in before)
            self._take({top} if is_whole else used)

    def note_open_ones(self) -> None:
        """Take what the services have begun to write in their folders while the command ran."""
        around = self._workspace.parent.resolve()
        held = {os.path.relpath(name, around) for pid in _family() for name in _held_for_writing(pid)}
        folders = tuple(f"{path}/" for path in {*self.made, *map(os.path.dirname, self.used)} - {self._workspace.name})
        self._take({path for times in self._times.values() for path in held & times.keys() if path.startswith(folders)})

    def _take(self, used: set[str]) -> None:
        self.used |= used
        with suppress(OSError), (self._workspace / ".git/info/exclude").open("ab") as rules:
            for path in used:  # So that the agent's `git add -A` leaves them out too.
                rules.write(os.fsencode("\n/" + re.sub(r"[][*?\\ \n]", r"\\\g<0>", path.partition("/")[2]) + "\n"))

    def _all(self) -> set[str]:
        return {*self._untracked(True), *(f"{self._home.name}/{name}" for name in os.listdir(self._home))}

    def _untracked(self, ignored_too: bool) -> list[str]:
        asked = ["git", "ls-files", "-z", "--others", "--directory", *([] if ignored_too else ["--exclude-standard"])]
        listing = os.fsdecode(subprocess.run(asked, cwd=self._workspace, capture_output=True).stdout)
        return [f"{self._workspace.name}/{path.removesuffix('/')}" for path in listing.split("\0")[:-1]]

    def _times_in(self, top: str) -> dict[str, int]:
        """Return when this file, or each file in this folder, was last written."""
        around, times = self._workspace.parent, {}
        inside = (Path(folder, name) for folder, _, names in os.walk(around / top) for name in names)
        for path in (around / top, *inside):
            with suppress(OSError):
                if not stat.S_ISDIR((status := path.lstat()).st_mode):
                    times[str(path.relative_to(around))] = status.st_mtime_ns
        return times


def _remove(path: Path, workspace: Path) -> None:
    """Remove what services have made. Git ignores their files, so those that it does not are the agent's."""
    with suppress(OSError):
        if path.is_symlink() or not path.is_dir():
            path.unlink()
        elif workspace not in path.parents:
            shutil.rmtree(path, ignore_errors=True)
        else:
            subprocess.run(["git", "clean", "-qffdX", f":(literal){path}"], cwd=workspace, capture_output=True)
            for folder, _, _ in os.walk(path, topdown=False):
                with suppress(OSError):
                    os.rmdir(folder)


def _run(command: list[str], services: list[Service]) -> int:
    try:
        process = subprocess.Popen(command)
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126
    while process.poll() is None:
        with suppress(subprocess.TimeoutExpired):
            process.wait(5 * _TICK)
        for service in services:
            service.check()
    return _code(process)


def main(orders_file: str, command: list[str]) -> int:
    orders = json.loads(Path(orders_file).read_bytes())
    workspace, home, report = (Path(orders[name]) for name in ("workspace", "home", "report"))
    signal.signal(signal.SIGTERM, lambda *_: None)  # The box sends it to the others too, and they end this.
    if sys.platform == "linux":  # A daemon then stays a descendant.
        import ctypes

        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for path in orders["made_before"]:
        _remove(workspace.parent / path, workspace)
    files = Files(workspace, home)
    services: list[Service] = []
    sockets: set[str] = set()
    told: dict[str, object] = {}

    def tell() -> None:
        report.write_text(json.dumps(told | {"made": sorted(files.made), "used": sorted(files.used)}))

    code = 1
    try:
        for number, line in enumerate(orders["services"], 1):
            services.append(Service(line, Path(os.environ.get("TMPDIR", "/tmp"), f"service-{number}.log")))
            sockets |= services[-1].wait_until_ready(sockets, orders["limit"])
        files.note_changes(of_old_ones=orders["is_first"])
        tell()
        code = _run(command, services)
    except Died as died:
        service, how = died.args
        told |= {"service": services.index(service), "how": how}
        with suppress(OSError), service.log.open("rb") as log:
            log.seek(max(0, os.fstat(log.fileno()).st_size - _LOG_BYTES))
            told["log"] = log.read(_LOG_BYTES).decode("latin-1")
        tell()
        _end_all(services)  # The command may still be writing, so no more files count as theirs.
        return code
    files.look()
    files.note_open_ones()
    _end_all(services)
    files.note_changes(of_old_ones=False)  # Such as the dump that Redis writes as it goes.
    tell()
    return code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
