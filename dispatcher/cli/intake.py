"""The `intake` command."""

from functools import partial
from typing import Annotated

from typer import Argument, Option

from dispatcher.cli.options import Async, KindName, Options, TaskFile, takes_options
from dispatcher.cli.output import Json, dispatcher, exit_as, print_json, say
from dispatcher.cli.text import text_or_stdin
from dispatcher.cli.waiting import announce, wait_aloud
from runner.contract.files import PROMPT


@takes_options("intake", group="The job's group. In it, the same text again starts nothing.")
def intake(
    options: Options,
    origin: Annotated[str, Option("--from", metavar="chat|issue|email|proton", help="Where the work comes from.")],
    given: Annotated[
        str | None, Argument(metavar="[TEXT|ISSUE|FILE]", help="A message (- for stdin), an issue or an .eml file.")
    ] = None,
    task_file: TaskFile = None,
    message_id: Annotated[str | None, Option(help="Fetch the email with this Message-ID over IMAP.")] = None,
    instruction: Annotated[str | None, Option(help="What to do with the issue or email, in your words.")] = None,
    kind: KindName = None,
    detach: Async = False,
    as_json: Json = False,
) -> None:
    """Route a message, an issue, a pull request or an email, and run it. Exits with 8 if it needs approval.

    \b
      branchrun intake --from chat 'Compare SQLite and DuckDB for logs'
      branchrun intake --from issue octo/app#12 --pr
      branchrun intake --from issue https://github.com/octo/app/pull/13 --post
      branchrun intake --from email question.eml --instruction 'Draft a reply'
    """
    jobs = dispatcher()
    entry = jobs.intake(
        origin,
        text_or_stdin(given) if origin.strip().lower() == "chat" else given,
        message_id=message_id,
        instruction=instruction,
        on_durable=partial(announce, as_json=as_json),
        kind=kind,
        task_file=task_file,
        **options,
    )
    if entry.reason == "approval":
        say(
            f"{jobs.views.why_held(entry)} Read {jobs.files(entry) / PROMPT}, "
            f"then run `branchrun approve {entry.id}` or `branchrun reject {entry.id}`."
        )
    elif not detach:
        [entry] = wait_aloud(jobs, [entry])
    jobs.write_down(since=entry.ts_utc)
    if as_json:
        print_json(entry)
    if not detach:
        exit_as([entry])
