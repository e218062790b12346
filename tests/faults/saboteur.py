"""Running the product in a process of its own that is killed, or finds the disk full, at its n-th step."""

import errno
import io
import multiprocessing
import os
import signal
import sys
import time
import traceback
from contextlib import redirect_stderr, redirect_stdout
from itertools import count

import dispatcher.cli.spawn
import dispatcher.reconcile.poll
import dispatcher.reconcile.sync
import runner.__main__
import runner.gateway.server
from dispatcher.entry import local_runner
from dispatcher.state.github.rest import Rest
from dispatcher.state.ledger.file import Ledger
from dispatcher.state.substrates.local import Local
from dispatcher.state.substrates.tickets import Ticket
from runner.loop.pack import Pack
from runner.store.branches import Branches
from runner.store.remote import RemoteBranches
from runner.work import scratch

# Everything that changes something outside the process. A fault strikes just before one, and so just after another.
STEPS = [
    (Ticket, "__init__"),
    (Ticket, "note"),
    (Branches, "_commit"),
    (Branches, "move"),
    (RemoteBranches, "move"),
    (dispatcher.reconcile.sync, "mirror"),
    (Ledger, "append"),
    (dispatcher.reconcile.sync, "write_budget_file"),
    (Rest, "request"),
    (Local, "start"),
    (Pack, "_start"),
    (scratch, "remove"),
]
CRASHED = 99
# Forked from a server that has imported all of this once.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload([__name__])


def _child(program, args, env, folder, output, step, fault, struck, delay):
    os.environ.clear()
    os.environ.update(env)
    os.chdir(folder)
    time.sleep(delay)
    # The local runner becomes part of this process, so that one sweep reaches its steps too.
    Local.start = lambda self, ticket, ids: local_runner.main(ticket.name, list(ids))
    steps = count()

    def sabotaged(real):
        def wrapper(*args, **options):
            if args[-1] != [] and next(steps) == step:  # An empty list is nothing to write.
                struck.value = True
                if fault == "kill":
                    os.kill(os.getpid(), signal.SIGKILL)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return real(*args, **options)

        return wrapper

    for owner, name in STEPS:
        setattr(owner, name, sabotaged(getattr(owner, name)))
    with open(output, "a", buffering=1) as file, redirect_stdout(file), redirect_stderr(io.StringIO()):
        sys.argv = ["branchrun", *args]
        try:
            runner.__main__.main(args) if program == "runner" else dispatcher.cli.main()
        except Exception:
            traceback.print_exc(file=sys.__stderr__)
            sys.exit(CRASHED)


def start(program, args, env, folder, step=None, fault="kill", delay=0):
    """`program` is `branchrun` or `runner`. Its stdout is added to `stdout` in the folder."""
    struck = PROCESSES.RawValue("b", False)
    process = PROCESSES.Process(
        target=_child, args=(program, args, env, folder, folder / "stdout", step, fault, struck, delay)
    )
    process.start()
    return process, struck


def strike(*args, **options):
    """Whether the program got as far as the step. It must not end in a traceback."""
    process, struck = start(*args, **options)
    process.join()
    assert process.exitcode != CRASHED
    return bool(struck.value)
