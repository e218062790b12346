"""Moving the agent's folders out of the way, so that a check runs under the same paths on files of its own."""

import os
import subprocess
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from runner.box.layout import Layout, marker
from runner.work.scratch import remove


def aside(layout: Layout) -> Layout:
    return Layout(layout.root / "aside")


@contextmanager
def set_aside(layout: Layout, *, copied: Collection[str] = (), shared: Collection[str] = ()) -> Iterator[None]:
    """Give the box new folders for a while. They are empty, unless they are named as `copied` or as `shared`."""
    kept = aside(layout).root
    kept.mkdir()
    try:
        for name in ("workspace", "home", "output", "tmp"):
            folder = layout.root / name
            if name in shared or not os.path.lexists(folder):
                continue
            _move(folder, kept / name)
            if name in copied:
                _copy(kept / name, folder, layout)
            elif name == "home":
                layout.create_home()
            else:
                folder.mkdir()
        yield
    finally:
        put_back(layout)


def put_back(layout: Layout) -> None:
    """Put back the folders that were set aside.

    This also mends the folder of a runner that was killed during a check.
    """
    if not (kept := aside(layout).root).exists():
        return
    for folder in list(kept.iterdir()):
        remove(layout.root / folder.name)
        _move(folder, layout.root / folder.name)
    kept.rmdir()


def _move(folder: Path, place: Path) -> None:
    if not folder.is_symlink():
        folder.chmod(0o700)  # Only a folder that may be written can get another parent.
    folder.rename(place)


def _copy(source: Path, target: Path, layout: Layout) -> None:
    """Copy with `cp`, which keeps hard links and pipes, and shares blocks where the file system can."""
    env = {"PATH": os.environ.get("PATH", os.defpath), **marker(layout.root)}
    done = subprocess.run(["cp", "-a", source, target], env=env, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        raise OSError(done.stderr.decode(errors="replace").strip().partition("\n")[0])
