"""Making `changes.patch` of the agent's changes, without the files that cannot come back."""

import re
from dataclasses import dataclass

from runner.box.aliases import ALIAS
from runner.contract.filetypes import is_lock_file
from runner.contract.patches import file_of, split_patch
from runner.contract.secrets import Redactor
from runner.work.changes import Changes
from runner.work.snapshot import MAX_CHANGED_BYTES, MAX_CHANGED_FILES
from runner.work.trees import Trees

MAX_PATCH_BYTES = 40_000_000  # GitHub warns about files of 50 MB.
_TOO_LARGE = (
    f"a patch takes {MAX_CHANGED_FILES:,} changed files and {MAX_CHANGED_BYTES // 10**6} MB. "
    "List what a build makes in .gitignore"
)
_IN_SUBMODULE = (
    "a change in a submodule cannot come back, nor its move to another commit. "
    "Spawn a job on the submodule's own repo, or move it yourself"
)
_SECRET = "the value of a secret is in there. Tell the agent to read secrets from the environment"
_ALIAS = "it names the alias of your mirror, which works only in the box. Lock again, or pass the address with --env"
_PATCH_TOO_LARGE = f"the patch would be larger than {MAX_PATCH_BYTES // 10**6} MB. Split the task"


@dataclass(frozen=True)
class Patch:
    text: bytes
    tree: str  # What it leads to.
    left_out: dict[str, list[str]]  # Each cause, with its files.


def make_patch(changes: Changes, redactor: Redactor) -> Patch:
    changes.end_turn()
    mirror, state = changes.mirror, changes.state
    left_out = {_TOO_LARGE: state.too_large, _IN_SUBMODULE: changes.in_submodules()}
    tree = state.kept
    text = mirror.diff(state.start, tree) if tree != state.start else b""

    def keep_only(pieces: list[bytes], why: str) -> None:
        nonlocal tree, text
        less = mirror.patched(state.start, b"".join(pieces))
        left_out[why] = list(mirror.differences(less, tree))
        tree, text = less, mirror.diff(state.start, less)

    if patch_holds_secret(text, mirror, redactor):
        new = new_secrets(redactor, changes)
        keep_only([piece for piece in split_patch(text) if not patch_holds_secret(piece, mirror, new)], _SECRET)
    if ALIAS.encode() in text and any(map(_locks_an_alias, split_patch(text))):
        keep_only([piece for piece in split_patch(text) if not _locks_an_alias(piece)], _ALIAS)
    if len(text) > MAX_PATCH_BYTES:
        keep_only(_fitting(split_patch(text)), _PATCH_TOO_LARGE)
    return Patch(text, tree, {why: names for why, names in left_out.items() if names})


def _locks_an_alias(piece: bytes) -> bool:
    return is_lock_file(file_of(piece)) and bool(re.search(rb"\n\+.*/%s\d" % ALIAS.encode(), piece))


def new_secrets(redactor: Redactor, changes: Changes | None) -> Redactor:
    """Return a redactor of only those values that the job's base commit does not already hold."""
    return changes.mirror.unknown_secrets(redactor, changes.state.base) if changes else redactor


def patch_holds_secret(patch: bytes, trees: Trees, redactor: Redactor) -> bool:
    """Search all that a patch tells its reader: its text, its lines without their signs, and its binary files."""
    if redactor.shows_in_patch(patch):
        return True
    binaries = (piece for piece in split_patch(patch) if b"\nGIT binary patch\n" in piece)
    blobs = (blob.decode() for piece in binaries for blob in re.findall(rb"\nindex (\w+)\.\.(\w+)", piece)[0])
    return any(map(redactor.holds_secret, trees.read_many(blob for blob in blobs if blob.strip("0")).values()))


def _fitting(pieces: list[bytes]) -> list[bytes]:
    """Drop the largest pieces until the rest fits."""
    size, dropped = sum(map(len, pieces)), set()
    for piece in sorted(pieces, key=len, reverse=True):
        if size > MAX_PATCH_BYTES:
            size -= len(piece)
            dropped.add(piece)
    return [piece for piece in pieces if piece not in dropped]
