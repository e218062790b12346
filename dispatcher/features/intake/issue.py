"""Reading a GitHub issue with its comments."""

import re
from typing import Any
from urllib.parse import urlsplit

from dispatcher.config.settings import REPO_NAME
from dispatcher.features.intake.letter import Letter
from dispatcher.state.github.errors import Refused
from dispatcher.state.service import Service
from runner.errors import BadInput

MAX_COMMENTS = 100


def _locate(service: Service, reference: str) -> tuple[str, int]:
    match = re.fullmatch(
        r"(?:https?://([^/\s]+)/)?([^/\s]+/[^/\s#]+)(?:#|/issues/|/pull/)([0-9]{1,9})([/?#].*)?", reference
    )
    if not (match and re.fullmatch(REPO_NAME, match[2])):
        raise BadInput(f"{reference[:200]!r} names no issue. Write it as OWNER/NAME#N, or give its URL.")
    host = urlsplit(service.access.server_url).netloc
    if match[1] and match[1].lower().removeprefix("www.") != host.lower():
        raise BadInput(
            f"That issue is on {match[1]}, and your GitHub is {host}. Set GH_HOST and a token to use another."
        )
    return match[2], int(match[3])


def _author(item: dict[str, Any]) -> str:
    return str(item["user"]["login"]) if item.get("user") else "a deleted account"


def read_issue(service: Service, reference: str) -> Letter:
    repo, number = _locate(service, reference.strip())
    path, action = f"/repos/{repo}/issues/{number}", f"read {repo}#{number}"
    try:
        issue = service.rest.get(path, action, "Issues: read")
    except Refused as refusal:
        raise BadInput(str(refusal)) from refusal
    comments = service.rest.get(f"{path}/comments", action, "Issues: read", per_page=MAX_COMMENTS)
    parts = [issue.get("body") or "", *(f"Comment by {_author(c)}:\n{c.get('body') or ''}" for c in comments)]
    if issue["comments"] > MAX_COMMENTS:
        service.tell(f"Only the first {MAX_COMMENTS} of the issue's {issue['comments']} comments go to the agent.")
        parts.append(f"[{issue['comments'] - MAX_COMMENTS} later comments are left out.]")
    labels = ", ".join(label if isinstance(label, str) else label["name"] for label in issue["labels"])
    details = {"Issue": f"{repo}#{number}", "From": _author(issue), "State": issue["state"], "Labels": labels}
    return Letter("issue", issue["title"], "\n\n".join(filter(None, parts)), details)
