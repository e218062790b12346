"""The `intake` command."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dispatcher.cli.output import Json, dispatcher, exit_as, print_json, say
from dispatcher.cli.spawn import Async, Where, text_or_stdin
from dispatcher.cli.waiting import announce, wait_aloud
from dispatcher.config.userfiles import validate
from dispatcher.spawn.request import Request

KindName = Annotated[str | None, Option("--kind", help="Who does the work. By default the words decide.")]
TaskFile = Annotated[Path | None, Option(metavar="FILE", help="Read the task from a file.")]
Timeout = Annotated[int | None, Option(help="The job's seconds. Time in a queue does not count.")]
BudgetTokens = Annotated[int | None, Option(help="The job's cap, reserved from the budget when it starts.")]
BudgetUsd = Annotated[float | None, Option(help="A cap in dollars as well.")]
ModelName = Annotated[str | None, Option("--model", help="The model's name.")]
Code = Annotated[str | None, Option("--repo", metavar="PATH|OWNER/NAME[@REF]", help="The code to work on, or `none`.")]


def request_from(parameters: dict[str, object], **more: object) -> Request:
    """Of a command's parameters, those that are options of a spawn."""
    fields = {name: value for name, value in parameters.items() if name in Request.model_fields}
    return validate(Request, fields | more, None)


def intake(
    origin: Annotated[str, Option("--from", metavar="chat|issue|email|proton", help="Where the work comes from.")],
    given: Annotated[
        str | None, Argument(metavar="[TEXT|ISSUE|FILE]", help="A message (- for stdin), an issue or an .eml file.")
    ] = None,
    task_file: TaskFile = None,
    message_id: Annotated[str | None, Option(help="Fetch the email with this Message-ID over IMAP.")] = None,
    instruction: Annotated[str | None, Option(help="What to do with the issue or email, in your words.")] = None,
    kind: KindName = None,
    substrate: Where = None,
    detach: Async = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Record what would run, and start nothing.")] = False,
    model: ModelName = None,
    timeout: Timeout = None,
    budget_tokens: BudgetTokens = None,
    budget_usd: BudgetUsd = None,
    repo: Code = None,
    group: Annotated[str | None, Option(help="The job's group. In it, the same text again starts nothing.")] = None,
    as_json: Json = False,
) -> None:
    """Route a message, an issue or an email, run it, and collect the result. Exits with 8 if it needs approval.

    \b
      branchrun intake --from chat 'Compare SQLite and DuckDB for logs'
      branchrun intake --from issue octo/app#12
      branchrun intake --from email question.eml --instruction 'Draft a reply'
    """
    options = request_from(locals())
    from dispatcher.features.collect.memory import write_down
    from dispatcher.features.intake.sources import intake_request

    jobs = dispatcher()
    given = text_or_stdin(given) if origin.strip().lower() == "chat" else given
    request = intake_request(jobs.service, origin, given, options, message_id=message_id, instruction=instruction)
    [entry] = jobs.spawn_many([request], batch=False, on_durable=partial(announce, as_json=as_json))
    if entry.reason == "approval":
        say(
            f"{request.hold_because or 'Your settings hold it.'} Read {jobs.files(entry) / 'prompt.txt'}, "
            f"then run `branchrun approve {entry.id}` or `branchrun reject {entry.id}`."
        )
    elif not detach:
        [entry] = wait_aloud(jobs, [entry])
    write_down(jobs.service, since=entry.ts_utc)
    if as_json:
        print_json(entry)
    if not detach:
        exit_as([entry])
