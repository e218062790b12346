"""Routes for commits: how two compare, and their statuses and check runs."""

import subprocess
import zlib

from tests.rig.github.messages import Refusal, not_found
from tests.rig.github.rest import shapes
from tests.rig.github.rest.issues import invalid
from tests.rig.github.rest.router import Answer, Call, route
from tests.rig.github.run import Run

DESCRIPTION_CHARACTERS = 140
COMPARED_COMMITS = 250
ACTIONS_APP = {"id": 15368, "slug": "github-actions", "name": "GitHub Actions"}


@route("repos/compare-commits", "contents=read")
def compare(call: Call) -> Answer:
    repo = call.repo
    base, head = (repo.resolve(call.params[end].removeprefix(f"{repo.owner}:")) for end in ("base", "head"))
    if not (base and head):
        raise not_found()
    try:
        merge_base = repo.git("merge-base", base, head)
    except subprocess.CalledProcessError:
        raise Refusal(404, "No common ancestor between {base} and {head}.".format(**call.params)) from None
    behind, ahead = map(int, repo.git("rev-list", "--left-right", "--count", f"{base}...{head}").split())
    commits = _commits(call, "--reverse", f"{base}..{head}")
    is_paged = call.request.query.keys() & {"page", "per_page"}
    return 200, {
        "status": "diverged" if ahead and behind else "ahead" if ahead else "behind" if behind else "identical",
        "ahead_by": ahead,
        "behind_by": behind,
        "total_commits": ahead,
        "base_commit": _commits(call, "-1", base)[0],
        "merge_base_commit": _commits(call, "-1", merge_base)[0],
        "commits": call.page(commits) if is_paged else commits[-COMPARED_COMMITS:],
    }


@route("repos/create-commit-status", "statuses=write")
def create_status(call: Call) -> Answer:
    sha, body = call.params["sha"], call.body
    if call.repo.resolve(sha) != sha:
        raise Refusal(422, f"No commit found for SHA: {sha}")
    if len(body.get("description") or "") > DESCRIPTION_CHARACTERS:
        message = f"description is too long (maximum is {DESCRIPTION_CHARACTERS} characters)"
        raise invalid(resource="Status", field="description", message=message)
    details = body.get("context", "default"), body.get("description"), body.get("target_url")
    status = call.repo.add_status(sha, body["state"], *details, user=call.token.login)
    return 201, {**_status(status), "creator": shapes.account(call.github, status["user"])}


@route("repos/get-combined-status-for-ref", "statuses=read")
def get_combined_status(call: Call) -> Answer:
    sha = call.repo.resolve(call.params["ref"])
    if not sha:
        raise not_found()
    latest = list({one["context"].lower(): one for one in call.repo.statuses if one["sha"] == sha}.values())
    states = {status["state"] for status in latest}
    return 200, {
        "state": "failure" if states & {"error", "failure"} else "success" if states == {"success"} else "pending",
        "sha": sha,
        "total_count": len(latest),
        "statuses": [_status(status) for status in call.page(latest)],  # These do not name their creator.
        "repository": shapes.repository(call.github, call.repo),
    }


@route("checks/list-for-ref", "checks=read")
def list_checks(call: Call) -> Answer:
    repo, query = call.repo, call.request.query
    sha = repo.resolve(call.params["ref"])
    if not sha:
        raise Refusal(422, f"No commit found for SHA: {call.params['ref']}")
    others = [check for check in repo.app_checks if check["sha"] == sha]
    if query.get("filter") != "all":  # The latest of each name in a suite. Each run of Actions is a suite of its own.
        others = list({(check["app"], check["name"]): check for check in others}.values())
    checks = [_actions_check(call, run) for run in repo.runs if run.sha == sha and run.has_job and not run.expired]
    checks += [_app_check(call, check) for check in others]
    checks = [
        check
        for check in reversed(checks)
        if query.get("check_name") in (None, check["name"])
        and query.get("status") in (None, check["status"])
        and query.get("app_id") in (None, str(check["app"]["id"]))
    ]
    return 200, {"total_count": len(checks), "check_runs": call.page(checks)}


def _commits(call: Call, *selection: str) -> list[dict]:
    entries = call.repo.git("log", "-z", "--format=%H %P%n%B", *selection, "--").split("\0")[:-1]
    commits = []
    for entry in entries:
        ids, _, message = entry.partition("\n")
        sha, *parents = ids.split()
        commits.append(
            {"sha": sha, "commit": {"message": message.rstrip()}, "parents": [{"sha": one} for one in parents]}
        )
    return commits


def _status(status: dict) -> dict:
    names = "id", "state", "context", "description", "target_url", "created_at"
    return {**{name: status[name] for name in names}, "updated_at": status["created_at"]}


def _actions_check(call: Call, run: Run) -> dict:
    """Actions says nothing in a check's output: the reason is in the log of the job, which has the same id."""
    job = shapes.job(call.github, run)
    names = "id", "name", "head_sha", "status", "conclusion", "started_at", "completed_at", "html_url"
    return {
        **{name: job[name] for name in names},
        "url": job["check_run_url"],
        "details_url": job["html_url"],
        "check_suite": {"id": run.id},
        "output": {"title": None, "summary": None, "text": None},
        "app": ACTIONS_APP,
    }


def _app_check(call: Call, check: dict) -> dict:
    app, conclusion = check["app"], check["conclusion"]
    return {
        "id": check["id"],
        "name": check["name"],
        "head_sha": check["sha"],
        "status": "completed" if conclusion else "in_progress",
        "conclusion": conclusion,
        "started_at": check["created_at"],
        "completed_at": check["created_at"] if conclusion else None,
        "check_suite": {"id": zlib.crc32(f"{app} {check['sha']}".encode())},
        "output": {"title": check["name"], "summary": check["summary"], "text": check["text"] or None},
        "app": {"id": zlib.crc32(app.encode()), "slug": app, "name": app},
        **shapes.urls(call.github, call.repo, f"/check-runs/{check['id']}", f"/runs/{check['id']}"),
    }
