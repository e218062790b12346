"""Run a command as a user who is not root, as a hosted runner does. Only a root's tests need this.

usage: python unprivileged.py OWN_FOLDER READ_FOLDER... -- COMMAND...

The folders may lie below one that only root can enter, such as its home or pytest's temp folder. In a mount namespace
of the command's own, an empty folder that holds only them takes that one's place, so no mode changes on the machine.
"""

import ctypes
import os
import stat
import sys
from pathlib import Path

NOBODY = 65534
CLONE_NEWNS = 0x20000
MS_BIND, MS_REC, MS_PRIVATE = 0x1000, 0x4000, 0x40000


def is_possible() -> bool:
    """Tell whether a command can run as another user than root. A user namespace may have no other."""
    if os.geteuid() != 0:
        return True
    ranges = [map(int, line.split()) for line in Path("/proc/self/uid_map").read_text().splitlines()]
    return any(first <= NOBODY < first + count for first, _, count in ranges)


def prefix(own: Path, *read: Path) -> list[object]:
    """Return what goes before a command that owns one folder and reads the others."""
    return [sys.executable, "-I", __file__, own, *read, "--"] if os.geteuid() == 0 else []


def _call(function: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments) != 0:
        raise OSError(ctypes.get_errno(), f"{function}{arguments}")


def _mount(source: str, target: Path, kind: bytes | None, flags: int, options: bytes | None = None) -> None:
    _call("mount", source.encode(), bytes(target), kind, ctypes.c_ulong(flags), options)


def _make_reachable(folders: list[Path]) -> None:
    _call("unshare", CLONE_NEWNS)
    _mount("none", Path("/"), None, MS_REC | MS_PRIVATE)
    handles = {folder: os.open(folder, os.O_PATH) for folder in folders}
    for folder in folders:
        for parent in reversed(folder.parents):
            if parent.exists() and not parent.stat().st_mode & stat.S_IXOTH:
                _mount("tmpfs", parent, b"tmpfs", 0, b"mode=755")
    for folder, handle in handles.items():
        if not folder.exists():
            folder.mkdir(parents=True)
            _mount(f"/proc/self/fd/{handle}", folder, None, MS_BIND | MS_REC)


def main(arguments: list[str]) -> None:
    split = arguments.index("--")
    folders, command = [Path(name).resolve() for name in arguments[:split]], arguments[split + 1 :]
    for path in (folders[0], *folders[0].rglob("*")):
        os.lchown(path, NOBODY, NOBODY)
    os.umask(0o022)
    here = os.getcwd()
    _make_reachable(folders)
    os.chdir(here)
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)
    os.execv(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1:])
