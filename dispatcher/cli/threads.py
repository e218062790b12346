"""The `continue` and `ask` commands."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dispatcher.cli.options import Async, Options, takes_options
from dispatcher.cli.output import JobId, Json, dispatcher, exit_as, print_json, print_text
from dispatcher.cli.text import text_or_stdin
from dispatcher.cli.waiting import announce, see_through, wait_aloud


@takes_options("continue")
def continue_(
    options: Options,
    job: JobId,
    task: Annotated[str | None, Argument(help="The next task, or - to read it from stdin.")] = None,
    task_file: Annotated[Path | None, Option(metavar="FILE", help="Read the task from a file.")] = None,
    kind: Annotated[str | None, Option(help="Hand the thread to another kind, with that kind's limits.")] = None,
    from_review: Annotated[
        bool, Option("--from-review", help="Make the task from the pull request's open comments and failed checks.")
    ] = False,
    rebase: Annotated[
        bool,
        Option("--rebase", help="Move the work onto the base's tip and check it. Only a conflict needs the agent."),
    ] = False,
    detach: Async = False,
    as_json: Json = False,
) -> None:
    """Start the next round of a job, with its whole history and its code. What you leave out stays as it was.

    \b
      branchrun continue ID 'Now add tests for it'
      branchrun continue ID --from-review
      branchrun continue ID --kind reviewer --substrate gha 'Review all of that'
    """
    options = options | {"kind": kind, "task_file": task_file}
    jobs = dispatcher()
    on_durable = partial(announce, as_json=as_json)
    entry = jobs.continue_(
        job, text_or_stdin(task), from_review=from_review, rebase=rebase, on_durable=on_durable, **options
    )
    see_through(jobs, [entry], detach=detach, as_json=as_json, single=True)


@takes_options("ask")
def ask(
    options: Options,
    name: Annotated[str, Argument(help="A kind, or the name of a lasting thread.")],
    question: Annotated[str | None, Argument(help="The question, or - to read it from stdin.")] = None,
    caller: Annotated[str | None, Option(help="Who is asking. The agent is told.")] = None,
    task_file: Annotated[Path | None, Option(metavar="FILE", help="Read the question from a file.")] = None,
    kind: Annotated[str | None, Option(help="Who answers in the thread. Its first question needs this.")] = None,
    as_json: Json = False,
) -> None:
    """Put a question to a kind, or to a thread that remembers, and print the answer.

    \b
      branchrun ask researcher 'Which Python versions get security fixes?'
      branchrun ask planner --kind claude 'We ship on Friday. What comes first?'
      branchrun ask planner --caller release-bot 'What did we decide?'
    """
    options = options | {"kind": kind, "task_file": task_file}

    jobs = dispatcher()
    entry = jobs.put_question(name, text_or_stdin(question), caller, wait_for=partial(wait_aloud, jobs), **options)
    [entry] = wait_aloud(jobs, [entry])
    if as_json:
        print_json(jobs.result(entry))
    elif entry.status == "done":
        print_text(jobs.result(entry).output)
    exit_as([entry])
