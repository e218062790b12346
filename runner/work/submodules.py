"""Fetching a repo's submodules, and theirs."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from urllib.parse import urljoin, urlsplit

from runner.git import GitError
from runner.stop import Stop
from runner.work import history
from runner.work.history import Origin
from runner.work.mirror import Mirror
from runner.work.trees import SUBMODULE, TreeEntry, names_in
from runner.work.worktree import Worktree


@dataclass(frozen=True)
class Submodule:
    worktree: Worktree
    tree: str  # The empty tree, if it could not be fetched.
    commit: str | None = None
    notes: tuple[str, ...] = ()


def fetch_submodules(
    parent: Worktree, origin: Origin, entries: Mapping[str, TreeEntry], ignored: Sequence[str], stop: Stop
) -> Iterator[Submodule]:
    """Yield each submodule among these entries, before those inside it."""
    commits = {path: entry.blob for path, entry in entries.items() if entry.mode == SUBMODULE}
    urls = _urls(parent.mirror, entries.get(".gitmodules")) if commits else {}
    for path, commit in commits.items():
        stop.check()
        mirror = Mirror(parent.mirror.layout, posixpath.join(parent.mirror.submodule, path))
        empty = mirror.create(parent.algorithm, ignored)
        worktree = Worktree(mirror, parent.algorithm, parent.git_folder / "modules" / path)
        clone = origin.clone / path if origin.clone and (origin.clone / path / ".git").exists() else None
        own = replace(origin, clone=clone, url=address(urls.get(path, ""), origin))
        if problem := _fetch(worktree, own, commit):
            note = f"Submodule {mirror.submodule} could not be fetched, so its folder is empty: {problem}"
            yield Submodule(worktree, empty, notes=(note,))
            continue
        tree = mirror.text("rev-parse", f"{commit}^{{tree}}")
        inner = mirror.entries(tree)
        notes = filter(None, [worktree.bring_lfs(own, tree, inner, stop)])
        yield Submodule(worktree, tree, commit, tuple(notes))
        yield from fetch_submodules(worktree, own, inner, ignored, stop)


def address(url: str, parent: Origin) -> str | None:
    """Return the HTTPS address of a submodule.

    The repo wrote this text and the runner fetches outside the box, so no path and no other protocol is followed.
    """
    if url.startswith(("./", "../")):
        url = urljoin(f"{parent.url}/", url) if parent.url else ""
    elif ssh := re.fullmatch(r"(?:ssh://|git://)?(?:[\w.-]+@)?(\w[\w.-]*)(?::\d+/|:|/)(?!/)(.+)", url):
        is_github = ssh[1].removeprefix("ssh.") == urlsplit(parent.server).hostname
        server = parent.server if is_github else f"https://{ssh[1]}"
        url = f"{server}/{ssh[2]}" if ":" in url else ""
    return url if url.startswith((f"{parent.server}/", "https://")) else None


def _fetch(worktree: Worktree, origin: Origin, commit: str) -> str | None:
    """Return why it failed, if it did."""
    if origin.clone:
        with suppress(GitError):  # The server may have what the clone lacks.
            worktree.refs = history.from_clone(worktree.mirror, origin.clone, commit)[0]
            return None
    if not origin.url:
        return "it has no HTTPS address. For a local job, run `git submodule update --init` first."
    try:
        history.from_server(worktree.mirror, origin, commit, whole=False)
    except GitError as error:
        said = " ".join(error.stderr.split())[-200:]
        return f"{said}. Check that commit {commit[:12]} is pushed, and that the repo's token can read it."
    return None


def _urls(mirror: Mirror, listing: TreeEntry | None) -> dict[str, str]:
    """Return each submodule's address by its path. One that a clone would skip has none."""
    settings: dict[str, str] = {}
    with suppress(GitError):
        lines = names_in(mirror.git("config", "-z", "--list", "--blob", listing.blob)) if listing else []
        settings = {key: value for key, _, value in (line.partition("\n") for line in lines)}
    sections = (key.removesuffix(".path") for key in settings if key.endswith(".path"))
    return {
        settings[f"{section}.path"]: settings.get(f"{section}.url", "")
        for section in sections
        if settings.get(f"{section}.update") != "none"
    }
