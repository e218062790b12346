"""The commit and the folder that an address on GitHub shows."""

import re
from typing import NamedTuple

from dispatcher.config.addresses import Address
from dispatcher.jobs.code.hosted import Hosted
from runner.errors import BadInput

MOST_PARTS_OF_REF = 30


class Shown(NamedTuple):
    commit: str | None  # An empty repo has none.
    branch: str | None
    folder: str = ""


def shown_at(hosted: Hosted, address: Address) -> Shown:
    """Resolve the address. A folder's page starts a job in that folder, and a file's at the top."""
    if not address.page:
        return Shown(*hosted.resolve(address.ref))
    commit, branch, path = _split(hosted, str(address.ref))
    if not (commit and path and address.page == "tree"):
        return Shown(commit, branch)
    with hosted.glance(commit) as trees:
        files = trees.entries(commit)
    if path in files:  # GitHub shows the file.
        return Shown(commit, branch)
    if not any(file.startswith(f"{path}/") for file in files):
        raise BadInput(f"{hosted.name} has no folder {path} at {branch or commit[:12]}. Copy the address again.")
    return Shown(commit, branch, path)


def _split(hosted: Hosted, text: str) -> tuple[str | None, str | None, str]:
    """Return the commit, the branch and the path of REF/PATH, where both may hold slashes."""
    first, _, rest = text.partition("/")
    if first == "HEAD" or re.fullmatch(r"[0-9a-fA-F]{40}", first):
        return *hosted.resolve(first), rest
    parts = text.split("/")
    prefixes = ("",) if first == "refs" else ("refs/heads/", "refs/tags/")
    paths = {
        prefix + "/".join(parts[:length]): "/".join(parts[length:])
        for length in range(1, min(len(parts), MOST_PARTS_OF_REF) + 1)
        for prefix in prefixes
    }
    refs, _ = hosted.refs(*paths, *(f"{ref}^{{}}" for ref in paths))
    commits = {ref: refs.get(f"{ref}^{{}}", refs[ref]) for ref in paths if ref in refs}
    if not commits:
        raise BadInput(
            f"{hosted.name} has no branch or tag that {text[:200]} starts with. It may have been deleted. "
            "A commit needs all 40 characters of its id."
        )
    if len({(commit, paths[ref]) for ref, commit in commits.items()}) > 1:
        choices = " or ".join(f"{hosted.name}@{ref}" for ref in commits)
        raise BadInput(f"That address fits both a branch and a tag. Write {choices}.")
    ref = next(iter(commits))
    branch = ref.removeprefix("refs/heads/") if ref.startswith("refs/heads/") else None
    return commits[ref], branch, paths[ref]
