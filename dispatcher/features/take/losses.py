"""What applying a job's changes would destroy of the user's work that git has no copy of."""

from collections import Counter
from collections.abc import Mapping, Sequence

from dispatcher.jobs.code.clone import Clone
from dispatcher.jobs.code.merge import JobTrees
from dispatcher.jobs.code.scratch_repo import ScratchRepo
from runner.work.trees import SUBMODULE, TreeEntry

Hunk = tuple[Counter[bytes], Counter[bytes]]  # The lines that it removes and adds, without blank ones.
_FEW_LINES = 4


def losses(scratch: ScratchRepo, clone: Clone, before: str, after: str, jobs: Sequence[JobTrees]) -> list[str]:
    """Return each loss as a verb and a path, such as `delete notes.txt`."""
    head = clone.commit("HEAD")
    committed, staged = scratch.entries(head) if head else {}, clone.staged()
    copies = {entry.blob for entry in (*committed.values(), *staged.values())}
    changes, renames = scratch.differences(before, after), scratch.renames(before, after)
    without_jobs = _before_earlier_jobs(scratch, jobs)
    found = []
    for path, (old, new) in changes.items():
        mine = without_jobs.get((path, old.blob), old)
        new = changes[renames[path]].new if path in renames else new
        if not mine.exists or mine.mode == SUBMODULE or mine.blob in copies or mine.blob == new.blob:
            continue
        my_text, new_text = scratch.read(mine), scratch.read(new)
        if not my_text.strip():
            continue
        known = [versions[path] for versions in (staged, committed) if path in versions]
        if not new.exists or new.is_file != mine.is_file:
            found.append(f"delete {path}")
        elif not new_text.strip():
            found.append(f"empty {path}")
        elif known and (new.blob in (entry.blob for entry in known) or _undoes_an_edit(scratch, known[0], mine, new)):
            found.append(f"revert {path}")
        elif _cuts_most(scratch.read(known[0]) if known else b"", my_text, new_text):
            found.append(f"delete most of {path}")
    return found


def _before_earlier_jobs(scratch: ScratchRepo, jobs: Sequence[JobTrees]) -> Mapping[tuple[str, str], TreeEntry]:
    """Map each file as an earlier round left it to the user's own version. A later round may undo what one did."""
    return {
        (path, new.blob): old
        for job in jobs
        for tree in job.earlier.values()
        for path, (old, new) in scratch.differences(job.start, tree).items()
        if new.exists
    }


def _undoes_an_edit(scratch: ScratchRepo, known: TreeEntry, mine: TreeEntry, new: TreeEntry) -> bool:
    """Return whether lines that the user wrote give way to what git has.

    Writing other lines in their place is an edit.
    """
    changes = _hunks(scratch, mine, new)
    for replaced, written in _hunks(scratch, known, mine):
        for removed, added in changes:
            is_rewritten = not replaced and added.total() >= removed.total()
            if written and written <= removed and replaced <= added and not (is_rewritten or written <= added):
                return True
    return False


def _cuts_most(known: bytes, mine: bytes, new: bytes) -> bool:
    """Return whether over half of the user's own lines go, and far fewer come."""
    copied, before, after = (Counter(filter(None, map(bytes.strip, text.splitlines()))) for text in (known, mine, new))
    written = before - copied
    lost = (written & (before - after)).total()
    return lost > max(written.total() / 2, 2 * (after - before).total(), _FEW_LINES)


def _hunks(scratch: ScratchRepo, old: TreeEntry, new: TreeEntry) -> list[Hunk]:
    hunks = []
    for text in scratch.git("diff", "--unified=0", old.blob, new.blob).split(b"\n@@ ")[1:]:
        lines = [(line[:1], line[1:].strip()) for line in text.split(b"\n")[1:]]
        removed, added = (Counter(line for sign, line in lines if line and sign == side) for side in (b"-", b"+"))
        hunks.append((removed, added))
    return hunks
