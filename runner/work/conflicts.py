"""Conflicts that a round starts with, because its thread's changes were moved onto other code."""

import re
from collections.abc import Sequence

from runner.work.trees import Trees

# The sides are named by commits, which tells these marks from any that a file has as its content.
_MARK = re.compile(rb"^(<{7,}|>{7,}) [0-9a-f]{40}", re.MULTILINE)


def unresolved(trees: Trees, tree: str, paths: Sequence[str]) -> list[str]:
    """Return those of the files that still have a conflict's marks."""
    entries = trees.entries(tree) if paths else {}
    return [path for path in paths if path in entries and _MARK.search(trees.read(entries[path]))]
