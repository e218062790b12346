"""Reading a GitHub issue or pull request with its comments."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from dispatcher.config.addresses import locate
from dispatcher.features.intake.letter import Letter
from dispatcher.jobs.pulls.api import RepoApi, login_of
from dispatcher.spawn.request import shown
from dispatcher.state.github.errors import Refused
from dispatcher.state.service import Service
from runner.contract.pull import Subject
from runner.errors import BadInput

MAX_COMMENTS = 100
READ = "Issues: read"


def letter_of(
    about: Subject, title: str, body: str | None, comments: Iterable[tuple[str, str | None]], details: Mapping[str, str]
) -> Letter:
    parts = [body, *(f"Comment by {author}:\n{text or ''}" for author, text in comments)]
    head = {"Pull request" if about.is_pull else "Issue": str(about), **details}
    return Letter("issue", title, "\n\n".join(filter(None, parts)), head, about)


def read_issue(service: Service, reference: str, secret: str | None) -> Letter:
    if not (found := locate(reference, service.access.server_url)):
        raise BadInput(
            f"{shown(reference)!r} names no issue. Write it as OWNER/NAME#N, or give its URL. "
            "To take a repo's issues, add --label, or in Python use `read_issues`."
        )
    repo, number = found
    try:
        issue = RepoApi(service, repo, secret=secret).rest.get(
            f"/repos/{repo}/issues/{number}", f"read {repo}#{number}", READ
        )
    except Refused as refusal:
        raise BadInput(str(refusal)) from refusal
    return with_comments(service, repo, issue, secret)


def open_issues(service: Service, repo: str, labels: Sequence[str], secret: str | None, most: int) -> list[Any]:
    """Return those that have all of the labels, oldest first. GitHub lists pull requests among them."""
    rest, path = RepoApi(service, repo, secret=secret).rest, f"/repos/{repo}/issues"
    listed = rest.items(
        path, f"list the issues of {repo}", READ, state="open", labels=",".join(labels), direction="asc"
    )
    try:
        issues = list(islice((each for each in listed if "pull_request" not in each), most))
    except Refused as refusal:
        raise BadInput(str(refusal)) from refusal
    return sorted(issues, key=lambda issue: issue["number"])


def with_comments(service: Service, repo: str, issue: Any, secret: str | None) -> Letter:
    """Return the letter for an issue as GitHub gives it."""
    number, listed = issue["number"], []
    if issue["comments"]:
        rest, path = RepoApi(service, repo, secret=secret).rest, f"/repos/{repo}/issues/{number}/comments"
        listed = rest.get(path, f"read {repo}#{number}", READ, per_page=MAX_COMMENTS)
    comments = [(login_of(each.get("user")), each.get("body")) for each in listed]
    if issue["comments"] > MAX_COMMENTS:
        service.tell(f"Only the first {MAX_COMMENTS} of the issue's {issue['comments']} comments go to the agent.")
        author, text = comments[-1]
        comments[-1] = author, f"{text or ''}\n\n[{issue['comments'] - MAX_COMMENTS} later comments are left out.]"
    labels = ", ".join(label if isinstance(label, str) else label["name"] for label in issue["labels"])
    details = {"From": login_of(issue.get("user")), "State": issue["state"], "Labels": labels}
    about = Subject(repo=repo, number=number, is_pull="pull_request" in issue)
    return letter_of(about, issue["title"], issue.get("body"), comments, details)
