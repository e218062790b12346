"""A job's code: the repo with its history, the user's work on top, then the changes of earlier steps.

The last two are commits in the workspace, so that no `git checkout`, `reset --hard` or `stash` can take them away.
"""

import posixpath
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from runner.admit.handover import ACCEPTED
from runner.box.layout import Layout
from runner.contract.files import ACCEPTED_PATCH, EARLIER, INPUT_PATCH, UNCOMMITTED_PATCH, under
from runner.contract.filetypes import is_build_file, is_for_packages
from runner.contract.job import Job, Repo
from runner.contract.patches import split_patch
from runner.contract.providers import GITHUB_SECRETS
from runner.git import GitError, server_in
from runner.stop import JobFailure, Stop
from runner.work import history
from runner.work.changes import Changes
from runner.work.history import Origin
from runner.work.mirror import Mirror
from runner.work.submodules import Submodule, fetch_submodules
from runner.work.trees import SUBMODULE
from runner.work.worktree import Worktree

_REF_NAME = re.compile(r"(?!.*(\.\.|@\{|//|/\.|\.lock(/|$)|[./]$))[^./\x00-\x20~^:?*[\\][^\x00-\x20~^:?*[\\]*")


class Checkout:
    def __init__(self, job: Job, layout: Layout) -> None:
        self._job, self._repo = job, job.repo or Repo()
        self.mirror = Mirror(layout)
        algorithm = "sha256" if len(self._repo.base or "") == 64 else "sha1"
        self._worktree = Worktree(self.mirror, algorithm, layout.workspace / ".git")
        self._empty = self.mirror.create(algorithm, self._repo.ignored)
        self.start = self._empty  # The tree that the job's patch starts from: base and input.
        self.latest = self._empty  # That, with the changes of earlier steps.
        self.accepted = self._empty  # With only those of jobs that are done.
        self.notes: list[str] = []  # What could not be fetched.
        self.uncommitted: str | None = None  # The commit that holds the user's uncommitted work.
        self.earlier: str | None = None  # The commit that holds the changes of earlier steps.
        self._head = self._repo.base  # The commit of `start`.
        self._submodules: list[Submodule] = []

    def fetch(self, files: Mapping[str, bytes], environ: Mapping[str, str], stop: Stop) -> None:
        repo, worktree = self._repo, self._worktree
        worktree.branch = repo.branch if repo.branch and _REF_NAME.fullmatch(repo.branch) else None
        if not repo.base:
            worktree.branch = worktree.branch or "main"
        origin = _origin(self._job, repo, environ)
        if repo.base:
            self._fetch_history(origin, repo.base)
        if repo.base or files.get(INPUT_PATCH):
            self._add_input(files)
        self.latest = self.start
        if earlier := {name: files[name] for name in sorted(files) if re.fullmatch(rf"{EARLIER}\d+\.patch", name)}:
            self.latest = _with_earlier(self.mirror, self.start, earlier)
        if repo.base or files.get(INPUT_PATCH):
            self._bring_linked(origin, stop)
        self.accepted = self.latest if ACCEPTED in files else self.start
        if ACCEPTED_PATCH in files:
            with suppress(JobFailure):
                self.accepted = _with_earlier(self.mirror, self.start, under(files, ACCEPTED_PATCH))
        if self.latest != self.start:
            self.earlier = self._commit(self.latest, self._head, "Changes of earlier steps")

    @property
    def head(self) -> str | None:
        """The commit that the agent starts on."""
        return self.earlier or self._head

    @property
    def history(self) -> object:
        """What git shows in the workspace, apart from the times of the job's own commits."""
        return self._repo.base, self._repo.head, self.start, self._worktree.branch, sorted(self._worktree.refs.items())

    def fill_for_agent(self) -> Changes:
        if self._job.repo or self._job.setup:
            self.mirror.ignore(_places_for_packages(self.mirror.entries(self.latest), self._repo.folder))
        self._fill(self.latest, self.head, for_agent=True)
        for submodule in self._submodules:
            Changes.begin(submodule.worktree.mirror, submodule.tree, submodule.tree)
        paths = [submodule.worktree.mirror.submodule for submodule in self._submodules]
        return Changes.begin(self.mirror, self.start, self.latest, self._repo.base, paths)

    def fill_for_check(self, tree: str) -> None:
        self._fill(tree, self._head, for_agent=False)

    def _fill(self, tree: str, head: str | None, *, for_agent: bool) -> None:
        self._worktree.fill(None if tree == self._empty else tree, head, for_agent=for_agent)
        for submodule in self._submodules:
            if submodule.commit and submodule.worktree.mirror.has_workspace:
                submodule.worktree.fill(submodule.tree, submodule.commit, for_agent=for_agent)

    def _bring_linked(self, origin: Origin, stop: Stop) -> None:
        """Fetch LFS content and submodules, also where people's commits among the earlier changes have moved them."""
        mirror, worktree, repo = self.mirror, self._worktree, self._repo
        entries = mirror.entries(self.start)
        self.notes += filter(None, [worktree.bring_lfs(origin, self.start, entries, stop)])
        changes = mirror.differences(self.start, self.latest) if self.latest != self.start else {}
        if newer := {path: new for path, (_, new) in changes.items() if new.exists}:
            self.notes += filter(None, [worktree.bring_lfs(origin, self.latest, newer, stop)])
        entries |= {path: entry for path, entry in newer.items() if entry.mode == SUBMODULE}
        if repo.from_fork and repo.against:  # Like an agent, a stranger does not say what our token fetches.
            entries.pop(".gitmodules", None)
            entries |= {path: entry for path, entry in mirror.entries(repo.against).items() if path == ".gitmodules"}
        self._submodules = list(fetch_submodules(worktree, origin, entries, repo.ignored, stop))
        self.notes += [note for submodule in self._submodules for note in submodule.notes]

    def _fetch_history(self, origin: Origin, base: str) -> None:
        try:
            if not origin.clone:
                self._worktree.refs = history.from_server(self.mirror, origin, base)
                return
            self._worktree.refs, is_whole = history.from_clone(self.mirror, origin.clone, base)
        except (GitError, FileNotFoundError) as error:
            secret = self._repo.secret
            advice = "Check that the commit is pushed. A private repo needs a token that can read it"
            advice += f": `branchrun secrets set {secret}`." if secret else "."
            if origin.clone:
                advice = "Check that the repo is still there, and that `git checkout` of that commit would work."
            said = error.stderr if isinstance(error, GitError) else error.strerror
            summary = f"Commit {base[:12]} could not be fetched from {origin.clone or origin.url} ({said}). {advice}"
            raise JobFailure("checkout", summary) from error
        if not is_whole:
            self.notes.append("The repo is a partial clone, so older versions of some files are not there.")

    def _add_input(self, files: Mapping[str, bytes]) -> None:
        repo, mirror = self._repo, self.mirror
        try:
            self.start = mirror.patched(repo.base, files.get(INPUT_PATCH, b""))
            if repo.head:
                committed = mirror.patched(self.start, files.get(UNCOMMITTED_PATCH, b""), "--reverse")
                self._head = self._commit(committed, repo.base, "Commits that are not on GitHub")
        except GitError as error:
            summary = f"{INPUT_PATCH} does not apply to the base commit ({error.stderr}). Spawn the job again."
            raise JobFailure("checkout", summary) from error
        if repo.head and not repo.base:
            self.notes.append("GitHub has none of the repo's commits, so its files are there without their history.")
        self._add_tags()
        if files.get(UNCOMMITTED_PATCH if repo.head else INPUT_PATCH):
            # As a commit, it survives an agent's `git reset --hard` or `git stash`.
            self._head = self.uncommitted = self._commit(self.start, self._head, "Uncommitted work")

    def _add_tags(self) -> None:
        """Add the user's own tags that GitHub lacks, so that `git describe` finds one."""
        refs = self._worktree.refs
        for name, commit in self._repo.tags.items():
            if f"refs/tags/{name}" in refs or not (self._head and _REF_NAME.fullmatch(name)):
                continue
            if not self.mirror.sizes([commit]):
                commit = self._head
                self.notes.append(f"Tag {name} is on a commit that is not on GitHub, so it marks the last commit.")
            refs[f"refs/tags/{name}"] = commit

    def _commit(self, tree: str, parent: str | None, message: str) -> str:
        return self.mirror.commit(tree, parent, message, f"{int(self._job.created.timestamp())} +0000")


def _places_for_packages(paths: Collection[str], start_folder: str) -> list[str]:
    """Return where a set-up or the agent would install packages, unless the repo keeps files there."""
    folders = {start_folder, *(posixpath.dirname(path) for path in paths if is_build_file(path))}
    places = {posixpath.join(folder, name) for folder in folders for name in (".venv", "node_modules")}
    kept = {match[0] for path in paths if (match := re.match(r"(.*?/)??(\.venv|node_modules)(?=/|$)", path))}
    return sorted(filter(is_for_packages, places - kept))


def _origin(job: Job, repo: Repo, environ: Mapping[str, str]) -> Origin:
    # The command that starts a local job may be set up for another GitHub, and then so are its tokens.
    server = (job.substrate == "local" and repo.server) or server_in(environ)
    usual = GITHUB_SECRETS if server == server_in(environ) else ()
    tokens = (environ.get(name or "") for name in (repo.secret, *usual))
    return Origin(
        clone=Path(repo.path) if repo.path and job.substrate == "local" else None,
        url=f"{server}/{repo.name}.git" if repo.name else None,
        server=server,
        token=next(filter(None, tokens), None),
    )


def _with_earlier(mirror: Mirror, tree: str, patches: Mapping[str, bytes]) -> str:
    applied: set[bytes] = set()
    for name, patch in patches.items():
        # Two steps with a common ancestor both carry its changes, and a file cannot be deleted twice.
        pieces = [piece for piece in split_patch(patch) if piece not in applied]
        applied.update(pieces)
        try:
            tree = mirror.patched(tree, b"".join(pieces), "--3way")
        except GitError as error:
            lines = error.stderr.splitlines()
            detail = ", ".join(line[2:] for line in lines if line.startswith("U ")) or "; ".join(lines[-3:])
            raise JobFailure(
                "checkout",
                f"The changes of an earlier step ({name}) conflict with those before it: {detail}. "
                "Run these steps one after the other, or give them different files.",
            ) from error
    return tree
