"""Which workflow files the API knows. A file on the default branch may have to wait for that."""

from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from tests.rig.github.repo import Repo
from tests.rig.github.workflow import FOLDER, Workflow

if TYPE_CHECKING:
    from tests.rig.github.fake import FakeGitHub


def workflow_files(repo: Repo) -> list[str]:
    """Return the names of the workflow files on the default branch, known or not."""
    tip = repo.tip(repo.default_branch)
    paths = repo.git("ls-tree", "--name-only", tip, FOLDER).splitlines() if tip else []
    return [path.removeprefix(FOLDER) for path in paths if path.endswith((".yml", ".yaml"))]


def is_registered(github: "FakeGitHub", repo: Repo, file: str) -> bool:
    if file in repo.registered:
        return True
    if not github.registers_workflows:
        return False
    return not (github.needs_push_trigger and _was_overlooked(repo, file))


def _was_overlooked(repo: Repo, file: str) -> bool:
    """Tell whether the file came in the first commit, and no push of it has triggered it since."""
    branch = f"refs/heads/{repo.default_branch}"
    commits = repo.git("rev-list", branch, "--", FOLDER + file).split()
    roots = repo.git("rev-list", "--max-parents=0", branch).split()
    if not set(commits) & set(roots):
        return False
    versions = filter(None, (Workflow.at(repo, commit, file) for commit in commits))
    return not any(_triggers_itself(version, repo.default_branch) for version in versions)


def _triggers_itself(workflow: Workflow, branch: str) -> bool:
    if "push" not in workflow.events:
        return False
    filters = workflow.events["push"] or {}
    kinds = {name.removesuffix("-ignore") for name in filters}
    if "tags" in kinds and "branches" not in kinds:
        return False
    return _passes(filters, "branches", branch) and _passes(filters, "paths", workflow.path)


def _passes(filters: dict, kind: str, name: str) -> bool:
    def matches(patterns: str | list[str]) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in ([patterns] if isinstance(patterns, str) else patterns))

    return matches(filters.get(kind, "*")) and not matches(filters.get(f"{kind}-ignore", []))
