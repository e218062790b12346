"""The parts of `transcript.md`. They read as well on a terminal as on GitHub."""

from runner.pages.markdown import code, folded_lines, indented
from runner.pages.words import clock, count

HEADING = "# Transcript\n"
LABELS = {"told": "Told", "said": "Said", "called": "Called"}
LONGEST_LINE = 130  # Text that its writer has wrapped stays as it is.


def entry(seconds: float, deed: str, tool: str, text: str) -> str:
    label = f"**{clock(seconds)} {LABELS[deed]}** {code(tool)}" if deed in LABELS else "It returned:"
    if not text.strip():
        return f"\n{label.strip()}\n" if deed in LABELS else ""
    return f"\n{label.strip()}\n\n{indented(folded_lines(text, LONGEST_LINE) if deed in ('told', 'said') else text)}\n"


def gap(entries: int) -> str:
    return f"\n*Left out here: {count(entries, 'item')}.*\n"
