"""A repo on GitHub that jobs work on, as git and the REST API show it."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

from dispatcher.jobs.code.scratch_repo import ScratchRepo, open_scratch_repo
from dispatcher.state.github.errors import Refused
from dispatcher.state.service import Service
from runner.errors import BadInput, BranchrunError
from runner.git import GitError, git, token_env, token_settings
from runner.store.branches import Conflict
from runner.store.git_errors import Action, explain
from runner.store.remote import patiently
from runner.work.lfs import LfsServer, Pointer

MOST_COMMITS = 100


def needs_secret(service: Service, name: str) -> bool:
    """Return whether a workflow of the state repo cannot read this repo with its own token."""
    if name.lower() == service.gha().repo:
        return False
    try:
        return bool(service.rest.repo(name)["private"])
    except Refused as error:
        if error.status != 404:
            raise
        return True  # Hidden from a token that covers only the state repo.


@dataclass(frozen=True)
class Hosted:
    server_url: str
    name: str
    token: str | None

    @classmethod
    def of(cls, service: Service, name: str, server: str | None = None, secret: str | None = None) -> "Hosted":
        """Return the repo of this name. `server` is the one that a job has recorded for it.

        The variable named `secret` comes before the command's own token.
        """
        access = service.rest.access
        if server and server != access.server_url:
            raise BadInput(
                f"The job's {name} is on {server}, but this command is for {access.server_url}. Set GH_HOST."
            )
        if token := os.environ.get(secret or "", "").strip():
            return cls(access.server_url, name, token)
        return cls(access.server_url, name, access.token() if access.is_available else None)

    def for_local_runner(self, secret: str | None) -> "Hosted":
        """Return it with the token that a local runner will have, so that the lack of one shows at the spawn."""
        tokens = (os.environ.get(variable) for variable in (secret or "", "GH_TOKEN", "GITHUB_TOKEN"))
        return replace(self, token=next(filter(None, tokens), None))

    @property
    def url(self) -> str:
        return f"{self.server_url}/{self.name}.git"

    def refs(self, *patterns: str) -> tuple[dict[str, str], str | None]:
        """Return the commits of HEAD and of the refs that match, and the default branch."""

        def once() -> bytes:
            try:
                # From the root, so that no repo's configuration can redirect it.
                return git("-C", "/", "ls-remote", "--symref", "--", self.url, "HEAD", *patterns, env=self._env).stdout
            except GitError as error:
                raise explain(error.stderr, "read", self.name, is_state_repo=False) from error

        listed = patiently()(once)
        lines = [line.split("\t") for line in listed.decode(errors="replace").splitlines()]
        heads = (value.removeprefix("ref: refs/heads/") for value, ref in lines if ref == "HEAD" and " " in value)
        return {ref: value for value, ref in lines if " " not in value}, next(heads, None)

    def resolve(self, ref: str | None) -> tuple[str | None, str | None]:
        """Return the commit of a branch, tag or full commit id, and the branch if it is one.

        An empty repo has no commit.
        """
        refs, default = self.refs(*((ref, f"{ref}^{{}}") if ref else ()))
        if ref in (None, "HEAD"):
            return refs.get("HEAD"), default
        for full in (f"refs/heads/{ref}", f"refs/tags/{ref}", f"refs/{ref}", str(ref)):
            if full in refs:
                commit = refs.get(f"{full}^{{}}", refs[full])
                return commit, full.removeprefix("refs/heads/") if full.startswith("refs/heads/") else None
        if ref and re.fullmatch(r"[0-9a-fA-F]{40}", ref):
            return ref.lower(), None
        raise BadInput(f"{self.name} has no branch or tag {ref}. A commit needs all 40 characters of its id.")

    def fetch(self, scratch: ScratchRepo, *commits: str) -> None:
        # The history of a clone whose objects the scratch repo reads may be cut off, so it is no common ground.
        fetch = ("-c", "core.alternateRefsCommand=true", "fetch", "--quiet", "--no-tags", "--no-auto-gc", "--depth=1")
        self._git(scratch, "read", *fetch, "--", self.url, *dict.fromkeys(commits))

    def messages(self, commit: str) -> str:
        """Return those of the newest commits of this history, each after its id and before a NUL."""
        with open_scratch_repo(settings=self._partial("tree:0")) as scratch:
            fetch = ("fetch", "--quiet", "--no-tags", "--no-auto-gc", f"--depth={MOST_COMMITS}", "--filter=tree:0")
            self._git(scratch, "read", *fetch, "origin", commit, is_named=True)
            return scratch.git("log", "-z", "--format=%H %B", commit).decode(errors="replace")

    def push(self, scratch: ScratchRepo, branch: str, old: str | None, commit: str) -> None:
        """Move the branch from `old` on to a commit that comes after it, or raise Conflict if it is elsewhere."""
        ref = f"refs/heads/{branch}"
        try:
            push = ("push", "--quiet", f"--force-with-lease={ref}:{old or ''}")
            self._git(scratch, "write to", *push, "--", self.url, f"{commit}:{ref}")
        except BranchrunError as error:
            if (tip := self.refs(ref)[0].get(ref)) == old:
                raise
            if tip != commit:
                raise Conflict from error

    def _git(self, scratch: ScratchRepo, action: Action, *args: str, is_named: bool = False) -> None:
        """Run a command that is safe to repeat. With `is_named`, the scratch repo has the token in its settings."""

        def once() -> None:
            try:
                scratch.git(*args, env={} if is_named else self._env)
            except GitError as error:
                raise explain(error.stderr, action, self.name, is_state_repo=False) from error

        patiently()(once)

    def _partial(self, leave_out: str) -> list[tuple[str, str]]:
        remote = {"url": self.url, "promisor": "true", "partialclonefilter": leave_out}
        settings = [(f"remote.origin.{key}", value) for key, value in remote.items()]
        return settings + token_settings(self.server_url, self.token)

    @contextmanager
    def glance(self, commit: str) -> Iterator[ScratchRepo]:
        """Yield a repo that has the commit's names, and fetches each file when it is read."""
        with open_scratch_repo(settings=self._partial("blob:none")) as scratch:
            try:
                scratch.git(
                    "fetch", "--quiet", "--no-tags", "--no-auto-gc", "--depth=1", "--filter=blob:none", "origin", commit
                )
                yield scratch
            except GitError as error:
                if "not our ref" in error.stderr:
                    raise BadInput(f"{self.name} has no commit {commit}. Push it, or check the id.") from error
                raise explain(error.stderr, "read", self.name, is_state_repo=False) from error

    def upload_lfs(self, contents: Mapping[Pointer, bytes]) -> None:
        try:
            LfsServer(self.url, self.token).upload(contents)
        except BranchrunError as error:
            raise BranchrunError(
                f"Nothing was pushed to {self.name}, because {error}. Check the token's `Contents: write`, "
                "and the repo's LFS quota."
            ) from error

    @property
    def _env(self) -> dict[str, str]:
        return token_env(self.server_url, self.token) if self.token else {}
