"""Where an event's run takes place, and what it is told."""

from tests.rig.github.repo import Repo
from tests.rig.github.rest import shapes


def place(repo: Repo, event: str, ref: str | dict, payload: dict) -> tuple[str, str, dict]:
    """Return the run's branch, commit and payload. For `pull_request`, a branch stands for its open pull request."""
    repo.follow_heads()
    if isinstance(ref, str) and event == "pull_request":
        ref = next((pull for pull in repo.pulls if (pull["head"], pull["state"]) == (ref, "open")), ref)
    if isinstance(ref, str):
        sha = repo.resolve(ref)
        assert sha, f"{repo.full_name} has no {ref}"
        return ref, sha, payload
    usual = {"action": "synchronize", "number": ref["number"], "pull_request": shapes.pull(repo.github, repo, ref)}
    return ref["head"], ref["head_sha"], {**usual, **payload}
