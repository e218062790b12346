"""LFS files in a scratch repo. Patches and checkouts hold their content, but merges and commits need pointers."""

from collections.abc import Collection
from pathlib import Path

from dispatcher.jobs.code.scratch_repo import ScratchRepo
from runner.errors import BranchrunError
from runner.work import lfs
from runner.work.lfs import Pointer
from runner.work.trees import TreeEntry


class LargeFiles:
    def __init__(self, scratch: ScratchRepo, clone: Path | None) -> None:
        self._scratch, self._clone = scratch, clone
        self._blobs: dict[Pointer, TreeEntry] = {}  # The content that was replaced by pointers.

    def among(self, paths: Collection[str], start: str, changed: str) -> set[str]:
        """Return those of these paths that LFS looks after. Refuse a job's edit of a pointer."""
        found = lfs.tracked(self._scratch, changed, paths)
        edits = {path: new for path, (_, new) in self._scratch.differences(start, changed).items()} if found else {}
        for path, pointer in lfs.pointers(self._scratch, {path: edits[path] for path in found & edits.keys()}).items():
            if self._scratch.read(edits[path]) != pointer.to_bytes():
                raise BranchrunError(
                    f"Nothing was changed, because the job edited the LFS pointer of {path} and not its content. "
                    "See its notes, make the content available, and retry the job."
                )
        return found

    def as_pointers(self, tree: str, paths: Collection[str]) -> str:
        scratch = self._scratch
        entries = {path: entry for path, entry in scratch.entries(tree).items() if path in paths} if paths else {}
        replacements = {}
        for path in entries.keys() - lfs.pointers(scratch, entries).keys():
            if entries[path].is_file and (content := scratch.read(entries[path])):
                pointer = Pointer.to(content)
                self._blobs[pointer] = entries[path]
                replacements[path] = TreeEntry(entries[path].mode, scratch.store(pointer.to_bytes()))
        return scratch.replaced(tree, replacements)

    def new_pointers(self, old: str, new: str, *, moved_too: bool) -> dict[str, Pointer]:
        changes = self._scratch.differences(old, new)
        had = set() if moved_too else {change.old.blob for change in changes.values()}
        return lfs.pointers(self._scratch, {path: c.new for path, c in changes.items() if c.new.blob not in had})

    def contents(self, old: str, new: str, wanted: dict[str, Pointer]) -> dict[Pointer, bytes]:
        """Return what a job or the clone has of these."""
        scratch, pointers = self._scratch, set(wanted.values())
        found = {pointer: scratch.read(self._blobs[pointer]) for pointer in pointers & self._blobs.keys()}
        if self._clone and (rest := pointers - found.keys()):
            before = lfs.pointers(scratch, {path: change.old for path, change in scratch.differences(old, new).items()})
            files = [(path, pointer) for path, pointer in (*wanted.items(), *before.items()) if pointer in rest]
            found |= {pointer: place.read_bytes() for pointer, place in lfs.find_in_clone(self._clone, files).items()}
        return found

    def with_content(self, old: str, new: str, *, moved_too: bool) -> str:
        """Return the new tree with content in place of the pointers that it adds, where that is at hand."""
        if not (wanted := self.new_pointers(old, new, moved_too=moved_too)):
            return new
        blobs = {pointer: self._scratch.store(data) for pointer, data in self.contents(old, new, wanted).items()}
        entries = self._scratch.entries(new)
        filled = {path: TreeEntry(entries[path].mode, blobs[p]) for path, p in wanted.items() if p in blobs}
        return self._scratch.replaced(new, filled)
