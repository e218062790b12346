"""Telling the agent's changes from those of `setup` and `verify`, which also run in its workspace."""

import json
import os
from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from typing import Self

from runner.git import GitError
from runner.work.mirror import Mirror
from runner.work.snapshot import Snapshot, snapshot
from runner.work.trees import TreeEntry, as_names

# More than this is an installation that `git add -A` has swept up.
_MOST_ADOPTED = 100


@dataclass
class _State:
    start: str  # The tree that the patch starts from.
    kept: str  # The tree that it leads to.
    seen: str  # The workspace when it was last looked at.
    base: str | None = None  # The repo's own commit.
    submodules: list[str] = field(default_factory=list)
    agents_turn: bool = False
    too_large: list[str] = field(default_factory=list)
    mixed: list[str] = field(default_factory=list)  # Files in which the two kinds of change could not be parted.


class Changes:
    """Its state is on disk at every turn, so another process can finish the patch of a runner that was killed."""

    def __init__(self, mirror: Mirror, state: _State) -> None:
        self.mirror = mirror
        self.state = state
        self._submodules = [
            found for path in state.submodules if (found := Changes.load(Mirror(mirror.layout, path))) is not None
        ]

    @classmethod
    def begin(
        cls, mirror: Mirror, start: str, checked_out: str, base: str | None = None, submodules: Sequence[str] = ()
    ) -> Self:
        changes = cls(mirror, _State(start, checked_out, checked_out, base, list(submodules)))
        changes._save()
        return changes

    @classmethod
    def load(cls, mirror: Mirror) -> Self | None:
        path = mirror.folder / "changes.json"
        return cls(mirror, _State(**json.loads(path.read_bytes()))) if path.exists() else None

    def start_turn(self, others_ran: bool) -> None:
        """Count what changes from here on as the agent's."""
        for submodule in self._submodules:
            submodule.start_turn(others_ran)
        if others_ran:
            self.state.seen = self._snapshot(limited=False).tree
        self.state.agents_turn = True
        self._save()

    def end_turn(self) -> None:
        """Take the agent's changes. After an error it can be called again."""
        if not self.state.agents_turn:
            return
        before = deepcopy(self.state)
        try:
            self._take_turn()
        except Exception:
            self.state = before
            raise

    def _take_turn(self) -> None:
        state = self.state
        now, too_large, staged = self._snapshot(limited=True)
        # A later turn may have removed a file that was too large, or made it smaller.
        settled = self.mirror.differences(state.seen, now) if state.too_large else {}
        if now != state.seen:
            state.kept = now if state.kept == state.seen else self._carry_over(now)
        state.seen, state.agents_turn = now, False
        state.too_large = sorted({*state.too_large} - settled.keys() | {*too_large})
        self._keep_staged(staged)
        for submodule in self._submodules:
            submodule.end_turn()
        self._save()

    def disown(self, paths: Collection[str]) -> list[str]:
        """Take what is at these paths for somebody else's, unless the patch's trees have it. Return those paths."""
        if not paths:
            return []
        mirror, state = self.mirror, self.state
        known = {*mirror.entries(state.start), *mirror.entries(state.kept)}
        paths = [path for path in paths if path and not any(f"{name}/".startswith(f"{path}/") for name in known)]
        mirror.ignore(paths)
        prefixes = tuple(f"{path}/" for path in paths)
        if seen := [name for name in mirror.entries(state.seen) if f"{name}/".startswith(prefixes)]:
            mirror.in_workspace("update-index", "--force-remove", "-z", "--stdin", input=as_names(seen))
            state.seen = mirror.replaced(state.seen, dict.fromkeys(seen, TreeEntry("0", "0" * len(state.seen))))
            self._save()
        return paths

    def adopt(self, patch: bytes) -> None:
        """Take a patch that was made elsewhere for the job's own."""
        self.end_turn()
        self.state.kept = self.mirror.patched(self.state.start, patch)
        self._save()

    def in_submodules(self) -> list[str]:
        """Return what the agent changed inside submodules, which belongs to other repos."""
        changed = []
        for submodule in self._submodules:
            mirror, state = submodule.mirror, submodule.state
            paths = [*mirror.differences(state.start, state.kept), *state.too_large]
            changed += [f"{mirror.submodule}/{path}" for path in paths]
        return changed

    def _snapshot(self, limited: bool) -> Snapshot:
        mirror, workspace = self.mirror, self.mirror.workspace
        if mirror.submodule and not mirror.has_workspace:
            return Snapshot(mirror.text("mktree"))
        if not mirror.has_workspace:  # Only possible without a sandbox.
            workspace.unlink(missing_ok=True)
            workspace.mkdir()
        workspace.chmod(0o700)
        if not mirror.index.exists() and set(os.listdir(workspace)) <= {".git"}:
            return Snapshot(self.state.seen)
        return snapshot(mirror, limited)

    def _keep_staged(self, staged: Mapping[str, TreeEntry]) -> None:
        """Count as the agent's what set-up made and the agent then staged, such as a lock file."""
        state = self.state
        others = self.mirror.differences(state.kept, state.seen) if state.kept != state.seen else {}
        adopted = {
            path: new for path, (_, new) in others.items() if staged.get(path) == new and path not in state.too_large
        }
        if len(adopted) <= _MOST_ADOPTED:
            state.kept = self.mirror.replaced(state.kept, adopted)

    def _carry_over(self, now: str) -> str:
        """Return the kept tree, with what changed in the workspace since it was last seen."""
        others = self.mirror.differences(self.state.kept, self.state.seen)
        entries = {
            path: self._part(path, others[path].old, before, after) if path in others else after
            for path, (before, after) in self.mirror.differences(self.state.seen, now).items()
        }
        return self.mirror.replaced(self.state.kept, entries)

    def _part(self, path: str, kept: TreeEntry, before: TreeEntry, after: TreeEntry) -> TreeEntry:
        """Return the agent's edit of a file that another command changed too, as if only the agent had."""
        if after == kept or not after.exists:
            return after
        if kept.is_file and before.is_file and after.is_file:
            sides = [self.mirror.folder / name for name in ("ours", "base", "theirs")]
            for side, entry in zip(sides, (kept, before, after), strict=True):
                side.write_bytes(self.mirror.read(entry))
            try:
                merged = self.mirror.git("merge-file", "--stdout", *map(str, sides))
                return TreeEntry(kept.mode if after.mode == before.mode else after.mode, self.mirror.store(merged))
            except GitError:
                pass  # They conflict.
        if path not in self.state.too_large:
            self.state.mixed.append(path)
        return after

    def _save(self) -> None:
        draft = self.mirror.folder / "changes.draft"
        draft.write_text(json.dumps(asdict(self.state)))
        draft.replace(self.mirror.folder / "changes.json")
