"""Commands that take a job's changes."""

import os
import stat
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer
from typer import Option

from dispatcher import Dispatcher, Entry
from dispatcher.cli import output
from dispatcher.cli.groups import JobOrGroup, name_of, require_one, say_what_is_left
from dispatcher.cli.harmless import harmless, harmless_patch
from dispatcher.cli.output import JobIds, Json, dispatcher, print_json, print_table, say
from dispatcher.cli.waiting import wait_aloud
from runner.pages.words import count

if TYPE_CHECKING:
    from runner.contract.result import Result

Partial = Annotated[bool, Option("--partial", help="Take a patch from which files were left out.")]


def diff(
    job: JobOrGroup = None,
    group: Annotated[str | None, Option(help="Every item of this group that has changes.")] = None,
    as_stat: Annotated[bool, Option("--stat", help="Print only the files, and how much of each changes.")] = False,
    as_json: Json = False,
) -> None:
    """Print a job's changes as a patch.

    \b
      branchrun diff 3f2a
      branchrun diff --group bump --stat
    """
    require_one(job, group)
    jobs = dispatcher()
    if job is None:
        _diff_group(jobs, str(group), as_stat=as_stat, as_json=as_json)
    changes, result = jobs.diff(job, stat=as_stat), jobs.result(job)
    if as_json:
        print_json(_as_data(result, changes, as_stat))
    elif changes:
        _print_changes(changes, as_stat)
    else:
        say(f"Job {result.task_id} changed nothing.")


def _diff_group(jobs: Dispatcher, group: str, *, as_stat: bool, as_json: bool) -> NoReturn:
    outcome = jobs.groups.diff(group, stat=as_stat)
    entries = jobs.find(outcome.results) if outcome.results else []
    results = jobs.results(entries) if entries and (as_json or as_stat) else []
    if as_json:
        shown = {
            entry.id: {"repo": entry.repo, **_as_data(result, outcome.results[entry.id], as_stat)}
            for entry, result in zip(entries, results, strict=True)
        }
        print_json({"results": shown, "skipped": outcome.skipped, "errors": outcome.errors})
    else:
        for entry in entries:
            # On one line, which git skips.
            output.print_text(" ".join(f"# {name_of(entry)}, {output.state(entry)}".split()))
            _print_changes(outcome.results[entry.id], as_stat)
    if len(results) > 1 and not as_json:
        files = count(sum(len(result.files_changed) for result in results), "file")
        added = count(sum(result.lines_added for result in results), "insertion")
        removed = count(sum(result.lines_removed for result in results), "deletion")
        print(f"# {count(len(results), 'job')}: {files} changed, {added}(+), {removed}(-)", flush=True)
    say_what_is_left(jobs, outcome, f"Group {group} has no changes to show.")
    raise typer.Exit(bool(outcome.errors))


def _as_data(result: "Result", changes: bytes, as_stat: bool) -> dict[str, Any]:
    sizes = result.model_dump(include={"files_changed", "lines_added", "lines_removed"})
    return {"id": result.task_id, **sizes, "stat" if as_stat else "patch": changes.decode(errors="replace")}


def _print_changes(patch: bytes, as_stat: bool) -> None:
    if as_stat:
        output.print_text(patch.decode(errors="replace"))
    elif sys.stdout.isatty():
        colours = {"+": "green", "-": "red", "@": "cyan"}
        for line in harmless(patch.decode(errors="replace")).removesuffix("\n").split("\n"):
            typer.secho(line, fg=colours.get(line[:1]), color="NO_COLOR" not in os.environ)
    else:
        output.write(patch if _goes_to_a_file() else harmless_patch(patch))  # As bytes: files need not be UTF-8.


def _goes_to_a_file() -> bool:
    with suppress(OSError):
        return stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode)
    return False


def apply(
    ids: JobIds = None,
    group: Annotated[str | None, Option(help="Every job of this group that passed.")] = None,
    force: Annotated[
        bool, Option("--force", help="Also destroy work that git has no copy of, and make links that leave the repo.")
    ] = False,
    partial: Partial = False,
    as_json: Json = False,
) -> None:
    """Merge jobs' changes into the files of this checkout. On a conflict nothing changes.

    \b
      branchrun apply 3f2a
      branchrun apply --group cleanup
    """
    outcome = dispatcher().apply(ids or (), group=group, force=force, partial=partial)
    for job_id, why in outcome.skipped.items():
        say(f"Skipped {job_id}: {why}.")
    if outcome.applied:
        which = ", ".join(outcome.applied)
        say(f"Applied {which}. Nothing is staged." if outcome.files else f"Your files have the changes of {which}.")
    if as_json:
        print_json(outcome)
    else:
        output.print_text("\n".join(outcome.files))


def name_the_best(jobs: Dispatcher, entries: Sequence[Entry], *, as_json: bool) -> NoReturn:
    """Wait for the jobs and compare them. The exit code is 0 if there is a winner, whatever became of the others."""

    ranked = jobs.views.ranked(jobs.results(wait_aloud(jobs, entries)))
    winner = ranked[0] if ranked[0].can_win else None
    if as_json:
        print_json({"winner": winner and winner.id, "jobs": ranked})
    else:
        rows = [
            (
                job.id,
                job.kind,
                "/".join(filter(None, (job.status, job.reason))),
                job.verdict or "-",
                "withheld" if job.withheld else str(job.files_changed),
                f"+{job.lines_added} -{job.lines_removed}",
                output.tokens(job.budget_tokens),
                output.dollars(job.cost_usd),
                "-" if job.seconds is None else output.duration(job.seconds),
            )
            for job in ranked
        ]
        print_table(("ID", "KIND", "STATE", "VERDICT", "FILES", "LINES", "TOKENS", "COST", "TIME"), rows)
        print(f"Winner: {winner.id} ({winner.kind})" if winner else "No winner.", flush=True)
    if not winner:
        raise typer.Exit(not all(entry.dry_run for entry in entries))
    if not winner.verdict:
        say("Nothing checked the work, so only size, cost and time decided. --verify CMD adds a check.")
    say(f"`branchrun {'apply' if winner.files_changed else 'result'} {winner.id}` takes its work.")
    raise typer.Exit
