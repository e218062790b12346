"""The `chain` command."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dispatcher.cli.options import Async, Options, takes_options
from dispatcher.cli.output import Json, dispatcher, print_json, print_table, say
from dispatcher.cli.text import text_or_stdin
from dispatcher.cli.waiting import announce, see_through
from runner.errors import BadInput


@takes_options(
    "chain",
    attach="A file or folder for every step.",
    setup="Runs in the box before every step.",
    verify="Must pass after the last step.",
    fix_rounds="How often a failed --verify goes back to that step.",
)
def chain(
    options: Options,
    name: Annotated[str | None, Argument(help="The chain, from .pi/agents/agent-chain.yaml.")] = None,
    text: Annotated[
        str | None, Argument(metavar="[INPUT]", help="Its $ORIGINAL, or - to read that from stdin.")
    ] = None,
    list_chains: Annotated[bool, Option("--list", help="List the chains.")] = False,
    task_file: Annotated[Path | None, Option(metavar="FILE", help="Read the input from a file.")] = None,
    detach: Async = False,
    as_json: Json = False,
) -> None:
    """Run a chain's steps one after the other, print their ids, and wait for them. Limits are for each step.

    \b
      branchrun chain upgrade 'pydantic 1 to 2'
      branchrun chain upgrade --task-file goal.md --substrate gha --async
      branchrun chain --list
    """
    jobs = dispatcher()
    if list_chains:
        chains = jobs.chains()
        if as_json:
            print_json(chains)
        else:
            rows = [(c.name, " > ".join(step.agent for step in c.steps), c.description) for c in chains]
            print_table(("CHAIN", "STEPS", "DESCRIPTION"), rows)
        return
    if not name:
        raise BadInput("Name a chain. `branchrun chain --list` shows them.")
    entries = jobs.chain(
        name, text_or_stdin(text), task_file=task_file, on_durable=partial(announce, as_json=as_json), **options
    )
    say(f"The chain is group {entries[0].group}. `branchrun result {entries[-1].id}` will print its answer.")
    see_through(jobs, entries, detach=detach, as_json=as_json, single=False)
