"""Commands that read jobs."""

import codecs
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from dispatcher import Entry
from dispatcher.cli.amounts import amount_option
from dispatcher.cli.harmless import harmless_pieces
from dispatcher.cli.output import (
    Group,
    JobId,
    JobIds,
    Json,
    dispatcher,
    exit_as,
    print_jobs,
    print_json,
    print_text,
    say,
    state,
    write,
)
from runner.errors import BadInput
from runner.pages.transcript import HEADING


def _say_why_waiting(entries: Sequence[Entry]) -> None:
    if any(entry.summary and not entry.is_final for entry in entries):  # Few commands need load the rest.
        from dispatcher.cli.waiting import say_why_waiting

        say_why_waiting(entries)


def status(
    job: Annotated[str | None, Argument(metavar="ID", help="A job's id, or a unique start of it.")] = None,
    job_id: Annotated[str | None, Option("--id", help="The same, as an option.")] = None,
    web: Annotated[bool, Option("--web", help="Open the job's branch on GitHub.")] = False,
    as_json: Json = False,
) -> None:
    """Print one word: queued, running, done or failed."""
    if (job is None) == (job_id is None):
        raise BadInput("Name one job: `branchrun status ID`. `branchrun list` shows them all.")
    jobs = dispatcher()
    entry = jobs.status(job or job_id or "")
    if web:
        if not (url := jobs.views.url(entry)):
            raise BadInput(f"Job {entry.id} has no branch on GitHub. Its files are in {jobs.files(entry)}.")
        say(url)
        typer.launch(url)
    if as_json:
        print_json(entry)
    else:
        print(entry.status)
        _say_why_waiting([entry])


def list_(
    status: Annotated[list[str] | None, Option(help="Only jobs in this state. Repeat it for more.")] = None,
    kind: Annotated[str | None, Option(help="Only jobs of this kind.")] = None,
    group: Annotated[str | None, Option(help="Show this group as a table, with totals.")] = None,
    limit: Annotated[
        int | None, Option(min=1, max=10**9, help="Only the newest. A terminal shows 50 by default.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List jobs, oldest first. A group's table has a row for each task, and those that need a person on top."""
    jobs = dispatcher()
    shown = limit or (50 if sys.stdout.isatty() and not (as_json or group) else None)
    entries = jobs.list(status=status or (), kind=kind, group=group, limit=shown)
    is_empty = not entries
    if group and (table := jobs.views.table(group, poll=False)).rows:
        from dispatcher.cli.group_table import print_group, print_group_json

        if as_json:
            print_group_json(entries, table)
        else:
            print_group(table := table.only(status or (), kind, limit))
            is_empty = not table.rows
    else:
        print_jobs(entries, as_json)
    _say_why_waiting(entries)
    if group and not (status or kind or entries):
        say(f"There is no group {group}. `branchrun list` shows the groups.")
    elif is_empty:
        say(
            "No job matches."
            if status or kind or group
            else "No jobs yet. Try: branchrun spawn --kind shell 'echo hello'"
        )
    elif len(entries) == shown and not limit:
        say(f"These are the newest {shown}. --limit shows more.")


def wait(
    ids: JobIds = None,
    group: Group = None,
    timeout: Annotated[
        float | None, amount_option("--timeout", "TIME", "Give up after this long, such as 10m, with exit code 8.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Wait until the jobs have ended. Exits with 1 if any has failed."""
    from dispatcher.cli.waiting import wait_aloud

    jobs = dispatcher()
    entries = wait_aloud(jobs, jobs.find(ids or (), group=group), timeout)
    if as_json:
        print_json(entries)
    else:
        print_text("\n".join(" ".join(filter(None, (entry.id, entry.status, entry.verdict))) for entry in entries))
    exit_as(entries)


def logs(
    job: JobId,
    follow: Annotated[bool, Option("--follow", "-f", help="Keep printing until the job ends.")] = False,
    stderr: Annotated[bool, Option("--stderr", help="Its stderr, which also has install, setup and verify.")] = False,
    raw: Annotated[bool, Option("--raw", help="The agent's own event stream, as a pipe gets it.")] = False,
    as_json: Json = False,
) -> None:
    """Show what the agent said and did. A running gha job shows its last checkpoint."""
    jobs = dispatcher()
    empty, for_reader = True, sys.stdout.isatty() and not (raw or as_json)
    chunks = jobs.logs(job, stderr=stderr, transcript=for_reader, follow=follow)
    pieces = codecs.iterdecode(chunks, "utf-8", errors="replace")
    for piece in filter(None, pieces if as_json else harmless_pieces(pieces)):
        empty = empty and piece == HEADING
        if as_json:
            print_json({"text": piece}, indent=None)
        else:
            write(piece.encode())
    if empty and not stderr and (entry := jobs.status(job)).commit and any(jobs.logs(entry, stderr=True)):
        say(f"Its stdout is empty, but its stderr is not: `branchrun logs {entry.id} --stderr`.")


def result(
    ids: JobIds = None,
    group: Group = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Save each answer, result and output under DIR/ID/.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Print the answer, or with --json the whole result. Exits with 8 while a job is open, and 1 if it has failed."""

    jobs = dispatcher()
    entries = jobs.jobs(ids or (), group=group)
    results = jobs.results(entries)
    single = len(ids or ()) == 1 and not group
    folders = jobs.save(entries, out) if out else []
    if as_json:
        print_json(results[0] if single else results)
    for position, (entry, one) in enumerate(zip(entries, results, strict=True)):
        if out and not as_json:
            print(folders[position])
        elif not as_json:
            if not single:
                print_text(f"{chr(10) if position else ''}== {entry.id} ({state(entry)}) {entry.title}")
            print_text(" ".join(one.would_invoke) if one.would_invoke else one.output)
        for line in [*([f"{state(entry)}: {one.summary}"] if one.status == "failed" else []), *one.notes]:
            say(f"{entry.id} {line}")
    exit_as(entries)
