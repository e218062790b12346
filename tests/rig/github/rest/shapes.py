"""The rig's things as GitHub's JSON. Required fields that are left out here are filled with blanks."""

import zlib
from typing import TYPE_CHECKING

from tests.rig.github.repo import Repo
from tests.rig.github.run import Run
from tests.rig.github.workflow import Workflow

if TYPE_CHECKING:
    from tests.rig.github.fake import FakeGitHub


def account(github: "FakeGitHub", login: str) -> dict:
    kind = "Bot" if login.endswith("[bot]") else "Organization" if login in github.orgs else "User"
    return {"login": login, "id": zlib.crc32(login.encode()), "type": kind, "url": f"{github.api_url}/users/{login}"}


def repository(github: "FakeGitHub", repo: Repo) -> dict:
    return {
        "id": repo.id,
        "name": repo.name,
        "full_name": repo.full_name,
        "owner": account(github, repo.owner),
        "private": repo.private,
        "visibility": "private" if repo.private else "public",
        "default_branch": repo.default_branch,
        "has_issues": True,
        "clone_url": f"{github.url}/{repo.full_name}.git",
        **_urls(github, repo, "", ""),
    }


def workflow(github: "FakeGitHub", repo: Repo, workflow: Workflow) -> dict:
    return {
        "id": workflow.id,
        "name": workflow.name,
        "path": workflow.path,
        "state": "disabled_manually" if workflow.file in repo.disabled else "active",
        **_urls(github, repo, f"/actions/workflows/{workflow.id}", f"/blob/{repo.default_branch}/{workflow.path}"),
    }


def run(github: "FakeGitHub", run: Run) -> dict:
    urls = _urls(github, run.repo, f"/actions/runs/{run.id}", f"/actions/runs/{run.id}")
    with run.changed:
        state = {"status": run.status, "conclusion": run.conclusion, "run_attempt": run.attempt}
    return {
        "id": run.id,
        "name": run.definition.name,
        "display_title": run.title,
        "path": run.definition.path,
        "workflow_id": run.definition.id,
        "run_number": run.number,
        "event": run.event,
        "head_branch": run.branch,
        "head_sha": run.sha,
        "actor": account(github, run.actor),
        "created_at": run.created_at,
        "run_started_at": run.created_at,
        "updated_at": run.updated_at,
        "repository": repository(github, run.repo),
        "head_repository": repository(github, run.repo),
        "pull_requests": [],
        **state,
        **urls,
        **{f"{name}_url": f"{urls['url']}/{name}" for name in ("cancel", "rerun", "jobs", "logs")},
    }


def job(github: "FakeGitHub", run: Run) -> dict:
    with run.changed:
        state = {"status": run.status, "conclusion": run.conclusion, "run_attempt": run.attempt}
        steps = list(run.machine.steps) if run.machine else []
    return {
        "id": run.job_id,
        "run_id": run.id,
        "name": next(iter(run.definition.document["jobs"])),
        "head_sha": run.sha,
        "created_at": run.created_at,
        "started_at": run.created_at,
        "completed_at": run.updated_at if state["status"] == "completed" else None,
        "check_run_url": f"{github.api_url}/repos/{run.repo.full_name}/check-runs/{run.job_id}",
        "steps": [
            {"number": number, "name": name, "status": "completed", "conclusion": conclusion}
            for number, (name, conclusion) in enumerate(steps, 1)
        ],
        **state,
        **_urls(github, run.repo, f"/actions/jobs/{run.job_id}", f"/actions/runs/{run.id}/job/{run.job_id}"),
    }


def issue(github: "FakeGitHub", repo: Repo, issue: dict) -> dict:
    number = issue["number"]
    urls = _urls(github, repo, f"/issues/{number}", f"/issues/{number}")
    return {
        **_written(github, issue),
        **{name: issue[name] for name in ("number", "title", "state")},
        "id": repo.id * 10_000 + number,
        "labels": [{"name": name} for name in issue["labels"]],
        "comments": len(issue["comments"]),
        "comments_url": f"{urls['url']}/comments",
        **urls,
        **({"pull_request": _urls(github, repo, f"/pulls/{number}", f"/pull/{number}")} if "head" in issue else {}),
    }


def comment(github: "FakeGitHub", repo: Repo, issue: dict, comment: dict) -> dict:
    page = f"/issues/{issue['number']}"
    return {
        **_written(github, comment),
        "id": comment["id"],
        "issue_url": f"{github.api_url}/repos/{repo.full_name}{page}",
        **_urls(github, repo, f"/issues/comments/{comment['id']}", f"{page}#issuecomment-{comment['id']}"),
    }


def pull(github: "FakeGitHub", repo: Repo, pull: dict) -> dict:
    def end(branch: str) -> dict:
        where = {"repo": repository(github, repo), "user": account(github, repo.owner)}
        return {"ref": branch, "label": f"{repo.owner}:{branch}", "sha": repo.tip(branch) or "0" * 40, **where}

    number = pull["number"]
    return {
        **_written(github, pull),
        **{name: pull[name] for name in ("number", "title", "state")},
        "id": repo.id * 10_000 + number,
        "draft": pull.get("draft", False),
        "head": end(pull["head"]),
        "base": end(pull["base"]),
        "issue_url": f"{github.api_url}/repos/{repo.full_name}/issues/{number}",
        **_urls(github, repo, f"/pulls/{number}", f"/pull/{number}"),
    }


def _written(github: "FakeGitHub", item: dict) -> dict:
    usual = "OWNER" if item["user"] == github.login else "NONE"
    return {
        "body": item["body"],
        "user": account(github, item["user"]),
        "author_association": item.get("author_association", usual),
        "created_at": item["created_at"],
        "updated_at": item.get("updated_at", item["created_at"]),
    }


def _urls(github: "FakeGitHub", repo: Repo, api_path: str, web_path: str) -> dict:
    return {
        "url": f"{github.api_url}/repos/{repo.full_name}{api_path}",
        "html_url": f"{github.url}/{repo.full_name}{web_path}",
    }
