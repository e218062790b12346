"""The runner as the steps of a GitHub Actions job."""

import os
import signal
import time
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_random_exponential

from runner.admit.site import Site
from runner.contract.base import FailReason
from runner.contract.files import PATCH
from runner.contract.job import is_safe_id
from runner.errors import BadInput, Unreachable
from runner.loop import publish
from runner.loop.pack import Pack
from runner.pages.job import job_page
from runner.pages.markdown import printable
from runner.pages.words import became_public
from runner.store.branches import Conflict
from runner.store.jobs import JobStore
from runner.store.remote import RemoteBranches

# The workflow's `timeout-minutes`, less the time to set up.
RUN_SECONDS = 355 * 60
SUMMARY_BYTES = 1_000_000


def say(job_id: str, line: str) -> None:
    # The Actions runner obeys a line that starts with `::`, and `##[` anywhere in a line.
    text = " ".join(printable(line).split()).replace("##[", "# #[")
    print(f"[{job_id}] {text}", flush=True)


def actions_site(environ: Mapping[str, str]) -> Site:
    server, repo, run_id = environ["GITHUB_SERVER_URL"], environ["GITHUB_REPOSITORY"], environ["GITHUB_RUN_ID"]
    root = Path(environ["RUNNER_TEMP"], "branchrun")
    branches = RemoteBranches(root / "state.git", server, repo, lambda: environ["GITHUB_TOKEN"])

    @lru_cache(maxsize=1)  # The jobs of a pack ask one after the other.
    def is_public_at(second: int) -> bool:
        return not environ.get("BRANCHRUN_PUBLIC") and branches.is_public()

    def exposure() -> str | None:
        return became_public(repo) if is_public_at(int(time.monotonic())) else None

    return Site(
        store=JobStore(branches, f"{server}/{repo}"),
        jobs=root / "jobs",
        tools=root / "tools",
        environ=environ,
        identity={
            "ticket": environ.get("BRANCHRUN_TICKET") or None,
            "run_id": int(run_id),
            "run_attempt": int(environ.get("GITHUB_RUN_ATTEMPT", "1")),
            "run_url": f"{server}/{repo}/actions/runs/{run_id}",
        },
        say=say,
        look_every=float(environ.get("BRANCHRUN_POLL_INTERVAL") or 15),
        checkpoint_after=2 * float(environ.get("BRANCHRUN_POLL_INTERVAL") or 15),
        deadline=time.monotonic() + RUN_SECONDS,
        exposure=exposure,
    )


def job_ids(environ: Mapping[str, str]) -> list[str]:
    ids = environ.get("BRANCHRUN_JOBS", "").replace(",", " ").split()
    if not ids or not all(map(is_safe_id, ids)):
        raise BadInput("The input `jobs` must be job ids with spaces between them. `branchrun spawn` fills it in.")
    return ids


def run(site: Site, ids: Sequence[str]) -> None:
    pack = Pack(site, ids)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: pack.interrupt())
    pack.run()


def publish_leftovers(site: Site, ids: Sequence[str]) -> None:
    """End every job that this run claimed. This runs whatever became of the step before."""
    ids = list(dict.fromkeys([*ids, *(folder.name for folder in site.jobs.glob("*"))]))
    # GitHub ends a cancelled run after five minutes.
    again = retry_if_exception_type((Conflict, Unreachable))
    for attempt in Retrying(
        retry=again, stop=stop_after_delay(200), wait=wait_random_exponential(max=20), reraise=True
    ):
        with attempt:
            site.store.refresh(ids)
            records = site.store.load(site.store.tips(ids), on_unreadable=lambda error: say("runner", str(error)))
            ours = {job_id: record for job_id, record in records.items() if site.made(record.claim)}
            changes = [
                publish.leftover(record, site.jobs / record.id, site.environ, *_cause(record.cancel is not None))
                for record in ours.values()
            ]
            ours |= publish.write(site, [change for change in changes if change])

    if summary := site.environ.get("GITHUB_STEP_SUMMARY"):
        patches = site.store.branches.read([record.tree for record in ours.values()], [PATCH])
        pages = [
            job_page(record, files.get(PATCH), site.store.web_url).encode() + b"\n"
            for record, files in zip(ours.values(), patches, strict=True)
        ]
        while sum(map(len, pages)) > SUMMARY_BYTES:  # Past the limit GitHub would show none of them.
            pages.pop()
        Path(summary).write_bytes(b"".join(pages))


def _cause(cancel_requested: bool) -> tuple[FailReason, str]:
    if cancel_requested or os.environ.get("BRANCHRUN_RUN_STATUS") == "cancelled":
        return "cancelled", "The run was cancelled. The work so far is kept. `branchrun retry` starts it again."
    return "lost", "The runner died before the job ended: see the run's log. `branchrun retry` starts it again."
