"""Commands of the work queue."""

from functools import partial
from typing import Annotated

import typer
from typer import Argument, Option

from dispatcher.cli.amounts import amount_option
from dispatcher.cli.options import KindName, Options, Task, TaskFile, takes_options
from dispatcher.cli.output import Json, dispatcher, duration, exit_as, print_jobs, print_json, print_table, say, state
from dispatcher.cli.text import text_or_stdin
from dispatcher.cli.waiting import Narrator, announce

GATE_WIDTH = 22  # Leaves room for the task on 80 columns.

queue = typer.Typer(
    help="Keep tasks for later, run the harmless ones unattended, and repeat some.", no_args_is_help=True
)


@queue.command()
@takes_options("queue add")
def add(
    options: Options,
    task: Task = None,
    task_file: TaskFile = None,
    reversible: Annotated[
        bool, Option("--reversible", help="Declare that it can be undone. Any other task waits for `approve`.")
    ] = False,
    interval: Annotated[
        str | None, Option("--every", metavar="TIME", help="Repeat it, such as every 1h: a heartbeat.")
    ] = None,
    title: Annotated[str | None, Option("--thread", metavar="NAME", help="The heartbeat's name.")] = None,
    kind: KindName = None,
    as_json: Json = False,
) -> None:
    """Queue a task as a held job, and print its id.

    \b
      branchrun queue add --reversible 'Compare SQLite and DuckDB for logs'
      branchrun queue add --reversible --every 1d --thread news 'Find out what is new in SQLite'
    """
    added = dispatcher().queue.add(
        text_or_stdin(task),
        reversible=reversible,
        every=interval,
        thread=title,
        on_durable=partial(announce, as_json=as_json),
        kind=kind,
        task_file=task_file,
        **options,
    )
    if added.denial:
        what = "Each round waits" if added.report else "It waits"
        say(f"{added.denial} {what} for a person: `branchrun approve {added.job.id}`.")
    if added.report:
        where = "the poll workflow" if added.job.state_repo else "`branchrun poll`, which you may want in a crontab"
        say(f"Later rounds are started by {where}. The latest answer is kept in {added.report}.")
    if as_json:
        print_json(added)


@queue.command("list")
def list_(
    everything: Annotated[bool, Option("--all", help="Also finished tasks and stopped heartbeats.")] = False,
    as_json: Json = False,
) -> None:
    """List the queued tasks and the heartbeats, with what each waits for. --json has the gate's whole reason.

    \b
      branchrun queue list --all
    """

    listed = dispatcher().queue.list(everything=everything)
    if as_json:
        print_json(listed)
        return
    beats = any(item.job.every for item in listed)
    rows = []
    for item in listed:
        job = item.job
        due = f"next {item.next_round:%Y-%m-%d %H:%M} UTC" if item.next_round else "stopped"
        beat = f"{job.thread}, every {duration(job.every)}, {due}" if job.every else "-"
        gate = item.denial or ("ready" if job.reason == "approval" else "-")
        gate = gate.removeprefix("The task ")
        gate = gate if len(gate) <= GATE_WIDTH else gate[: GATE_WIDTH - 1] + "…"
        rows.append((job.id, state(job), job.kind, gate, *([beat] if beats else []), job.title))
    if rows:
        print_table(("ID", "STATE", "KIND", "GATE", *(["HEARTBEAT"] if beats else []), "TASK"), rows)
    else:
        say("The queue is empty.")


@queue.command()
def run(
    max_tasks: Annotated[int, Option(min=1, help="Stop after this many tasks.")] = 10,
    timeout: Annotated[
        float | None, amount_option("--timeout", "TIME", "Stop after this long, such as 30m. A started task goes on.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Run the oldest tasks that the gate allows, one at a time, and print them.

    \b
      branchrun queue run --max-tasks 3 --timeout 30m
    """

    jobs = dispatcher()
    try:
        ran = jobs.queue.run(max_tasks=max_tasks, timeout=timeout, on_progress=Narrator(jobs))
    except KeyboardInterrupt:
        say("\nStopped. A task that has started goes on, and the others stay queued.")
        raise typer.Exit(130) from None
    print_jobs(ran, as_json)
    if not ran:
        say("No task is ready to run.")
    exit_as(ran)


@queue.command()
def stop(thread: Annotated[str, Argument(metavar="NAME", help="Its --thread.")], as_json: Json = False) -> None:
    """End a heartbeat, and cancel its round if one is open. Its report stays.

    \b
      branchrun queue stop news
    """

    last = dispatcher().queue.stop(thread)
    if as_json:
        print_json(last)
    say(f"Heartbeat {last.thread} is stopped.")
