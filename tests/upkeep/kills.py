"""Running a command in a process of its own that is killed at a chosen point, even one inside a git of its own.

The points are just before it starts a program, renames a file or removes one, and each moment at which a git holds the
locks of a ref transaction or has just given them up.
"""

import os
import re
import signal
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

import dispatcher.cli
import runner.git
from tests.faults.saboteur import PROCESSES
from tests.rig.user import until

EVENTS = ("subprocess.Popen", "os.rename", "os.remove")
# It lists its point as `_child` does. Where only the command is killed, it holds its git until the gate is opened.
HOOK = """#!/bin/sh
refs=$(cut -d' ' -f3 | tr '\\n' ' ')
echo "$1 $refs" >> "$KILL_FOLDER/points"
[ "$(grep -c -E "$KILL_PATTERN" "$KILL_FOLDER/points")" = "$KILL_NUMBER" ] && mkdir "$KILL_FOLDER/struck" || exit 0
kill -KILL "$KILL_TARGET"
read -r _ < "$KILL_FOLDER/gate"
exit 0
"""


def _child(command, env, folder, pattern, number, whole_group):
    os.setsid()
    target = -os.getpid() if whole_group else os.getpid()
    os.environ.clear()
    os.environ.update(env, KILL_FOLDER=str(folder), KILL_PATTERN=pattern, KILL_NUMBER=str(number))
    os.environ["KILL_TARGET"] = str(target)
    os.chdir(folder)
    runner.git._FIXED["GIT_CONFIG_PARAMETERS"] = f"'core.hooksPath={folder}'"
    points = (folder / "points").open("a+", buffering=1)

    def reach(event, arguments):
        if event not in EVENTS:
            return
        print(event, repr(arguments[:2]), file=points)
        points.seek(0)
        if sum(bool(re.search(pattern, line)) for line in points) == number:
            (folder / "struck").mkdir()
            os.kill(target, signal.SIGKILL)

    sys.addaudithook(reach)
    sys.argv = ["branchrun", command]
    dispatcher.cli.main()


@contextmanager
def killed(user, command, pattern=".", number=1, *, whole_group=True):
    """Kill the command at the n-th point whose line matches, and yield that line, or None if there are fewer.

    A git that outlives it keeps its locks during the block, and runs to its end on the way out.
    """
    folder = Path(tempfile.mkdtemp(dir=user.folder))
    (folder / "reference-transaction").write_text(HOOK)
    (folder / "reference-transaction").chmod(0o755)
    os.mkfifo(folder / "gate")
    with open(folder / "gate", "r+b", buffering=0) as gate:
        process = PROCESSES.Process(target=_child, args=(command, user.env, folder, pattern, number, whole_group))
        process.start()
        process.join()
        was_struck = (folder / "struck").exists()
        assert process.exitcode == (-signal.SIGKILL if was_struck else 0)
        yield (folder / "points").read_text().splitlines()[-1] if was_struck else None
        gate.write(b"\n")
        until(lambda: not _survivors(user, folder))


def _survivors(user, folder):
    found = []
    for process in user.processes():
        with suppress(psutil.Error):
            if process.name().startswith("git") and process.environ().get("KILL_FOLDER") == str(folder):
                found.append(process)
    return found
