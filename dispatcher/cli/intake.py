"""The `intake` command."""

import re
import shlex
from functools import partial
from typing import Annotated

from typer import Argument, Option

from dispatcher import Dispatcher, Entry
from dispatcher.cli.batch import start_batch
from dispatcher.cli.options import Async, KindName, Options, TaskFile, takes_options
from dispatcher.cli.output import Json, dispatcher, exit_as, print_json, say
from dispatcher.cli.text import text_or_stdin
from dispatcher.cli.waiting import announce, wait_aloud
from runner.contract.files import PROMPT
from runner.errors import BadInput
from runner.pages.words import count


@takes_options(
    "intake",
    group="The job's group. In it, the same text again starts nothing, nor does a batch's issue.",
    label="Put this label on it. After a repo, take the open issues that have it instead.",
)
def intake(
    options: Options,
    origin: Annotated[str, Option("--from", metavar="chat|issue|email|proton", help="Where the work comes from.")],
    given: Annotated[
        list[str] | None,
        Argument(
            metavar="[TEXT|ISSUE...|REPO...|FILE]",
            help="A message (- for stdin), issues, repos with --label, or an .eml file.",
        ),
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
      branchrun intake --from issue octo/app --label bug --pr --group bugs
      branchrun intake --from issue https://github.com/octo/app/pull/13 --post
      branchrun intake --from email question.eml --instruction 'Draft a reply'
    """
    source, named = origin.strip().lower(), given or []
    first = named[0] if named else None
    is_by_label = first and "label" in options and not re.search(r"(#|/issues/|/pulls?/)\d", first, re.IGNORECASE)
    is_batch = source == "issue" and message_id is None and (len(named) > 1 or is_by_label)
    if len(named) > 1 and not is_batch:
        raise BadInput("Only issues come several at a time. Give one email, or put the whole message in quotes.")
    jobs = dispatcher()
    options |= {"kind": kind, "task_file": task_file, "instruction": instruction}
    if is_batch:
        entries = start_batch(jobs, jobs.read_issues(*named, **options), as_json=as_json)
    else:
        text = text_or_stdin(first) if source == "chat" else first
        on_durable = partial(announce, as_json=as_json)
        entries = [jobs.intake(origin, text, message_id=message_id, on_durable=on_durable, **options)]
    held = [entry for entry in entries if entry.reason == "approval"]
    _say_why_held(jobs, held)
    if not detach and (free := [entry for entry in entries if entry not in held]):
        ended = dict(zip((entry.id for entry in free), wait_aloud(jobs, free), strict=True))
        entries = [ended.get(entry.id, entry) for entry in entries]
    jobs.write_down(since=min(entry.ts_utc for entry in entries))
    if as_json:
        print_json(entries if is_batch else entries[0])
    if not detach:
        exit_as(entries)


def _say_why_held(jobs: Dispatcher, held: list[Entry]) -> None:
    if len(held) == 1:
        [entry] = held
        say(
            f"{jobs.views.why_held(entry)} Read {jobs.files(entry) / PROMPT}, "
            f"then run `branchrun approve {entry.id}` or `branchrun reject {entry.id}`."
        )
    elif held:
        for entry in held:
            say(f"{entry.id}: {jobs.views.why_held(entry)} Read {jobs.files(entry) / PROMPT}")
        say(
            f"{count(len(held), 'job')} wait for `branchrun approve ID` or `branchrun reject ID`. "
            f"`branchrun approve --group {shlex.quote(str(held[0].group))}` starts them all."
        )
