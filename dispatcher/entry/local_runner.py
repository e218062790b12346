"""The detached process behind a local job: run it, then start whatever that has unblocked."""

import os
import signal
import socket
import sys
from contextlib import suppress

from runner.errors import BranchrunError
from runner.startup import loading

with loading():
    from dispatcher.reconcile.poll import poll
    from dispatcher.state.service import Service
    from dispatcher.wiring import HOOKS
    from runner.admit.site import Site
    from runner.loop.pack import Pack


def say(job_id: str, line: str) -> None:
    with suppress(OSError):  # The log is on a disk that a job can fill.
        print(f"[{job_id}] {line}", flush=True)


def main(ticket: str, ids: list[str]) -> None:
    service = Service(HOOKS, tell=lambda line: say("poll", line))
    site = Site(
        store=service.local.store,
        jobs=service.home.scratch,
        tools=service.home.tools,
        environ=os.environ,
        identity={"ticket": ticket, "host": socket.gethostname(), "pid": os.getpid()},
        say=say,
        look_every=0.5,
    )
    pack = Pack(site, ids)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: pack.interrupt())
    pack.run()
    waiting_elsewhere = any(entry.state_repo and set(entry.after) & set(ids) for entry in service.ledger.open())
    poll(service, remote=waiting_elsewhere)
    if any(entry.follow_up for entry in service.ledger.get_many(ids).values()):  # People may have written meanwhile.
        poll(service, remote=False, listen=True)


if __name__ == "__main__":
    try:
        main(sys.argv[1], sys.argv[2:])
    except (BranchrunError, OSError) as error:
        sys.exit(str(error))
