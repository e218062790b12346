"""Reading a GitHub issue or pull request with its comments."""

from collections.abc import Iterable, Mapping

from dispatcher.features.intake.letter import Letter
from dispatcher.jobs.pulls.api import RepoApi, login_of
from dispatcher.jobs.pulls.reference import locate
from dispatcher.state.github.errors import Refused
from dispatcher.state.service import Service
from runner.contract.pull import Subject
from runner.errors import BadInput

MAX_COMMENTS = 100


def letter_of(
    about: Subject, title: str, body: str | None, comments: Iterable[tuple[str, str | None]], details: Mapping[str, str]
) -> Letter:
    parts = [body, *(f"Comment by {author}:\n{text or ''}" for author, text in comments)]
    head = {"Pull request" if about.is_pull else "Issue": str(about), **details}
    return Letter("issue", title, "\n\n".join(filter(None, parts)), head, about)


def read_issue(service: Service, reference: str, secret: str | None) -> Letter:
    if not (found := locate(reference, service.access.server_url)):
        raise BadInput(f"{reference.strip()[:200]!r} names no issue. Write it as OWNER/NAME#N, or give its URL.")
    repo, number = found
    rest, path, action = (
        RepoApi(service, repo, secret=secret).rest,
        f"/repos/{repo}/issues/{number}",
        f"read {repo}#{number}",
    )
    try:
        issue = rest.get(path, action, "Issues: read")
    except Refused as refusal:
        raise BadInput(str(refusal)) from refusal
    listed = rest.get(f"{path}/comments", action, "Issues: read", per_page=MAX_COMMENTS)
    comments = [(login_of(each.get("user")), each.get("body")) for each in listed]
    if issue["comments"] > MAX_COMMENTS:
        service.tell(f"Only the first {MAX_COMMENTS} of the issue's {issue['comments']} comments go to the agent.")
        author, text = comments[-1]
        comments[-1] = author, f"{text or ''}\n\n[{issue['comments'] - MAX_COMMENTS} later comments are left out.]"
    labels = ", ".join(label if isinstance(label, str) else label["name"] for label in issue["labels"])
    details = {"From": login_of(issue.get("user")), "State": issue["state"], "Labels": labels}
    about = Subject(repo=repo, number=number, is_pull="pull_request" in issue)
    return letter_of(about, issue["title"], issue.get("body"), comments, details)
