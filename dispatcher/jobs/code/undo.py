"""Putting the user's files back when a change to them stops half way."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from runner.errors import BranchrunError


@contextmanager
def undone_on_failure(top: Path, names: Sequence[str]) -> Iterator[None]:
    """Put these files back if the block fails.

    It keeps plain copies, since a git tree has neither a file's permissions nor always its line ends.
    """
    copies = Path(tempfile.mkdtemp(prefix="branchrun-before-apply-"))
    is_needed = False
    try:
        stamps = {name: _stamp(top / name) for name in names}
        folders = {top / folder for name in names for folder in Path(name).parents}
        new_folders = [folder for folder in folders if not _is_folder(folder)]
        for name in filter(stamps.get, names):
            _copy(top / name, copies / name)
        try:
            yield
        except BaseException:
            is_needed = True
            try:
                _put_back(top, copies, stamps, new_folders)
            except (OSError, KeyboardInterrupt) as error:
                raise BranchrunError(
                    f"The changes stopped half way, and your files could not be put back ({error!r}). "
                    f"They are in {copies} as they were. Copy them to {top}."
                ) from error
            is_needed = False
            raise
    finally:
        if not is_needed:
            shutil.rmtree(copies)


def _put_back(top: Path, copies: Path, stamps: dict[str, tuple[int, int] | None], new_folders: list[Path]) -> None:
    touched = [name for name, stamp in stamps.items() if _stamp(top / name) != stamp]
    for name in touched:
        if _stamp(top / name):
            (top / name).unlink()
    for folder in sorted(new_folders, reverse=True):
        if _is_folder(folder) and not any(folder.iterdir()):
            folder.rmdir()
    for name in filter(stamps.get, touched):
        _copy(copies / name, top / name)


def _is_folder(path: Path) -> bool:
    """Return whether this is a folder with no link on the way. What lies behind a link is not part of the checkout."""
    return path.is_dir() and path.resolve() == path


def _stamp(path: Path) -> tuple[int, int] | None:
    """Return a value that differs once a file or link has been replaced, or None where there is neither."""
    if not (_is_folder(path.parent) and (path.is_symlink() or path.is_file())):
        return None
    status = path.lstat()
    return status.st_ino, status.st_ctime_ns


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target, follow_symlinks=False)
    shutil.copystat(source, target, follow_symlinks=False)
