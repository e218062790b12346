"""The `watch` command."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

from typer import Option

from dispatcher import Dispatcher
from dispatcher.cli.harmless import harmless
from dispatcher.cli.output import Group, JobIds, print_json, say, state

if TYPE_CHECKING:
    from dispatcher.api.views import Scene


def watch(
    ids: JobIds = None,
    group: Group = None,
    columns: Annotated[int | None, Option(min=1, max=6, help="Cards side by side. By default, as fit.")] = None,
    once: Annotated[bool, Option("--once", help="Show the jobs as they are now, and stop.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print a line of JSON for each change.")] = False,
) -> None:
    """Show open and recent jobs live, until Ctrl-C.

    \b
      branchrun watch
      branchrun watch --group nightly --columns 3

    Named jobs are shown until they have ended. A pipe gets a line for each change, until no job is open.
    """

    on_screen = sys.stdout.isatty() and not as_json
    notices: list[str] = []  # They would tear the screen, so they wait until it is given back.
    stream = Dispatcher(tell=notices.append if on_screen else say).views.scenes(ids or (), group)
    stream = _until_over(stream, once) if once or ids or group or not on_screen else stream
    try:
        if on_screen:
            _show(stream, columns, once)
        else:
            _print_changes(stream, as_json)
    finally:
        for notice in notices:
            say(notice)


def _until_over(stream: Iterator[Scene], once: bool) -> Iterator[Scene]:
    for scene in stream:
        yield scene
        if once or scene.is_over:
            return


def _show(stream: Iterator[Scene], columns: int | None, once: bool) -> None:
    from rich.console import Console
    from rich.live import Live

    from dispatcher.cli.dashboard import draw

    console, scene = Console(), next(stream)
    if not once:
        first = draw(scene, *console.size, columns)
        with suppress(KeyboardInterrupt), Live(first, console=console, screen=True, auto_refresh=False) as live:
            live.refresh()
            for scene in stream:
                live.update(draw(scene, *console.size, columns), refresh=True)
    console.print(draw(scene, console.width, None if once else console.height - 1, columns))


def _print_changes(stream: Iterator[Scene], as_json: bool) -> None:
    from dispatcher.cli.dashboard import figures

    printed: dict[str, tuple[str, str]] = {}
    for scene in stream:
        for card in sorted(scene.cards, key=lambda card: card.job.reason != "approval"):
            job = card.job
            if printed.get(job.id) == (state(job), card.line):
                continue
            printed[job.id] = (state(job), card.line)
            if as_json:
                print_json(card, indent=None)
            else:
                used = ", ".join(figures(card, scene.time))
                print(harmless(f"{job.id} {state(job)} {job.kind} ({used}) {card.line}").rstrip(), flush=True)
    if not printed:
        say("No job is open, and none has ended in the last hour.")
