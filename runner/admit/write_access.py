"""Finding out, before anything is spent, whether a token could deliver a job's work.

GitHub lists no token's permissions. But it checks them before it reads a request, so a request that can never succeed
is refused as forbidden by one token, and as invalid by another.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from runner.contract.job import JobBasics
from runner.git import authorization

NO_COMMIT = "0" * 40
TIMEOUT_SECONDS = 15


class Probe(NamedTuple):
    repo: str
    permission: str
    path: str | None  # Below the repo in the API. None asks git.
    body: tuple[tuple[str, Any], ...] | None = None  # With one it is a POST.


def probes_for(job: JobBasics) -> Iterator[Probe]:
    if job.pull and job.pull.asked and job.repo and job.repo.name:
        repo = job.repo.name
        yield Probe(repo, "Contents: write", None)
        yield Probe(repo, "Pull requests: write", "/pulls", (("head", NO_COMMIT), ("base", NO_COMMIT)))
        if job.kind.verify:
            yield Probe(repo, "Commit statuses: write", f"/statuses/{NO_COMMIT}", (("state", "pending"),))
        if job.pull.follow_up:
            yield Probe(repo, "Actions: read", "/actions/runs?per_page=1")
            yield Probe(repo, "Commit statuses: read", f"/commits/{job.repo.base or 'HEAD'}/status")
    if job.post and (subject := job.subject):
        permission = "Pull requests: write" if subject.is_pull else "Issues: write"
        # With no number yet, an issue with no title takes the same permission.
        path = f"/issues/{subject.number}/comments" if subject.number else "/issues"
        yield Probe(subject.repo, permission, path, (("body", ""),))


def lack_of_access(probes: Iterable[Probe], server_url: str, api_url: str, token: str) -> str | None:
    """Return what the token is known to lack, to follow its name in a sentence. An unclear answer is no lack."""
    import httpx2

    if not (token.isascii() and token.isprintable()):
        return "holds characters that no token has"
    with httpx2.Client(timeout=TIMEOUT_SECONDS) as client:
        for probe in probes:
            url, credentials = f"{api_url}/repos/{probe.repo}{probe.path}", f"Bearer {token}"
            if probe.path is None:
                url = f"{server_url}/{probe.repo}.git/info/refs?service=git-receive-pack"
                credentials = authorization(token)
            method, body = ("POST", dict(probe.body)) if probe.body else ("GET", None)
            try:
                reply = client.request(method, url, json=body, headers={"Authorization": credentials})
            except httpx2.HTTPError:
                return None
            if "retry-after" in reply.headers or "rate limit" in reply.text.lower():
                return None
            if reply.status_code == 401:
                return "is wrong or has expired"
            # A read of a commit that is not pushed gets 404 from any token.
            if reply.status_code == 403 or (reply.status_code == 404 and probe.permission.endswith("write")):
                return f"lacks `{probe.permission}` on {probe.repo}"
    return None
