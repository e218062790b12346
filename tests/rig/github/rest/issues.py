"""Routes for issues, their comments and their labels. To these a pull request is an issue too."""

from tests.rig.github.messages import Refusal, not_found
from tests.rig.github.rest import shapes
from tests.rig.github.rest.router import Answer, Call, route

BODY_CHARACTERS = 65_536


@route("issues/create", "issues=write")
def create_issue(call: Call) -> Answer:
    issue = call.repo.add_issue(user=call.token.login, **fields(call, "title", "body", "labels"))
    return 201, shapes.issue(call.github, call.repo, issue)


@route("issues/get", "issues=read")
def get_issue(call: Call) -> Answer:
    return 200, shapes.issue(call.github, call.repo, _issue(call))


@route("issues/update", "issues=write")
def update_issue(call: Call) -> Answer:
    update(call, _issue(call), fields(call, "title", "body", "labels", "state", "state_reason"))
    return get_issue(call)


@route("issues/list-for-repo", "issues=read")
def list_issues(call: Call) -> Answer:
    labels = set(filter(None, call.request.query.get("labels", "").split(",")))
    issues = [issue for issue in in_state(call, call.repo.issues + call.repo.pulls) if labels <= set(issue["labels"])]
    return 200, [shapes.issue(call.github, call.repo, issue) for issue in call.page(issues)]


@route("issues/add-labels", "issues=write")
def add_labels(call: Call) -> Answer:
    issue = _issue(call)
    for name in fields(call, "labels").get("labels", []):
        call.repo.label(issue, name, call.token.login)
    return 200, shapes.labels(issue)


@route("issues/create-comment", "issues=write")
def create_comment(call: Call) -> Answer:
    issue = _issue(call)
    if not call.body["body"].strip():
        raise invalid(resource="IssueComment", code="unprocessable", field="data", message="Body cannot be blank")
    comment = call.repo.add_comment(issue, user=call.token.login, **fields(call, "body"))
    return 201, shapes.comment(call.github, call.repo, issue, comment)


@route("issues/list-comments", "issues=read")
def list_comments(call: Call) -> Answer:
    issue, since = _issue(call), call.request.query.get("since", "")
    comments = [comment for comment in issue["comments"] if comment["updated_at"] >= since]
    return 200, [shapes.comment(call.github, call.repo, issue, comment) for comment in call.page(comments)]


def update(call: Call, issue: dict, changes: dict) -> None:
    repo, user = call.repo, call.token.login
    if changes.get("state") == "open" and issue["state"] == "closed" and "head" in issue:
        if issue["merged"]:
            raise invalid(field="state", message="state cannot be changed. The pull request has been merged.")
        if not issue["head_repo"].tip(issue["head"]):
            raise invalid(
                field="state", message=f"state cannot be changed. The {issue['head']} branch has been deleted."
            )
    if "title" in changes or "body" in changes:
        repo.edit(issue, changes.get("body", issue["body"]) or "", changes.get("title"), user)
    if "labels" in changes:
        for name in [name for name in issue["labels"] if name not in changes["labels"]]:
            repo.unlabel(issue, name, user)
        for name in changes["labels"]:
            repo.label(issue, name, user)
    if "state" in changes:
        (repo.close if changes["state"] == "closed" else repo.reopen)(issue, user)
    if "state_reason" in changes:
        issue["state_reason"] = changes["state_reason"]


def fields(call: Call, *names: str) -> dict:
    given = {name: call.body[name] for name in names if name in call.body}
    if len(given.get("body") or "") > BODY_CHARACTERS:
        raise invalid(field="body", message=f"body is too long (maximum is {BODY_CHARACTERS} characters)")
    if "labels" in given:
        given["labels"] = [label if isinstance(label, str) else label["name"] for label in given["labels"]]
    return given


def invalid(**error: str) -> Refusal:
    return Refusal(422, "Validation Failed", errors=[{"code": "custom", **error}])


def numbered(items: list[dict], number: str) -> dict:
    for item in items:
        if str(item["number"]) == number:
            return item
    raise not_found()


def in_state(call: Call, items: list[dict]) -> list[dict]:
    query = call.request.query
    chosen = [item for item in items if query.get("state", "open") in ("all", item["state"])]
    order = "updated_at" if query.get("sort") == "updated" else "number"
    return sorted(chosen, key=lambda item: item[order], reverse=query.get("direction") != "asc")


def _issue(call: Call) -> dict:
    return numbered(call.repo.issues + call.repo.pulls, call.params["issue_number"])
