"""What a patch does to tests: which changes only add some, and which alter those that were there."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from runner.contract.filetypes import is_test_file, is_test_setting
from runner.work.proof.additions import mentions, new_tests, only_adds_tests
from runner.work.proof.programs import runs_tests
from runner.work.proof.sections import is_mixed, with_test_settings
from runner.work.trees import Difference, TreeEntry, Trees

_CHECK_SCRIPTS = ("check", "checks", "ci", "verify")
_WANTS_TESTS = re.compile(
    r"(?i)no tests? (ran|found|were|to run)|no test files found|ran 0 tests|collected 0 items|\b0 selected"
    r"|required test coverage .* not reached|coverage failure|coverage threshold .* not met|does not meet.*threshold"
)


@dataclass
class ChangedTests:
    """Each mapping holds what to put into a tree."""

    undone: dict[str, TreeEntry] = field(default_factory=dict)  # Into the patched tree, for the tests as they were.
    done: dict[str, TreeEntry] = field(default_factory=dict)  # Into the unpatched tree, for only the patch's tests.
    additions: set[str] = field(default_factory=set)  # The files that only gain tests.
    new_names: set[str] = field(default_factory=set)  # What a check would call those tests.
    are_first: bool = False  # The repo had no tests.

    @property
    def alterations(self) -> dict[str, TreeEntry]:
        """Return `undone` for the files that change existing tests, or how they are run."""
        if self.are_first:
            return {}
        return {path: entry for path, entry in self.undone.items() if path not in self.additions}

    def were_missed(self, check: str, output: str) -> bool:
        """Return whether a run without the added tests failed for want of them, and not on the tests that it had."""
        if not self.additions:
            return False
        named = (mentions(f"{check}\n{output}", name) for name in self.new_names)
        return self.are_first or any(named) or bool(_WANTS_TESTS.search(output))


def changed_tests(
    trees: Trees, start: str, patched: str, folder: str, check: str, globs: Sequence[str] = ()
) -> ChangedTests:
    """Find what a patch does to the tests.

    `folder` is where the job works. Tests elsewhere in a monorepo are not its tests. `globs` are the kind's `tests`.
    """
    found = ChangedTests()
    for path, change in trees.differences(start, patched).items():
        if is_mixed(path) and not is_test_file(path, ["!*", *globs]):
            _note_settings(trees, path, change, found)
        elif is_test_file(path, globs):
            found.undone[path], found.done[path] = change
            _note_additions(trees, path, change, found)
        elif _is_check_script(trees, start, path, change.old, check):
            found.undone[path], found.done[path] = change
    if found.additions:
        old_paths = list(trees.entries(start))
        found.new_names |= _new_places(found.additions, old_paths)
        own = (path for path in old_paths if path in found.undone or PurePosixPath(path).is_relative_to(folder))
        found.are_first = not any(_holds_tests(path, globs) for path in own)
    return found


def _is_check_script(trees: Trees, start: str, path: str, old: TreeEntry, check: str) -> bool:
    """Return whether the file was a script that does the checking.

    Any other that the check runs is the code under test.
    """
    file = PurePosixPath(path)
    is_named = file.name in re.findall(r"[\w.-]+", check)
    if is_named and old.is_file and file.stem in _CHECK_SCRIPTS:
        return True
    is_script = file.suffix in (".sh", ".bash") or (not file.suffix and old.mode == "100755")
    if not (is_script and runs_tests(trees.read(old).decode(errors="replace"))):
        return False
    return is_named or trees.holds(start, os.fsencode(file.name), "*package.json", "*Makefile")


def _note_additions(trees: Trees, path: str, change: Difference, found: ChangedTests) -> None:
    old, new = (trees.read(entry).decode(errors="replace") for entry in change)
    if change.new.is_file and only_adds_tests(path, old, new):
        found.additions.add(path)
        found.new_names |= new_tests(old, new)


def _note_settings(trees: Trees, path: str, change: Difference, found: ChangedTests) -> None:
    old, new = map(trees.read, change)
    if not change.new.is_file or (undone := with_test_settings(path, new, old)) == new:
        return
    found.undone[path] = TreeEntry(change.new.mode, trees.store(undone))
    found.done[path] = TreeEntry(change.new.mode, trees.store(with_test_settings(path, old, new)))


def _new_places(additions: set[str], old_paths: list[str]) -> set[str]:
    """Return the names of the new files, and of the new folders that hold them."""
    old = {part for path in old_paths for part in (*path.split("/"), PurePosixPath(path).stem)}
    places = set(additions) - set(old_paths)
    for path in map(PurePosixPath, set(places)):
        places |= {path.name, *([path.stem] if "test" in path.stem.lower() else [])} - old
        places |= {
            f"{folder.parent.name}/{folder.name}".lstrip("/") for folder in path.parents[:-1] if folder.name not in old
        }
    return places


def _holds_tests(path: str, globs: Sequence[str]) -> bool:
    name = path.rpartition("/")[2]
    return is_test_file(path, globs) and not (is_test_setting(path) or name == "__init__.py" or name.startswith("."))
