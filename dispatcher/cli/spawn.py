"""The `spawn` command."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from dispatcher.cli.output import Json, dispatcher
from dispatcher.cli.waiting import announce, see_through
from dispatcher.config.userfiles import MB, decode, validate
from dispatcher.spawn.inputs import TASK_LIMIT
from dispatcher.spawn.request import Request
from runner.errors import BadInput

WHO, LIMITS, CODE, MANY, FILES = "Who does it", "Limits", "Code", "Many jobs", "Records"
Async = Annotated[bool, Option("--async", help="Return at once, without waiting for the end.")]
Where = Annotated[str | None, Option("--substrate", metavar="local|gha", help="Where it runs.")]
Protect = Annotated[
    list[str] | None, Option(metavar="GLOB", help="Fail a patch that touches these files.", rich_help_panel=CODE)
]
MayEditTests = Annotated[
    bool,
    Option("--may-edit-tests", help="Accept a patch that passes only with its changes to tests.", rich_help_panel=CODE),
]


def text_or_stdin(text: str | None) -> str | None:
    if text != "-":
        return text
    data = sys.stdin.buffer.read(TASK_LIMIT + 1)
    if len(data) > TASK_LIMIT:
        raise BadInput(f"The task is over the limit of {TASK_LIMIT // MB} MB. Pass its data with --attach.")
    return decode(data, "The text on stdin")


def spawn(
    task: Annotated[str | None, Argument(help="The task, or - to read it from stdin.")] = None,
    task_file: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Read the task from a file. Several make a job each.")
    ] = None,
    kind: Annotated[
        list[str] | None, Option(help="Who does the work. By default the task's words decide. Several make a job each.")
    ] = None,
    substrate: Where = None,
    detach: Async = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Record what would run, and start nothing.")] = False,
    hold: Annotated[bool, Option("--hold", help="Wait for `approve` or `reject`.")] = False,
    model: Annotated[str | None, Option(help="The model's name.", rich_help_panel=WHO)] = None,
    stake: Annotated[
        str | None,
        Option(
            metavar="low|normal|high", help="The provider's cheap, standard or strongest model.", rich_help_panel=WHO
        ),
    ] = None,
    binary_override: Annotated[
        str | None, Option(help="Another program, from the list of the kind's preset.", rich_help_panel=WHO)
    ] = None,
    timeout: Annotated[
        int | None, Option(help="Seconds. Time in a queue does not count.", rich_help_panel=LIMITS)
    ] = None,
    budget_tokens: Annotated[
        int | None, Option(help="The job's cap, reserved from today's budget.", rich_help_panel=LIMITS)
    ] = None,
    budget_usd: Annotated[float | None, Option(help="A cap in dollars as well.", rich_help_panel=LIMITS)] = None,
    max_depth: Annotated[
        int, Option(help="Make it a lead, with this many levels of children.", rich_help_panel=LIMITS)
    ] = 0,
    allow: Annotated[
        list[str] | None,
        Option(metavar="HOST:PORT", help="One more server that the box may reach.", rich_help_panel=LIMITS),
    ] = None,
    env: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Pass a variable, redacted like a secret.", rich_help_panel=LIMITS),
    ] = None,
    repo: Annotated[
        str | None,
        Option(metavar="PATH|OWNER/NAME[@REF]", help="The code to work on, or `none`.", rich_help_panel=CODE),
    ] = None,
    repo_secret: Annotated[
        str | None, Option(metavar="NAME", help="The secret that can read a private repo on gha.", rich_help_panel=CODE)
    ] = None,
    attach: Annotated[
        list[str] | None, Option(metavar="FILE", help="A file or folder for $BRANCHRUN_INPUT.", rich_help_panel=CODE)
    ] = None,
    setup: Annotated[
        str | None, Option(metavar="CMD", help="Runs in the box before the agent.", rich_help_panel=CODE)
    ] = None,
    verify: Annotated[
        str | None,
        Option(
            metavar="CMD", help="The check: runs before the agent, and must pass with its patch.", rich_help_panel=CODE
        ),
    ] = None,
    protect: Protect = None,
    may_edit_tests: MayEditTests = False,
    fix_rounds: Annotated[
        int, Option(help="How often a failed --verify goes back to the agent.", rich_help_panel=CODE)
    ] = 0,
    best: Annotated[
        bool, Option("--best", help="Compare the jobs of several --kind, and name the winner.", rich_help_panel=CODE)
    ] = False,
    batch: Annotated[
        Path | None, Option(metavar="FILE", help="JSON Lines or a YAML list: a job per item.", rich_help_panel=MANY)
    ] = None,
    group: Annotated[
        str | None,
        Option(help="Name the jobs' group. The same name again starts only what is missing.", rich_help_panel=MANY),
    ] = None,
    after: Annotated[
        list[str] | None,
        Option(
            metavar="ID",
            help="Start when that job is done, with its changes, and its answer for $INPUT.",
            rich_help_panel=MANY,
        ),
    ] = None,
    max_parallel: Annotated[
        int | None, Option(help="How many jobs of the group run at once.", rich_help_panel=MANY)
    ] = None,
    pack: Annotated[int, Option(help="How many jobs share one workflow run.", rich_help_panel=MANY)] = 1,
    context: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="Run a context file's latest directive, and append the answer.", rich_help_panel=MANY
        ),
    ] = None,
    job_id: Annotated[
        str | None,
        Option("--id", help="Choose the id. The same id and input again is the same job.", rich_help_panel=FILES),
    ] = None,
    workdir: Annotated[
        Path | None, Option(help="Where to keep the job's files as plain files.", rich_help_panel=FILES)
    ] = None,
    result_file: Annotated[Path | None, Option(help="Copy result.json here at the end.", rich_help_panel=FILES)] = None,
    as_json: Json = False,
) -> None:
    """Start a job, print its id, and wait for it.

    \b
      branchrun spawn --kind shell 'echo hello'
      branchrun spawn --kind coder --verify 'pytest -q' --fix-rounds 2 'Fix the failing test'
      branchrun spawn --kind researcher --substrate gha --batch topics.yaml --pack 10 --async
    """
    given = locals() | {"id": job_id}
    own = ("task", "task_file", "kind")
    options = {name: given[name] for name in Request.model_fields if name not in own and given.get(name) is not None}
    if sum(source is not None for source in (task, task_file, batch, context)) > 1:
        raise BadInput("Give the task in one way: as an argument, or with --task-file, --batch or --context.")
    if best and (len(kind or ()) < 2 or detach or batch or len(task_file or ()) > 1):
        raise BadInput("--best waits for one task on several kinds. Give --kind twice or more, and leave out --async.")
    jobs = dispatcher()
    jobs.service.refuse_inside_job()

    requests: list[Request] = []
    tasks: list[dict[str, Any]] = [{"task_file": path} for path in task_file or () if str(path) != "-"]
    if not (batch or context) and len(tasks) < len(task_file or [None]):
        tasks.append({"task": text_or_stdin("-" if task_file else task)})
    kinds: Sequence[str | None] = kind or (None,)
    for name in kinds:
        if batch:
            from dispatcher.spawn.batch import read_batch

            requests += read_batch(batch, options | {"kind": name})
        elif context:
            from dispatcher.features.contexts.directive import request_for

            requests.append(request_for(jobs.service, context, options | {"kind": name}))
        else:
            requests += [validate(Request, options | fields | {"kind": name}, None) for fields in tasks]

    entries = jobs.spawn_many(requests, batch=bool(batch), on_durable=partial(announce, as_json=as_json))
    if best:
        from dispatcher.cli.code import name_the_best

        name_the_best(jobs, entries, as_json=as_json)
    see_through(jobs, entries, detach=detach, as_json=as_json, single=len(entries) == 1 and not batch)
