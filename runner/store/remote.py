"""The branches of a state repo on GitHub, seen through a partial clone that may be deleted at any time."""

import os
import subprocess
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_random_exponential

from runner.errors import BranchrunError, Declined, PushInDoubt, PushRefused, Unreachable
from runner.git import GitError, git, token_env, upload_env
from runner.store.branches import Branches, Conflict, Moves
from runner.store.deleting import push_deleting
from runner.store.git_errors import Action, explain, may_have_sent, refusals_in
from runner.store.server_clock import ServerClock

# Records come with their commits. Logs and patches are larger, and are fetched when somebody reads them.
FILTER = "blob:limit=16k"
CONFIG = """\
[remote "origin"]
    url = {url}
    fetch = +refs/heads/*:refs/remotes/origin/*
    promisor = true
    partialclonefilter = {filter}
"""
FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--recurse-submodules=no")
FIRST_PAUSE_SECONDS = 0.2
# git compares each name with each branch. Past this many, it is faster to fetch their whole folder.
MOST_NAMES = 3000


def patiently() -> Retrying:
    """Return a few quick tries of something that is safe to repeat, unless the server has asked for a pause."""
    return Retrying(
        retry=retry_if_exception(lambda error: isinstance(error, Unreachable) and error.retry_after is None),
        stop=stop_after_attempt(4),
        wait=wait_random_exponential(multiplier=FIRST_PAUSE_SECONDS),
        reraise=True,
    )


class RemoteBranches(Branches):
    """Not safe for two processes at once: a fetch could undo what a push has just learned."""

    namespace = "refs/remotes/origin/"

    def __init__(
        self,
        git_dir: Path,
        server_url: str,
        repo: str,
        token: Callable[[], str],
        api_time: Callable[[], float] = time.time,
    ) -> None:
        self.url = f"{server_url}/{repo}.git"
        self._config = CONFIG.format(url=self.url, filter=FILTER)
        super().__init__(git_dir, self._config)
        self.repo = repo
        self._server_url = server_url
        self._token = token
        self._clock = ServerClock(self.url, self._env, api_time)

    def skew(self) -> timedelta:
        """Return how far the server's clock is ahead of this machine's."""

        def once() -> timedelta:
            try:
                return self._clock.skew()
            except GitError as error:
                raise self._explain(error.stderr.encode(), "read") from error

        return patiently()(once)

    def refresh(self, *prefixes: str) -> None:
        if len(prefixes) > MOST_NAMES:
            prefixes = tuple({"".join(prefix.partition("/")[:2]) for prefix in prefixes})
        # A pattern, unlike a plain name, may match nothing, and then --prune tells us that the branch is gone.
        refspecs = [f"+refs/heads/{prefix}*:{self.namespace}{prefix}*" for prefix in prefixes]
        if refspecs:
            # Job branches share no history, so offering thousands of them as common ground only costs round trips.
            options = ("--prune", f"--negotiation-tip={self.namespace}ledger*", "--stdin", "origin")
            patiently()(self.fetch, *options, input="\n".join(refspecs).encode())

    def is_public(self) -> bool:
        """Return whether it can be read with no token. Asking through git costs none of the API's quota.

        A server that keeps giving strangers no answer must not cost a job its result, so that counts as private.
        """
        with suppress(Unreachable):
            return patiently()(self._answers_strangers)
        return False

    def _answers_strangers(self) -> bool:
        try:  # With no home, there is no .netrc to log in with.
            git("-C", "/", "ls-remote", "--", self.url, "HEAD", env={"HOME": os.devnull, "NETRC": None})
        except GitError as error:
            if isinstance(problem := explain(error.stderr, "read", self.repo, is_state_repo=True), Unreachable):
                raise problem from error
            return False
        return True

    def move(self, moves: Moves, size: int = 0) -> None:
        """Push, and raise PushInDoubt if it is not known whether that took effect."""
        unanswered: list[object] = []
        try:
            # The lease makes a second push harmless, and shows whether one whose reply was lost had arrived.
            patiently()(self._push, moves, size, unanswered)
        except BranchrunError as error:
            if not unanswered or isinstance(error, PushRefused):
                raise
            with suppress(BranchrunError):
                self.refresh(*moves)
                if self._arrived(moves, self.tips(*moves)):
                    return
            raise PushInDoubt(str(error), getattr(error, "retry_after", None)) from error

    def exchange(self, git_dir: Path, *args: str) -> subprocess.CompletedProcess[bytes]:
        """Run a git command that names `url` in another repo. A push's refusals are left to the caller."""

        def once() -> subprocess.CompletedProcess[bytes]:
            done = git(*args, git_dir=git_dir, env=self._env(), check=False)
            said = (done.stdout + done.stderr).decode(errors="replace")
            if "[remote rejected]" in said and isinstance(error := self._explain(said.encode(), "write to"), Declined):
                raise error
            if done.returncode and b"rejected]" not in done.stdout:
                raise self._explain(done.stderr, "write to" if args[0] == "push" else "read")
            return done

        return patiently()(once)

    def _push(self, moves: Moves, size: int, unanswered: list[object]) -> None:
        """Push once. A push that was sent and got no verdict is added to `unanswered`."""
        env = {**self._env(), **upload_env(size)}
        if any(new is None for _, new in moves.values()):
            done = push_deleting(self.git_dir, self._config, self.url, moves, env)
            is_noted = done.returncode == 0 and self._note(moves)
        else:
            leases = [f"--force-with-lease=refs/heads/{name}:{old or ''}" for name, (old, _) in moves.items()]
            refspecs = [f"{new}:refs/heads/{name}" for name, (_, new) in moves.items()]
            # A thin pack would make git download the large blobs that we skipped, to compare with.
            push = ("push", "--atomic", "--porcelain", "--no-thin", *leases, "origin", *refspecs)
            done = git(*push, git_dir=self.git_dir, cwd=self.git_dir, env=env, check=False)
            is_noted = not (done.returncode == 0 and self._unlock(done.stderr))
        if done.returncode == 0:
            if not is_noted:
                unanswered.append(done)  # Should the fetch fail, the push must not pass for undone.
                self.refresh(*moves)
            return
        if not refusals_in(done.stdout.decode(errors="replace")):
            if may_have_sent(done.stderr):
                unanswered.append(done)
            raise self._explain(done.stderr, "write to")
        self.refresh(*moves)
        tips = self.tips(*moves)
        if self._arrived(moves, tips):
            return
        if any(tips.get(name) != old for name, (old, _) in moves.items()) or b"cannot lock ref" in done.stderr:
            raise Conflict
        raise self._explain(done.stdout + done.stderr, "write to")

    def _note(self, moves: Moves) -> bool:
        """Move the clone's branches as the server has, in one step, and return whether that worked."""
        try:
            super().move(moves)
        except (Conflict, GitError, OSError):
            return False
        return True

    def _arrived(self, moves: Moves, tips: Mapping[str, str]) -> bool:
        """Return whether an earlier try of this push took effect.

        It is atomic, and no other writer makes the same commits, so one of them on its branch proves it.
        """
        ours = [(new, tips[name]) for name, (_, new) in moves.items() if new and name in tips][:2]
        return all(name not in tips for name, (_, new) in moves.items() if not new) and (
            any(self.git("merge-base", "--is-ancestor", *pair, check=False).returncode == 0 for pair in ours)
            or not any(new for _, new in moves.values())
        )

    def _bring(self, trees: Sequence[str], blobs: Collection[str]) -> None:
        # Left to itself, git would make a fetch of its own for each missing blob.
        if not blobs:
            return
        request = "".join(f"{tree}\n" for tree in trees).encode()
        listed = self.git("rev-list", "--objects", "--no-walk", "--missing=print", "--quiet", "--stdin", input=request)
        if missing := set(blobs) & {line.removeprefix("?") for line in listed.stdout.decode().split()}:
            options = ("--filter=blob:none", f"--negotiation-tip={self.namespace}none*", "--stdin", "origin")
            patiently()(self.fetch, *options, input="\n".join(missing).encode())

    def fetch(self, *args: str, input: bytes = b"") -> None:
        done = self.git(*FETCH, *args, input=input, check=False)
        if done.returncode:
            self._unlock(done.stderr)
            raise self._explain(done.stderr, "read")

    def _env(self) -> Mapping[str, str]:
        return token_env(self._server_url, self._token())

    def _explain(self, output: bytes, action: Action) -> BranchrunError:
        return explain(output.decode(errors="replace"), action, self.repo, is_state_repo=True)
