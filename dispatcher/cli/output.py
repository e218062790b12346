"""What all commands share. Data goes to stdout, and everything else to stderr."""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer
from pydantic_core import to_jsonable_python

from dispatcher import Dispatcher, Entry, StillPending
from dispatcher.cli.harmless import harmless, harmless_json
from runner.contract.base import now
from runner.pages import words

if TYPE_CHECKING:
    from dispatcher.api.views import Row

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Group = Annotated[str | None, typer.Option(help="Every job of this group.")]
JobId = Annotated[str, typer.Argument(metavar="ID", help="A job's id, or a unique start of it.")]
JobIds = Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Job ids, or unique starts of them.")]

COLOURS = {"queued": "yellow", "running": "cyan", "done": "green", "failed": "red"}


def say(text: str) -> None:
    print(harmless(text), file=sys.stderr, flush=True)


def dispatcher() -> Dispatcher:
    return Dispatcher(tell=say)


def print_json(data: Any, *, indent: int | None = 2) -> None:
    print(harmless_json(json.dumps(to_jsonable_python(data), indent=indent)), flush=True)


def print_text(text: str) -> None:
    """Print text that an agent or a stranger may have had a hand in."""
    text = harmless(text)
    write(text.encode(errors="replace") + (b"\n" if text and not text.endswith("\n") else b""))


def write(data: bytes) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(data)
    sys.stdout.flush()


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], *, may_cut: bool = True) -> None:
    """Print aligned columns. On a terminal, states are coloured and the last column is cut to fit."""
    from rich.cells import cell_len, set_cell_size

    lines = [list(header), *([" ".join(harmless(cell).split()) for cell in row] for row in rows)]
    widths = [max(cell_len(line[column]) for line in lines) for column in range(len(header) - 1)]
    room = os.get_terminal_size().columns - sum(widths) - 2 * len(widths) if sys.stdout.isatty() else None
    for line in lines:
        cells = [set_cell_size(cell, width) for cell, width in zip(line, widths, strict=False)]
        cells.append(
            line[-1]
            if room is None or not may_cut or room < 12 or cell_len(line[-1]) <= room
            else set_cell_size(line[-1], room - 1) + "…"
        )
        if room is not None and "NO_COLOR" not in os.environ:
            cells = [
                typer.style(cell, fg=COLOURS.get(cell.strip().partition("/")[0]), bold=line is lines[0])
                for cell in cells
            ]
        print("  ".join(cells).rstrip())


def state(entry: "Entry | Row") -> str:
    return f"{entry.status}/{entry.reason}" if entry.reason else entry.status


def duration(seconds: float) -> str:
    unit, size = next((pair for pair in (("d", 86400), ("h", 3600), ("m", 60)) if seconds >= 2 * pair[1]), ("s", 1))
    return f"{max(0, seconds) / size:.0f}{unit}"


def age(time: datetime) -> str:
    return duration((now() - time).total_seconds())


def tokens(count: int | None) -> str:
    return "-" if count is None else f"{count:,}"


def dollars(amount: float | None) -> str:
    return "-" if amount is None else words.dollars(amount)


def print_jobs(entries: Sequence[Entry], as_json: bool) -> None:
    if as_json:
        print_json(entries)
    elif entries:
        any_checked = any(entry.verdict for entry in entries)
        any_pull = any(entry.pr_url or entry.pr_error for entry in entries)
        has_repos = are_in_several_repos(entries)
        rows = [
            (
                e.id,
                state(e),
                *([e.verdict or "-"] if any_checked else []),
                e.kind,
                e.substrate,
                age(e.created or e.ts_utc),
                tokens(e.used_tokens),
                e.group or "-",
                *([e.repo or "-"] if has_repos else []),
                *([_pull(e)] if any_pull else []),
                e.title,
            )
            for e in entries
        ]
        header = ("ID", "STATE", *(["VERDICT"] if any_checked else []), "KIND", "WHERE", "AGE", "TOKENS", "GROUP")
        optional = [name for name, is_shown in (("REPO", has_repos), ("PULL REQUEST", any_pull)) if is_shown]
        print_table((*header, *optional, "TASK"), rows)


def are_in_several_repos(entries: Sequence[Entry]) -> bool:
    return len({entry.repo for entry in entries if entry.repo}) > 1


def _pull(entry: Entry) -> str:
    return " ".join(filter(None, (entry.pr_url, entry.pr_error and "(undelivered)"))) or "-"


def exit_as(entries: Sequence[Entry]) -> NoReturn:
    """Exit with 8 while any job is open, else with 1 if any has failed. Say how to answer those that ask."""
    if not all(entry.is_final for entry in entries):
        raise typer.Exit(StillPending.exit_code)
    for entry in entries:
        if entry.reason == "question":
            say(f"Job {entry.id} has a question. `branchrun continue {entry.id} ANSWER` answers it.")
    raise typer.Exit(any(entry.status == "failed" for entry in entries))
