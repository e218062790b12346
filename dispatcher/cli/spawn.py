"""The `spawn` command."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from dispatcher.cli.batch import start_batch
from dispatcher.cli.options import Async, Options, Task, takes_options
from dispatcher.cli.output import Json, dispatcher
from dispatcher.cli.text import text_or_stdin
from dispatcher.cli.waiting import announce, see_through
from runner.errors import BadInput

STDIN = Path("-")


@takes_options("spawn", repo="The code to work on, a pull request, or `none`. Several make a job each.")
def spawn(
    options: Options,
    task: Task = None,
    task_file: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Read the task from a file. Several make a job each.")
    ] = None,
    kind: Annotated[
        list[str] | None,
        Option(
            "--kind", metavar="KIND", help="Who does the work. By default the words decide. Several make a job each."
        ),
    ] = None,
    batch: Annotated[Path | None, Option(metavar="FILE", help="YAML, CSV, JSON or JSON Lines: a job per item.")] = None,
    repos: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="A job for each repo of this list, or of what `gh repo list` prints. - is stdin."),
    ] = None,
    context: Annotated[
        Path | None, Option(metavar="FILE", help="Run a context file's latest directive, and append the answer.")
    ] = None,
    best: Annotated[bool, Option("--best", help="Compare the jobs of several --kind, and name the winner.")] = False,
    detach: Async = False,
    as_json: Json = False,
) -> None:
    """Start a job, print its id, and wait for it.

    \b
      branchrun spawn --kind shell 'echo hello'
      branchrun spawn --kind coder --verify 'pytest -q' --fix-rounds 2 'Fix the failing test'
      branchrun spawn --kind researcher --substrate gha --batch topics.yaml --pack 10 --async
      gh repo list octo | branchrun spawn --kind coder --repos - --pr --group bump 'Move to Python 3.13'
    """
    if sum(source is not None for source in (task, task_file, batch, context)) > 1:
        raise BadInput("Give the task in one way: as an argument, or with --task-file, --batch or --context.")
    if best and (len(kind or ()) < 2 or detach or batch or len(task_file or ()) > 1):
        raise BadInput("--best waits for one task on several kinds. Give --kind twice or more, and leave out --async.")
    if best and (options.get("pr") or options.get("follow_up")):
        raise BadInput("With --best, each kind would open a pull request. Run `branchrun pr` for the winner instead.")
    named, lists = options.pop("repo", []), list(dict.fromkeys(repos or ()))
    has_several_repos = bool(lists) or len(named) > 1
    if has_several_repos and (best or context):
        raise BadInput(f"{'--best' if best else '--context'} is about one repo. Give one --repo, and no --repos.")
    if STDIN in lists and (task == "-" or STDIN in (task_file or ())):
        raise BadInput("The task and --repos cannot both come from stdin. Put one of them in a file.")
    jobs = dispatcher()
    jobs.refuse_inside_job()

    for path in lists:
        named += jobs.read_repos(sys.stdin.buffer if path == STDIN else path)
    if named and not has_several_repos:
        options["repo"] = named[0]
    requests: list[Any] = []
    tasks: list[dict[str, Any]] = [{"task_file": path} for path in task_file or () if path != STDIN]
    if not (batch or context) and len(tasks) < len(task_file or [None]):
        tasks.append({"task": text_or_stdin("-" if task_file else task)})
    for of_kind in [options | {"kind": name} for name in kind or ()] or [options]:
        if batch:
            requests += jobs.read_batch(batch, **of_kind)
        elif context:
            requests.append(jobs.contexts.request(context, **of_kind))
        else:
            requests += [of_kind | fields for fields in tasks]

    is_batch = bool(batch) or has_several_repos or len(requests) > 1
    if is_batch:
        entries = start_batch(jobs, requests, repos=named if has_several_repos else None, as_json=as_json)
    else:
        entries = jobs.spawn_many(requests, batch=False, on_durable=partial(announce, as_json=as_json))
    if best:
        from dispatcher.cli.code import name_the_best

        name_the_best(jobs, entries, as_json=as_json)
    see_through(jobs, entries, detach=detach, as_json=as_json, single=not is_batch)
