"""Putting a tree of a mirror into the workspace, as an ordinary git checkout with its LFS content."""

import json
import os
import shlex
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from runner.errors import BranchrunError
from runner.pages.words import some
from runner.stop import Stop
from runner.work import lfs, lfs_filter
from runner.work.history import Origin, Refs
from runner.work.mirror import Mirror, init_git_folder
from runner.work.trees import TreeEntry


@dataclass
class Worktree:
    """One repo of the workspace: the job's own, or a submodule."""

    mirror: Mirror
    algorithm: str
    git_folder: Path
    refs: Refs = field(default_factory=dict)
    branch: str | None = None

    def fill(self, tree: str | None, head: str | None, *, for_agent: bool) -> None:
        """Check out the tree, staged on top of `head`. With no tree, only make a repo."""
        mirror, own = self.mirror, self.git_folder
        if tree:
            index = mirror.index if for_agent else mirror.scratch_index
            mirror.in_workspace("read-tree", tree, index=index)
            mirror.in_workspace("checkout-index", "--all", "--force", "--index", index=index)
        init_git_folder(own, self.algorithm)
        if mirror.submodule:
            (mirror.workspace / ".git").write_bytes(os.fsencode(f"gitdir: {os.path.relpath(own, mirror.workspace)}\n"))
        if tree:
            shutil.copy2(index, own / "index")
        for name in ("shallow", "info/exclude"):
            if (mirror.folder / name).exists():
                shutil.copyfile(mirror.folder / name, own / name)
        # Relative, so that it holds inside the box too.
        (own / "objects/info/alternates").write_text(os.path.relpath(mirror.folder / "objects", own / "objects") + "\n")
        refs = self.refs | ({f"refs/heads/{self.branch}": head} if self.branch and head else {})
        (own / "packed-refs").write_bytes(os.fsencode("".join(f"{value} {name}\n" for name, value in refs.items())))
        (own / "HEAD").write_bytes(os.fsencode(f"ref: refs/heads/{self.branch}\n" if self.branch else f"{head}\n"))
        if self._lfs_store.exists():
            self._use_lfs_filter(own)

    def bring_lfs(self, origin: Origin, tree: str, entries: Mapping[str, TreeEntry], stop: Stop) -> str | None:
        """Gather the content of the tree's LFS files. Return a note if some is not to be had."""
        paths = sorted(lfs.tracked(self.mirror, tree, entries))
        if not (wanted := lfs.pointers(self.mirror, {path: entries[path] for path in paths})):
            return None
        store, why = self._lfs_store, ""
        store.mkdir(exist_ok=True)
        shutil.copyfile(lfs_filter.__file__, store / "filter.py")
        self._use_lfs_filter(self.mirror.folder)
        found = lfs.find_in_clone(origin.clone, wanted.items()) if origin.clone else {}
        for pointer, place in found.items():
            stop.check()
            shutil.copyfile(place, store / pointer.oid)
        if origin.url and (rest := set(wanted.values()) - found.keys()):
            try:
                lfs.LfsServer(origin.url, origin.token if origin.is_on_github else None).download(
                    rest, store, stop.check
                )
            except BranchrunError as error:
                why = f" ({error})"
        lacking = [path for path, pointer in wanted.items() if not (store / pointer.oid).exists()]
        if not lacking:
            return None
        names = some([os.path.join(self.mirror.submodule, path) for path in lacking])
        return f"The LFS content of {names} could not be fetched{why}, so only a pointer is there."

    @property
    def _lfs_store(self) -> Path:
        return self.mirror.folder / "lfs"

    def _use_lfs_filter(self, git_folder: Path) -> None:
        script = os.path.relpath(self._lfs_store / "filter.py", self.mirror.workspace)  # Git runs it from there.
        command = shlex.join([os.path.realpath(sys.executable), "-I", "-S", script])
        with (git_folder / "config").open("a", encoding="utf-8") as config:
            config.write(f'[filter "lfs"]\n\tprocess = {json.dumps(command, ensure_ascii=False)}\n')
