"""Writing a tree's changes to the files of the user's checkout: all of them, or none."""

import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from dispatcher.jobs.code.clone import Clone
from dispatcher.jobs.code.large_files import LargeFiles
from dispatcher.jobs.code.scratch_repo import ScratchRepo
from dispatcher.jobs.code.undo import undone_on_failure
from runner.errors import BranchrunError
from runner.git import GitError, git_as_user
from runner.pages.words import some
from runner.work.lfs import is_pointer_file
from runner.work.trees import LINK, Difference, TreeEntry


def write(clone: Clone, scratch: ScratchRepo, large_files: LargeFiles, before: str, after: str, *, force: bool) -> None:
    """Change the checkout's files from one tree to another.

    `before` is a snapshot of the checkout. git unlinks every file before it writes any, and a write can fail.
    """
    top, changes = clone.top, scratch.differences(before, after)
    modes = _modes(top, changes, scratch.renames(before, after))
    after = large_files.with_content(before, after, moved_too=True)
    for path in large_files.new_pointers(before, after, moved_too=True):
        if (top / path).is_file() and not is_pointer_file(top / path):
            raise BranchrunError(
                f"Nothing was changed, because {path} would become an LFS pointer whose content is not here. "
                "Run `git lfs fetch`, then apply the job again."
            )
    patch = scratch.diff(scratch.replaced(before, _not_checked_out(top, changes)), after)
    try:
        with undone_on_failure(top, list(changes)):
            git_as_user(top, "apply", "--whitespace=nowarn", input=patch)
            for place, mode in modes.items():
                _restore(place, mode)
            if not force:  # Only now is it known where a link leads, since it may pass through others.
                _refuse_leaving_links(top, changes)
    except GitError as error:
        raise BranchrunError(
            f"Nothing was changed, because git refused the changes: {error.stderr}. Move those files away."
        ) from error


def _modes(top: Path, changes: Mapping[str, Difference], renames: Mapping[str, str]) -> dict[Path, int]:
    """Return the permissions to put back. git knows only whether a file is executable, and writes the rest anew."""
    folders = {top / folder for path in changes for folder in Path(path).parents[:-1]}
    modes = {folder: folder.lstat().st_mode for folder in folders if folder.is_dir() and not folder.is_symlink()}
    for path, (old, _) in changes.items():
        target = renames.get(path, path)
        new = changes[target].new
        if old.is_file and new.is_file and (top / path).is_file():
            mode = (top / path).stat().st_mode
            if new.mode != old.mode:
                mode = mode | (mode & 0o444) >> 2 if new.mode == "100755" else mode & ~0o111
            modes[top / target] = mode
    return modes


def _restore(place: Path, mode: int) -> None:
    with suppress(FileNotFoundError, NotADirectoryError):
        now = place.lstat().st_mode
        if now != mode and stat.S_IFMT(now) == stat.S_IFMT(mode) and place.resolve() == place:
            place.chmod(stat.S_IMODE(mode))


def _not_checked_out(top: Path, changes: Mapping[str, Difference]) -> dict[str, TreeEntry]:
    """Return an absent entry for each file that a sparse checkout leaves out, so that it is written as a new one."""
    absent = {path: change for path, change in changes.items() if change.old.exists and not os.path.lexists(top / path)}
    if removed := [path for path, change in absent.items() if not change.new.exists]:
        raise BranchrunError(
            f"Nothing was changed, because the job removes {some(removed)}, outside your sparse checkout. "
            "Widen it with `git sparse-checkout add`, then apply the job again."
        )
    return {path: TreeEntry("0", "0" * len(change.old.blob)) for path, change in absent.items()}


def _refuse_leaving_links(top: Path, changes: Mapping[str, Difference]) -> None:
    targets = {path: Path(os.path.realpath(top / path)) for path, change in changes.items() if change.new.mode == LINK}
    leaving = [
        f"{path} -> {os.readlink(top / path)}"
        for path, target in targets.items()
        if not target.is_relative_to(top) or ".git" in target.relative_to(top).parts
    ]
    if leaving:
        raise BranchrunError(
            f"Nothing was changed, because a link would leave the checkout: {some(leaving)}. --force makes it anyway."
        )
