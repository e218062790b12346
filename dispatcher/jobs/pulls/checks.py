"""The checks that have failed on a commit, and what they printed."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from dispatcher.jobs.pulls.api import RepoApi
from dispatcher.jobs.pulls.feedback import Failure
from dispatcher.state.github.errors import Refused, TokenRefused
from runner.pages.pull import STATUS_CONTEXT

WAKE_WORKFLOW = "branchrun wake"  # Reviews run it on the pull request's head, but it checks nothing.
LOG_CHARACTERS = 8_000
MOST_LOGS = 3  # Of one run. The rows of a matrix mostly fail alike.
_FAILED = ("failure", "timed_out", "startup_failure")
_ACTIONS = "Actions: read"


def failures_of(api: RepoApi, commit: str) -> Iterator[Failure]:
    """Yield each once. A key names the commit and the check, so a re-run that fails again is nothing new."""

    def failure(name: str, said: str = "", run_id: int | None = None) -> Failure:
        return Failure(f"check:{commit[:12]}:{name}", name, said, run_id)

    runs = sorted(api.watch_all("/actions/runs", _ACTIONS, "workflow_runs", head_sha=commit), key=lambda run: run["id"])
    for run in {run["workflow_id"]: run for run in runs if run["conclusion"] not in ("skipped", "cancelled")}.values():
        if run["conclusion"] in _FAILED and run["name"] != WAKE_WORKFLOW:
            yield failure(run["name"] or run["path"], run_id=run["id"])
    for status in api.watch_all(f"/commits/{commit}/status", "Commit statuses: read", "statuses"):
        if status["state"] in ("failure", "error") and status["context"] != STATUS_CONTEXT:
            yield failure(status["context"], status["description"] or "")
    for check in _of_apps(api, commit):
        if check["conclusion"] in _FAILED and (check["app"] or {}).get("slug") != "github-actions":
            output = (check["output"].get(part) for part in ("title", "summary", "text"))
            yield failure(check["name"], "\n".join(filter(None, output))[:LOG_CHARACTERS])


def _of_apps(api: RepoApi, commit: str) -> list[dict[str, Any]]:
    try:
        return list(api.watch_all(f"/commits/{commit}/check-runs", "Checks: read", "check_runs"))
    except TokenRefused as refusal:
        if refusal.reply.status != 403:
            raise
        return []  # No fine-grained token can read these.


def printed_by(api: RepoApi, failure: Failure) -> str:
    if not failure.run_id:
        return failure.said
    jobs = api.get(f"/actions/runs/{failure.run_id}/jobs", _ACTIONS, per_page=100)["jobs"]
    parts = []
    for position, job in enumerate(job for job in jobs if job["conclusion"] in _FAILED):
        log = "[Its log is left out.]"
        if position < MOST_LOGS:
            with suppress(Refused):  # It has expired, or the job never started.
                path = f"/repos/{api.name}/actions/jobs/{job['id']}/logs"
                log = telling_part(api.rest.download(path, f"read a log of {api.name}", _ACTIONS))
        parts.append(f"Job {job['name']}:\n{log}")
    return "\n\n".join(parts)


def telling_part(log: bytes) -> str:
    """Return the lines before the last error. After it come only the steps that clean up."""
    text = re.sub(r"(?m)^\d{4}-\d\d-\d\dT[\d:.]+Z ?", "", log.decode("utf-8-sig", errors="replace"))
    before, mark, after = text.rpartition("##[error]")
    return (before + mark + after.partition("\n")[0] if mark else text)[-LOG_CHARACTERS:]
