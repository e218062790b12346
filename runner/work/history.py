"""Bringing a repo's commits, branches and tags into a mirror, from a clone on this machine or from a server."""

import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_random_exponential

from runner.git import GitError, config_env, git_as_user, lazy_fetch_settings, token_env
from runner.work.mirror import Mirror
from runner.work.trees import as_lines, quoted

Refs = dict[str, str]  # Full names, each with its object.

_LIST_REFS = ("for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/tags", "refs/remotes")
_FETCH = ("fetch", "--keep", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
_PASSING = re.compile(r"(error:|HTTP) 5\d\d|RPC failed; curl|Empty reply|Connection reset|early EOF")
_MAIN_BRANCHES = ("refs/heads/main", "refs/heads/master", "refs/remotes/origin/HEAD")


@dataclass(frozen=True)
class Origin:
    """Where a repo's content can be had."""

    clone: Path | None
    url: str | None
    server: str  # GitHub's address. The token goes to no other.
    token: str | None = field(repr=False)

    @property
    def is_on_github(self) -> bool:
        return bool(self.url and self.url.startswith(f"{self.server}/"))


def from_server(mirror: Mirror, origin: Origin, commit: str, *, whole: bool = True) -> Refs:
    """Fetch the commit. `whole` adds its history, and the branches and tags that a clone would have."""
    assert origin.url
    env = token_env(origin.server, origin.token) if origin.token else {}
    more = ("+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*") if whole else ()
    patiently = Retrying(
        retry=retry_if_exception(lambda error: isinstance(error, GitError) and bool(_PASSING.search(error.stderr))),
        stop=stop_after_attempt(12),
        wait=wait_random_exponential(multiplier=0.2, max=5),
        reraise=True,
    )
    patiently(mirror.git, *_FETCH, *(() if whole else ("--depth=1",)), "--", origin.url, commit, *more, env=env)
    refs = _parse(mirror.git(*_LIST_REFS))
    return refs | {name.replace("refs/remotes/origin/", "refs/heads/", 1): value for name, value in refs.items()}


def from_clone(mirror: Mirror, clone: Path, commit: str) -> tuple[Refs, bool]:
    """Copy what the commit, the branches and the tags reach, and so no stash. Also say whether it was all there.

    A fetch would fail on a partial clone, or download into it, so the objects are packed from where they lie.
    """
    places = git_as_user(clone, "rev-parse", "--path-format=absolute", "--git-path", "objects", "--git-path", "shallow")
    objects, shallow = os.fsdecode(places.stdout).split("\n")[:2]
    with suppress(FileNotFoundError):
        shutil.copyfile(shallow, mirror.folder / "shallow")
    refs = _parse(git_as_user(clone, *_LIST_REFS).stdout)
    borrowed = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": quoted(objects)}
    present, missing = _objects(mirror, [commit, *refs.values()], env=borrowed)
    packing = ("pack-objects", "--quiet", "--window=0", "--compression=1", "--delta-base-offset")
    mirror.git(*packing, str(mirror.folder / "objects/pack/pack"), input=as_lines(present), env=borrowed)
    if missing:
        _complete(mirror, clone, commit)
        for name in filter(refs.get, _MAIN_BRANCHES):
            with suppress(GitError):  # Only `git diff main...HEAD` needs this one.
                _complete(mirror, clone, mirror.text("merge-base", commit, refs[name]))
    return refs, not missing


def _complete(mirror: Mirror, clone: Path, commit: str) -> None:
    """Fetch the files of one commit that a partial clone lacks, from where the clone itself would."""
    if not (missing := _objects(mirror, [commit], "--no-walk")[1]):
        return
    settings = lazy_fetch_settings(clone)
    promisors = (key.split(".", 1)[1].removesuffix(".promisor") for key, _ in settings if key.endswith(".promisor"))
    env = config_env([*settings, ("fetch.negotiationAlgorithm", "noop")])
    mirror.git(*_FETCH, "--no-filter", "--stdin", next(promisors, "origin"), input=as_lines(missing), env=env)


def _objects(
    mirror: Mirror, tips: list[str], *options: str, env: Mapping[str, str] | None = None
) -> tuple[list[str], list[str]]:
    """Return the objects behind these tips that are present, and those that are missing."""
    listing = ("rev-list", "--objects", "--no-object-names", "--missing=print", *options, "--stdin")
    names = mirror.git(*listing, input=as_lines(tips), env=env).decode().split()
    return [name for name in names if name[0] != "?"], [name[1:] for name in names if name[0] == "?"]


def _parse(listing: bytes) -> Refs:
    return dict(line.split(" ") for line in os.fsdecode(listing).split("\n")[:-1])
