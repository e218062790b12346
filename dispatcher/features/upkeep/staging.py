"""Giving many branches to a repo that has none, so that a kill leaves it with all of them or still none.

A ref transaction cannot do that: git renames one file for each ref, and a killed git leaves their locks behind.
"""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from runner.store.branches import Branches


@contextmanager
def staging(repo: Branches) -> Iterator[Branches]:
    """Yield a repo with the same objects and branches of its own. The caller holds the lock of `repo`.

    Each try gets a new one, so it meets neither the lock files of a killed try nor a git that has outlived it.
    """
    folder = repo.git_dir / "staging"
    staged = Branches(folder / secrets.token_hex(8))
    objects = staged.git_dir / "objects"
    objects.rmdir()
    objects.symlink_to("../../objects")
    try:
        yield staged
    finally:
        clear_staging(repo)


def publish(staged: Branches, repo: Branches) -> None:
    """Give the staged branches to the repo, with one rename."""
    staged.git("pack-refs", "--all")
    (staged.git_dir / "packed-refs").replace(repo.git_dir / "packed-refs")


def clear_staging(repo: Branches) -> None:
    """Remove what this try and any killed ones have left. The caller holds the lock of `repo`."""
    shutil.rmtree(repo.git_dir / "staging", ignore_errors=True)
    # A fetch marks its pack until it ends, and `git gc` never drops anything from a marked one.
    for mark in repo.git_dir.glob("objects/pack/*.keep"):
        mark.unlink(missing_ok=True)
