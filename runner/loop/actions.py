"""The runner as the steps of a GitHub Actions job."""

import os
import signal
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_random_exponential

from runner.admit.site import Site
from runner.box.availability import find_bwrap, sandbox_problem
from runner.contract import amounts
from runner.contract.base import FailReason, set_skew
from runner.contract.files import PATCH
from runner.contract.job import is_safe_id
from runner.contract.record import Record
from runner.errors import BadInput, BranchrunError, Declined, Unreachable
from runner.loop import outcome, publish
from runner.loop.further import taken_file
from runner.loop.outputs import say, set_output
from runner.loop.pack import Pack
from runner.pages.job import job_page
from runner.pages.words import became_public
from runner.store.branches import Conflict
from runner.store.jobs import JobStore
from runner.store.remote import RemoteBranches

# The workflow's `timeout-minutes`, less the time to set up.
RUN_SECONDS = 355 * 60
# GitHub ends a cancelled run after five minutes.
PUBLISH_SECONDS = 200
SUMMARY_BYTES = 1_000_000
SANDBOX_MISSING = (
    "The runner has no sandbox, so it took no job: bubblewrap is not installed. "
    "Install it there, or let the workflow do so with apt-get and passwordless sudo."
)
SANDBOX_BLOCKED = (
    "The runner has no sandbox, so it took no job: bubblewrap cannot start. Allow unprivileged user namespaces there, "
    "or choose a Linux runner that is no container with `branchrun init --runs-on LABEL`."
)


def actions_site(environ: Mapping[str, str], further: str | None = None) -> Site:
    server, repo, run_id = environ["GITHUB_SERVER_URL"], environ["GITHUB_REPOSITORY"], environ["GITHUB_RUN_ID"]
    root = Path(environ["RUNNER_TEMP"], "branchrun")
    branches = RemoteBranches(root / "state.git", server, repo, lambda: environ["GITHUB_TOKEN"])
    interval = amounts.read("BRANCHRUN_POLL_INTERVAL", amounts.seconds, environ.get("BRANCHRUN_POLL_INTERVAL") or 15)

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
        look_every=interval,
        checkpoint_after=2 * interval,
        deadline=time.monotonic() + RUN_SECONDS,
        further=further,
        exposure=exposure,
    )


def job_ids(environ: Mapping[str, str]) -> list[str]:
    ids = environ.get("BRANCHRUN_JOBS", "").replace(",", " ").split()
    if not ids or not all(map(is_safe_id, ids)):
        raise BadInput("The input `jobs` must be job ids with spaces between them. `branchrun spawn` fills it in.")
    return ids


def run(site: Site, ids: Sequence[str]) -> None:
    _require_sandbox(site.environ)
    _use_githubs_clock(site)
    pack = Pack(site, ids)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: pack.interrupt())
    pack.run()


def _use_githubs_clock(site: Site) -> None:
    assert isinstance(site.store.branches, RemoteBranches)
    with suppress(Unreachable):  # This machine's own clock is better than no result.
        set_skew(site.store.branches.skew())


def _require_sandbox(environ: Mapping[str, str]) -> None:
    """Stop before any claim on a machine that can run no job, so that the jobs stay queued for another."""
    if problem := sandbox_problem(environ):
        # The annotation is what a poller shows. It holds no text from elsewhere, since GitHub obeys this line.
        print(f"::error::{SANDBOX_BLOCKED if find_bwrap(environ) else SANDBOX_MISSING}", flush=True)
        raise BranchrunError(problem)


def publish_leftovers(site: Site, ids: Sequence[str]) -> None:
    """End every job that this run claimed, and say how the run went. This runs whatever became of the step before."""
    _use_githubs_clock(site)
    ids = [*ids, *(taken_file(site).read_text().split() if taken_file(site).exists() else ())]
    records = _end_claimed(site, list(dict.fromkeys([*ids, *(folder.name for folder in site.jobs.glob("*"))])))
    ours = {job_id: record for job_id, record in records.items() if site.made(record.claim)}
    is_rerun = site.identity["run_attempt"] > 1
    passed_over = {job_id: records.get(job_id) for job_id in ids if is_rerun and job_id not in ours}
    if any(outcome.makes_red(records.get(job_id), is_passed_over=job_id in passed_over) for job_id in ids):
        set_output(site.environ, "red", "true")

    if summary := site.environ.get("GITHUB_STEP_SUMMARY"):
        texts = [outcome.rerun_page(passed_over, site.store.web_url)] if passed_over else []
        patches = site.store.branches.read([record.tree for record in ours.values()], [PATCH])
        for record, files in zip(ours.values(), patches, strict=True):
            texts.append(job_page(record, files.get(PATCH), site.store.web_url))
        pages = [text.encode() + b"\n" for text in texts]
        while sum(map(len, pages)) > SUMMARY_BYTES:  # Past the limit GitHub would show none of them.
            pages.pop()
        Path(summary).write_bytes(b"".join(pages))


def _end_claimed(site: Site, ids: Sequence[str]) -> dict[str, Record]:
    """Publish a result for each of these jobs that this run has claimed, and return the records of them all."""

    def once(*, last_try: bool = False) -> dict[str, Record]:
        site.store.refresh(ids)
        records = site.store.load(site.store.tips(ids), on_unreadable=lambda error: say("runner", str(error)))
        changes = [
            publish.leftover(record, site.jobs / record.id, site.environ, *_cause(record.cancel is not None))
            for record in records.values()
            if site.made(record.claim)
        ]
        return records | publish.write(site, [change for change in changes if change], last_try=last_try)

    retrying = Retrying(
        retry=retry_if_exception_type((Conflict, Unreachable)),
        stop=stop_after_delay(PUBLISH_SECONDS),
        wait=wait_random_exponential(max=20),
        reraise=True,
    )
    try:
        return retrying(once)
    except Declined:  # The spool dies with this run, so a result without its files is better than none.
        return once(last_try=True)


def _cause(cancel_requested: bool) -> tuple[FailReason, str]:
    if cancel_requested or os.environ.get("BRANCHRUN_RUN_STATUS") == "cancelled":
        return "cancelled", "The run was cancelled. The work so far is kept. `branchrun retry` starts it again."
    return "lost", "The runner died before the job ended: see the run's log. `branchrun retry` starts it again."
