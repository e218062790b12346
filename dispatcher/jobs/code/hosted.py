"""A repo on GitHub that jobs work on, as git and the REST API show it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from dispatcher.config.settings import REPO_NAME
from dispatcher.jobs.code.scratch_repo import ScratchRepo, open_scratch_repo
from dispatcher.state.github.errors import Refused
from dispatcher.state.service import Service
from runner.errors import BadInput, BranchrunError
from runner.git import GitError, git, token_env, token_settings
from runner.store.git_errors import explain
from runner.store.remote import patiently
from runner.work.lfs import LfsServer, Pointer


def name_in_url(url: str, host: str) -> str | None:
    """Return OWNER/NAME, if this is the HTTP or SSH address of a repo on that host."""
    server = rf"(?:ssh\.)?{re.escape(host.partition(':')[0])}"
    match = re.fullmatch(rf"(?i)(?:[a-z+]+://)?(?:[^/]*@)?{server}(?::\d+/|:/?|/)(.+?)(?:\.git)?/?", url)
    return match[1] if match and re.fullmatch(REPO_NAME, match[1]) else None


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
    def of(cls, service: Service, name: str, server: str | None = None) -> "Hosted":
        """Return the repo of this name. `server` is the one that a job has recorded for it."""
        access = service.rest.access
        if server and server != access.server_url:
            raise BadInput(
                f"The job's {name} is on {server}, but this command is for {access.server_url}. Set GH_HOST."
            )
        return cls(access.server_url, name, access.token() if access.is_available else None)

    @property
    def url(self) -> str:
        return f"{self.server_url}/{self.name}.git"

    def refs(self, *patterns: str) -> tuple[dict[str, str], str | None]:
        """Return the commits of HEAD and of the refs that match, and the default branch."""
        try:
            # From the root, so that no repo's configuration can redirect it.
            listed = git("-C", "/", "ls-remote", "--symref", "--", self.url, "HEAD", *patterns, env=self._env).stdout
        except GitError as error:
            raise explain(error.stderr, "read", self.name, is_state_repo=False) from error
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
        for full in (f"refs/heads/{ref}", f"refs/tags/{ref}^{{}}", f"refs/tags/{ref}", f"refs/{ref}", str(ref)):
            if full in refs:
                return refs[full], full.removeprefix("refs/heads/") if full.startswith("refs/heads/") else None
        if ref and re.fullmatch(r"[0-9a-fA-F]{40}", ref):
            return ref.lower(), None
        raise BadInput(f"{self.name} has no branch or tag {ref}. A commit needs all 40 characters of its id.")

    def fetch(self, scratch: ScratchRepo, commit: str) -> None:
        # The history of a clone whose objects the scratch repo reads may be cut off, so it is no common ground.
        options = ("--quiet", "--no-tags", "--no-auto-gc", "--depth=1")
        try:
            scratch.git(
                "-c", "core.alternateRefsCommand=true", "fetch", *options, "--", self.url, commit, env=self._env
            )
        except GitError as error:
            raise explain(error.stderr, "read", self.name, is_state_repo=False) from error

    @contextmanager
    def glance(self, commit: str) -> Iterator[ScratchRepo]:
        """Yield a repo that has the commit's names, and fetches each file when it is read."""
        remote = {"url": self.url, "promisor": "true", "partialclonefilter": "blob:none"}
        settings = [(f"remote.origin.{key}", value) for key, value in remote.items()]
        with open_scratch_repo(settings=settings + token_settings(self.server_url, self.token)) as scratch:
            try:
                scratch.git(
                    "fetch", "--quiet", "--no-tags", "--no-auto-gc", "--depth=1", "--filter=blob:none", "origin", commit
                )
                yield scratch
            except GitError as error:
                if "not our ref" in error.stderr:
                    raise BadInput(f"{self.name} has no commit {commit}. Push it, or check the id.") from error
                raise explain(error.stderr, "read", self.name, is_state_repo=False) from error

    def create_branch(self, scratch: ScratchRepo, branch: str, commit: str) -> None:
        patiently()(self._push_new, scratch, f"refs/heads/{branch}", commit)

    def _push_new(self, scratch: ScratchRepo, ref: str, commit: str) -> None:
        try:
            scratch.git(
                "push", "--quiet", f"--force-with-lease={ref}:", "--", self.url, f"{commit}:{ref}", env=self._env
            )
        except GitError as error:
            raise explain(error.stderr, "write to", self.name, is_state_repo=False) from error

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
