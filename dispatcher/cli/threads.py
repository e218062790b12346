"""The `continue` and `ask` commands."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from dispatcher.cli.output import JobId, Json, dispatcher, exit_as, print_json, print_text
from dispatcher.cli.spawn import Async, MayEditTests, Protect, Where, text_or_stdin
from dispatcher.cli.waiting import announce, see_through, wait_aloud
from dispatcher.spawn.request import SpawnRequest

DryRun = Annotated[bool, Option("--dry-run", help="Record what would run, and start nothing.")]
Hold = Annotated[bool, Option("--hold", help="Wait for `approve` or `reject`.")]
ModelName = Annotated[str | None, Option("--model", help="The model's name.")]
Stake = Annotated[str | None, Option(metavar="low|normal|high", help="The cheap, standard or strongest model.")]
Timeout = Annotated[int | None, Option(help="Seconds. Time in a queue does not count.")]
BudgetTokens = Annotated[int | None, Option(help="A job's cap, reserved from today's budget.")]
BudgetUsd = Annotated[float | None, Option(help="A cap in dollars as well.")]
Repo = Annotated[str | None, Option(metavar="PATH|OWNER/NAME[@REF]", help="The code to start from, or `none`.")]
Attach = Annotated[list[str] | None, Option(metavar="FILE", help="A file or folder for $BRANCHRUN_INPUT.")]


def set_options(arguments: Mapping[str, Any], *, without: str) -> dict[str, Any]:
    """Those of a command's arguments that are options of a spawn, and were given."""
    names = SpawnRequest.model_fields.keys() - {without}
    return {name: value for name, value in arguments.items() if name in names and value is not None}


def continue_(
    job: JobId,
    task: Annotated[str | None, Argument(help="The next task, or - to read it from stdin.")] = None,
    task_file: Annotated[Path | None, Option(metavar="FILE", help="Read the task from a file.")] = None,
    kind: Annotated[str | None, Option(help="Hand the thread to another kind, with that kind's limits.")] = None,
    substrate: Where = None,
    detach: Async = False,
    dry_run: DryRun = False,
    hold: Hold = False,
    model: ModelName = None,
    stake: Stake = None,
    timeout: Timeout = None,
    budget_tokens: BudgetTokens = None,
    budget_usd: BudgetUsd = None,
    repo: Repo = None,
    attach: Attach = None,
    verify: Annotated[str | None, Option(metavar="CMD", help="Must pass in the box after the agent.")] = None,
    protect: Protect = None,
    may_edit_tests: MayEditTests = False,
    fix_rounds: Annotated[int | None, Option(help="How often a failed --verify goes back to the agent.")] = None,
    as_json: Json = False,
) -> None:
    """Start the next round of a job, with its whole history and its code. What you leave out stays as it was.

    \b
      branchrun continue ID 'Now add tests for it'
      branchrun continue ID --kind reviewer --substrate gha 'Review all of that'
    """
    options = set_options(locals(), without="task")
    jobs = dispatcher()
    entry = jobs.continue_(job, text_or_stdin(task), on_durable=partial(announce, as_json=as_json), **options)
    see_through(jobs, [entry], detach=detach, as_json=as_json, single=True)


def ask(
    name: Annotated[str, Argument(help="A kind, or the name of a lasting thread.")],
    question: Annotated[str | None, Argument(help="The question, or - to read it from stdin.")] = None,
    caller: Annotated[str | None, Option(help="Who is asking. The agent is told.")] = None,
    task_file: Annotated[Path | None, Option(metavar="FILE", help="Read the question from a file.")] = None,
    kind: Annotated[str | None, Option(help="Who answers in the thread. Its first question needs this.")] = None,
    substrate: Where = None,
    model: ModelName = None,
    stake: Stake = None,
    timeout: Timeout = None,
    budget_tokens: BudgetTokens = None,
    budget_usd: BudgetUsd = None,
    repo: Repo = None,
    attach: Attach = None,
    as_json: Json = False,
) -> None:
    """Put a question to a kind, or to a thread that remembers, and print the answer.

    \b
      branchrun ask researcher 'Which Python versions get security fixes?'
      branchrun ask planner --kind claude 'We ship on Friday. What comes first?'
      branchrun ask planner --caller release-bot 'What did we decide?'
    """
    options = set_options(locals(), without="name")
    from dispatcher.features.ask import put_question

    jobs = dispatcher()
    entry = put_question(jobs.service, name, text_or_stdin(question), caller, options, partial(wait_aloud, jobs))
    [entry] = wait_aloud(jobs, [entry])
    if as_json:
        print_json(jobs.result(entry))
    elif entry.status == "done":
        print_text(jobs.result(entry).output)
    exit_as([entry])
