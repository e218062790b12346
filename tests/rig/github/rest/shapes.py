"""The rig's things as GitHub's JSON. Required fields that are left out here are filled with blanks."""

import zlib
from typing import TYPE_CHECKING

from tests.rig.github.pulls import visible_comments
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
        "fork": repo.parent is not None,
        "has_issues": True,
        "clone_url": f"{github.url}/{repo.full_name}.git",
        **urls(github, repo, "", ""),
    }


def workflow(github: "FakeGitHub", repo: Repo, workflow: Workflow) -> dict:
    return {
        "id": workflow.id,
        "name": workflow.name,
        "path": workflow.path,
        "state": "disabled_manually" if workflow.file in repo.disabled else "active",
        **urls(github, repo, f"/actions/workflows/{workflow.id}", f"/blob/{repo.default_branch}/{workflow.path}"),
    }


def run(github: "FakeGitHub", run: Run) -> dict:
    links = urls(github, run.repo, f"/actions/runs/{run.id}", f"/actions/runs/{run.id}")
    with run.changed:
        state = {"status": run.status, "conclusion": run.conclusion, "run_attempt": run.attempt}
    return {
        "id": run.id,
        "name": run.definition.name,
        "display_title": run.title,
        "path": run.definition.path,
        "workflow_id": run.definition.id,
        "check_suite_id": run.id,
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
        **links,
        **{f"{name}_url": f"{links['url']}/{name}" for name in ("cancel", "rerun", "jobs", "logs")},
    }


def job(github: "FakeGitHub", run: Run) -> dict:
    with run.changed:
        state = {"status": run.status, "conclusion": run.conclusion, "run_attempt": run.attempt}
        steps = list(run.machine.steps) if run.machine else []
    return {
        "id": run.job_id,
        "run_id": run.id,
        "name": run.job_name,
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
        **urls(github, run.repo, f"/actions/jobs/{run.job_id}", f"/actions/runs/{run.id}/job/{run.job_id}"),
    }


def issue(github: "FakeGitHub", repo: Repo, issue: dict) -> dict:
    number = issue["number"]
    links = urls(github, repo, f"/issues/{number}", f"/issues/{number}")
    return {
        **_written(github, repo, issue),
        **{name: issue[name] for name in ("number", "title", "state", "closed_at")},
        "labels": labels(issue),
        "comments": len(issue["comments"]),
        "comments_url": f"{links['url']}/comments",
        **links,
        **({"pull_request": urls(github, repo, f"/pulls/{number}", f"/pull/{number}")} if "head" in issue else {}),
    }


def comment(github: "FakeGitHub", repo: Repo, issue: dict, comment: dict) -> dict:
    page = f"/issues/{issue['number']}"
    return {
        **_written(github, repo, comment),
        "issue_url": f"{github.api_url}/repos/{repo.full_name}{page}",
        **urls(github, repo, f"/issues/comments/{comment['id']}", f"{page}#issuecomment-{comment['id']}"),
    }


def labels(issue: dict) -> list[dict]:
    return [{"id": zlib.crc32(name.encode()), "name": name} for name in issue["labels"]]


def listed_pull(github: "FakeGitHub", repo: Repo, pull: dict) -> dict:
    """In a list, a pull request has neither `merged` nor the counts of its comments."""

    def end(name: str, home: Repo) -> dict:
        where = {"repo": repository(github, home), "user": account(github, home.owner)}
        return {"ref": pull[name], "label": f"{home.owner}:{pull[name]}", "sha": pull[f"{name}_sha"], **where}

    number = pull["number"]
    return {
        **_written(github, repo, pull),
        **{name: pull[name] for name in ("number", "title", "state", "closed_at", "merged_at", "merge_commit_sha")},
        "draft": pull.get("draft", False),
        "labels": labels(pull),
        "head": end("head", pull["head_repo"]),
        "base": end("base", repo),
        "issue_url": f"{github.api_url}/repos/{repo.full_name}/issues/{number}",
        **urls(github, repo, f"/pulls/{number}", f"/pull/{number}"),
    }


def pull(github: "FakeGitHub", repo: Repo, pull: dict) -> dict:
    return {
        **listed_pull(github, repo, pull),
        "merged": pull["merged"],
        "merged_by": account(github, pull["merged_by"]) if "merged_by" in pull else None,
        "comments": len(pull["comments"]),
        "review_comments": sum(len(visible_comments(pull, thread, None)) for thread in pull["threads"]),
    }


def review(github: "FakeGitHub", repo: Repo, pull: dict, review: dict) -> dict:
    """A review has no time but that of its submission, so an edit shows only in its body."""
    where = urls(github, repo, f"/pulls/{pull['number']}", f"/pull/{pull['number']}#pullrequestreview-{review['id']}")
    return {
        **{name: review[name] for name in ("id", "node_id", "body", "state", "commit_id")},
        **({} if review["state"] == "PENDING" else {"submitted_at": review["created_at"]}),
        "user": account(github, review["user"]),
        "author_association": association(github, repo, review),
        "html_url": where["html_url"],
        "pull_request_url": where["url"],
    }


def association(github: "FakeGitHub", repo: Repo, item: dict) -> str:
    usual = "OWNER" if item["user"] == github.login else "COLLABORATOR" if item["user"] in repo.roles else "NONE"
    return item.get("author_association", usual)


def _written(github: "FakeGitHub", repo: Repo, item: dict) -> dict:
    return {
        **{name: item[name] for name in ("id", "node_id", "body", "created_at", "updated_at")},
        "user": account(github, item["user"]),
        "author_association": association(github, repo, item),
    }


def urls(github: "FakeGitHub", repo: Repo, api_path: str, web_path: str) -> dict:
    return {
        "url": f"{github.api_url}/repos/{repo.full_name}{api_path}",
        "html_url": f"{github.url}/{repo.full_name}{web_path}",
    }
