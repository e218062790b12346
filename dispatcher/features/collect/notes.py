"""Changing one section of a Markdown file that belongs to the user. Every other byte stays as it is."""

import re
import stat
from collections.abc import Callable, Sequence
from pathlib import Path

from dispatcher.config.disk import replace_file
from runner.errors import BadInput

BOM = "\ufeff"
FENCE = re.compile(r" {0,3}(`{3,}(?=[^`]*$)|~{3,})")


class Notes:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()  # A link stays a link.
        self._exists = self.path.exists()
        self._before = self.path.read_bytes().decode(errors="surrogateescape") if self._exists else ""
        if "\0" in self._before:
            raise BadInput(f"{path} is not UTF-8 text, so nothing was added to it. Save it as UTF-8.")
        self.lines: list[str] = re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", self._before.removeprefix(BOM))
        ending = re.search(r"\r\n?|\n", self._before)
        self._newline = ending[0] if ending else "\n"

    def update(self, title: str, added: Sequence[str], is_stale: Callable[[str], bool] = lambda _: False) -> None:
        """Drop the stale lines, and add these to the end of the section `## title`."""
        self.lines = lines = [line for line in self.lines if not is_stale(line)]
        if not added and self._exists:
            return
        headings = self._headings()
        start = next((at for at, text in headings.items() if text == ["##", *title.casefold().split()]), None)
        if start is None:
            end = len(lines)
            added = [*([""] if lines and lines[-1].strip() else []), f"## {title}", "", *added]
        else:
            following = next((at for at in headings if at > start), len(lines))
            end = next(at for at in range(following, start, -1) if lines[at - 1].strip())
            # A blank line goes between a list and whatever else stands before it.
            if not lines[end - 1].lstrip().startswith("- "):
                has_gap = end < following
                added, end = (added, end + 1) if has_gap else (["", *added], end)
            added = [*added, ""] if end == following < len(lines) else added
        if end and not lines[end - 1].endswith(("\r", "\n")):
            lines[end - 1] += self._newline
        lines[end:end] = [line + self._newline for line in added]

    def save(self) -> None:
        text = (BOM if self._before.startswith(BOM) else "") + "".join(self.lines)
        if text != self._before:
            mode = stat.S_IMODE(self.path.stat().st_mode) if self._exists else None
            replace_file(self.path, text.encode(errors="surrogateescape"), sync=True)
            if mode is not None:
                self.path.chmod(mode)

    def _headings(self) -> dict[int, list[str]]:
        """Return the words of each heading of level one or two, by its position.

        Those in a closed code block are none.
        """
        found: dict[int, list[str]] = {}
        fenced: dict[int, list[str]] = {}
        opening = ""
        for at, line in enumerate(self.lines):
            fence = FENCE.match(line)
            if fence and not opening:
                opening = fence[1]
            elif fence and fence[1].startswith(opening) and line.strip() == fence[1]:
                opening, fenced = "", {}
            elif re.match(r" {0,3}##?\s", line):
                (fenced if opening else found)[at] = line.casefold().strip().rstrip("#:").split()
        return found | fenced
