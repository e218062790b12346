"""Measure the named rows, or all, and print them as a Markdown table."""

import os
import platform
import sys
import tempfile
from pathlib import Path

from tests.benchmark import campaign, dispatching, download, history, running, scale, sessions, setups, start, traffic
from tests.benchmark.stage import stage

ROWS = {
    "batch": dispatching.batch,
    "single": dispatching.single,
    "campaign": campaign.fifty,
    "poll": dispatching.poll,
    "status": scale.status,
    "start": start.start,
    "shell": running.shell,
    "proof": running.proof,
    "setup": setups.setups,
    "gateway": running.gateway,
    "session": sessions.fix_round,
    "download": download.download,
    "pack": running.pack,
    "scale": scale.growth,
    "attachment": scale.attachment,
    "history": history.history,
    "thousand": traffic.thousand,
    "waiting": traffic.waiting,
    "watch": traffic.watch,
    "crowd": traffic.crowd,
}
VERDICTS = {True: "met", False: "**missed**", None: ""}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - ROWS.keys():
        sys.exit(f"There is no row {unknown.pop()}. The rows are: {', '.join(ROWS)}.")
    print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
    print("| work | branchrun | baseline | outcome | target | |\n|---|---|---|---|---|---|")
    for name in sys.argv[1:] or ROWS:
        with tempfile.TemporaryDirectory() as folder, stage(Path(folder)) as place:
            for row in ROWS[name](place):
                verdict = VERDICTS[row.met]
                if refusals := place.github.limits.refusals:
                    verdict = f"**missed**: {len(refusals)} refusals, first {refusals[0]}"
                print("|", " | ".join([*row[:-1], verdict]), "|", flush=True)
