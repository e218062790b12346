"""A `poll` on a machine whose clock is off, forked from a process that has imported the product."""

import os
import sys
import time
import traceback
from contextlib import redirect_stderr, redirect_stdout

import dispatcher.cli
from tests.faults.saboteur import CRASHED, PROCESSES


def _child(env, folder, seconds):
    os.environ.clear()
    os.environ.update(env)
    os.chdir(folder)
    real_time = time.time
    time.time = lambda: real_time() + seconds
    with open("said", "a", buffering=1) as said, redirect_stdout(said), redirect_stderr(said):
        sys.argv = ["branchrun", "poll"]
        try:
            dispatcher.cli.main()
        except Exception:
            traceback.print_exc(file=sys.__stderr__)
            sys.exit(CRASHED)


def poll_skewed(user, skew):
    """It may fail, but not with a traceback. What it prints is added to `said` in the user's project."""
    process = PROCESSES.Process(target=_child, args=(user.env, user.project, skew.total_seconds()))
    process.start()
    process.join()
    assert process.exitcode != CRASHED
