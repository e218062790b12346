"""What the commands share that take either a job or a whole group."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dispatcher import Dispatcher, Entry
from dispatcher.cli.output import exit_as, print_json, say
from dispatcher.cli.waiting import say_why_waiting, wait_aloud
from runner.errors import BadInput
from runner.pages.words import count, some

if TYPE_CHECKING:
    from dispatcher.api.groups import Outcome

JobOrGroup = Annotated[str | None, typer.Argument(metavar="[ID]", help="A job's id, or a unique start of it.")]


def require_one(job: str | None, group: str | None) -> None:
    if job is not None and group is not None:
        raise BadInput("Name a job or give --group, not both.")
    if job is None and group is None:
        raise BadInput("Name a job by its id, or give --group. `branchrun list` shows both.")


def say_why(verb: str, reasons: Mapping[str, str]) -> None:
    """Say each reason once, with the first of its jobs."""
    for why, ids in _by_text(reasons).items():
        say(f"{verb} {count(len(ids), 'job')} ({some(ids)}): {why}.")


def say_what_is_left(jobs: Dispatcher, outcome: "Outcome[Any]", if_nothing: str) -> None:
    """Say what was skipped, and name every repo with which there was trouble."""
    say_why("Skipped", outcome.skipped)
    for error, ids in _by_text(outcome.errors).items():
        say(f"{'; '.join(map(name_of, jobs.find(ids)))}: {error}")
    if not (outcome.results or outcome.errors):
        say(if_nothing)


def name_of(entry: Entry) -> str:
    return f"{entry.repo}, job {entry.id}" if entry.repo else f"job {entry.id}"


def see_group_through(
    jobs: Dispatcher, outcome: "Outcome[Entry]", if_nothing: str, *, detach: bool, as_json: bool
) -> None:
    """Go on as a batch does. The exit code is 1 if a job could not be started, whatever becomes of the others."""
    say_what_is_left(jobs, outcome, if_nothing)
    entries = list(outcome.results.values())
    if entries and not detach:
        entries = wait_aloud(jobs, entries)
        outcome.results = dict(zip(outcome.results, entries, strict=True))
    if held := [entry for entry in entries if entry.reason == "approval"]:
        say(f"Waiting for approval: `branchrun approve {' '.join(entry.id for entry in held)}`.")
    say_why_waiting(entries)
    if as_json:
        print_json(outcome)
    if outcome.errors:
        say(f"{count(len(outcome.errors), 'job')} could not be started: {some(list(outcome.errors))}.")
        raise typer.Exit(1)
    if not detach:
        exit_as(entries)


def _by_text(texts: Mapping[str, str]) -> dict[str, list[str]]:
    ids: dict[str, list[str]] = {}
    for job_id, text in texts.items():
        ids.setdefault(text, []).append(job_id)
    return ids
