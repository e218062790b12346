"""Putting a job's patch and output files into the spool, unless they hold a secret or are too large."""

import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from runner.box.layout import Layout
from runner.contract.files import OUTPUT, PATCH
from runner.contract.secrets import Redactor
from runner.git import GitError
from runner.pages.words import some
from runner.stop import JobFailure
from runner.work.aside import put_back
from runner.work.changes import Changes
from runner.work.mirror import Mirror
from runner.work.patch import make_patch, new_secrets
from runner.work.scratch import remove
from runner.work.spool import Spool
from runner.work.trees import names_in

MAX_OUTPUT_BYTES = 20_000_000
MAX_OUTPUT_FILES = 1_000
_MAX_LISTED = 50
_MAX_PATH = 500
# Git refuses these names, under the spellings of any file system, and GitHub checks what is in the others.
_UNFIT_NAME = re.compile(r"(?i)(\.git(modules|attributes)?|git(mod)?~\d)[. ]*(:.*)?|.*\\.*")


@dataclass
class Harvest:
    """What came of the workspace."""

    files_changed: list[str] = field(default_factory=list)
    lines_added: int = 0
    lines_removed: int = 0
    output_files: list[str] = field(default_factory=list)
    withheld: list[str] = field(default_factory=list)
    partial: bool = False
    notes: list[str] = field(default_factory=list)
    tree: str | None = None  # What the patch leads to.
    losses: list[str] = field(default_factory=list)  # The notes about content that did not come back.
    failure: JobFailure | None = None  # The cause of a loss, if that is not the job's own doing.

    def withhold(self, names: Sequence[str], why: str, *, of_patch: bool = False, is_loss: bool = True) -> None:
        if names:
            self.withheld += names[:_MAX_LISTED]
            self.notes.append(f"Withheld {some(names)}: {why}.")
            self.losses += self.notes[-1:] if is_loss else []
            self.partial |= of_patch

    def fields(self, redactor: Redactor) -> dict[str, Any]:
        """Return its fields of a result. The files that came back were searched for secrets, names and all."""
        fields: dict[str, Any] = Redactor(()).json(asdict(replace(self, failure=None)))  # A name need not be UTF-8.
        fields.update(withheld=redactor.json(self.withheld), notes=redactor.json(self.notes))
        del fields["tree"], fields["losses"], fields["failure"]
        return fields


def harvest(
    layout: Layout,
    spool: Spool,
    redactor: Redactor,
    attempt: Callable[[Callable[[], None]], None] = lambda step: step(),
) -> Harvest:
    """`attempt` does a step, and may repeat it after an error."""
    found, changes = Harvest(), None

    def take_patch() -> None:
        nonlocal found, changes
        put_back(layout)
        if changes := Changes.load(Mirror(layout)):
            found = _take_patch(changes, spool, redactor)

    try:
        attempt(take_patch)
    except (GitError, OSError, JobFailure) as error:
        found.failure = error if isinstance(error, JobFailure) else None
        found.withhold([PATCH], f"it could not be made ({error})", of_patch=True)
    try:
        if layout.output.is_dir() and not layout.output.is_symlink():
            attempt(lambda: _take_outputs(layout.output, spool, redactor, changes, found))
    except (OSError, JobFailure) as error:
        found.failure = error if isinstance(error, JobFailure) else found.failure
        found.output_files.clear()
        found.withhold([OUTPUT], f"it could not be copied ({error})")
    return found


def _take_patch(changes: Changes, spool: Spool, redactor: Redactor) -> Harvest:
    found, patch, state = Harvest(), make_patch(changes, redactor), changes.state
    for why, names in patch.left_out.items():
        found.withhold(names, why, of_patch=True)
    if state.mixed:
        found.notes.append(f"The patch also holds what setup or verify did to {some(state.mixed)}.")
    if patch.text:
        counting = ("diff-tree", "-r", "--find-renames", "--numstat", "-z", state.start, patch.tree)
        words = iter(names_in(changes.mirror.git(*counting)))
        for word in words:
            added, removed, path = word.split("\t", 2)
            found.files_changed += [path] if path else [next(words), next(words)]  # A rename changes both names.
            found.lines_added += int(added.replace("-", "0"))
            found.lines_removed += int(removed.replace("-", "0"))
        found.files_changed.sort()
        spool.write(PATCH, patch.text)
    found.tree = patch.tree
    return found


def _take_outputs(source: Path, spool: Spool, redactor: Redactor, changes: Changes | None, found: Harvest) -> None:
    draft = spool.folder / f".{OUTPUT}"
    remove(draft)
    found.output_files.clear()
    room = MAX_OUTPUT_BYTES
    unknown = cache(lambda: new_secrets(redactor, changes))
    not_files, unfit, too_large, secret = [], [], [], []
    for path, status in _walk(source):
        name = path.relative_to(source).as_posix()
        if not stat.S_ISREG(status.st_mode) and (not stat.S_ISDIR(status.st_mode) or path.name == ".git"):
            not_files.append(OUTPUT + name)
        elif not _is_fit(name):
            unfit.append(OUTPUT + name)
        elif status.st_size > room or len(found.output_files) == MAX_OUTPUT_FILES:
            too_large.append(OUTPUT + name)
        else:
            path.chmod(0o600)
            data = path.read_bytes()
            room -= len(data)
            if any(redactor.holds_secret(part) and unknown().holds_secret(part) for part in (data, name.encode())):
                secret.append(OUTPUT + name)
                continue
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(data)
            found.output_files.append(name)
    if found.output_files:
        remove(spool.folder / OUTPUT)
        draft.rename(spool.folder / OUTPUT)
    found.output_files.sort()
    found.withhold(not_files, "only plain files come back, and links are not followed", is_loss=False)
    found.withhold(unfit, "git does not accept such a name")
    found.withhold(too_large, f"output is limited to {MAX_OUTPUT_FILES:,} files and {MAX_OUTPUT_BYTES // 10**6} MB")
    found.withhold(secret, "the value of a secret is in there")


def _walk(root: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Yield everything but the folders that it enters, the shallow first."""
    folders = [root]
    for folder in folders:
        folder.chmod(0o700)
        for path in sorted(folder.iterdir()):
            status = path.lstat()
            if stat.S_ISDIR(status.st_mode) and _is_fit(path.relative_to(root).as_posix()):
                folders.append(path)
            else:
                yield path, status


def _is_fit(name: str) -> bool:
    return name.isprintable() and len(name) <= _MAX_PATH and not any(map(_UNFIT_NAME.fullmatch, name.split("/")))
