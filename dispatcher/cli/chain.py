"""The `chain` command."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from dispatcher.cli.output import Json, dispatcher, print_json, print_table, say
from dispatcher.cli.spawn import Async, MayEditTests, Protect, Where, text_or_stdin
from dispatcher.cli.threads import BudgetTokens, BudgetUsd, DryRun, Hold, ModelName, Repo, Stake, Timeout, set_options
from dispatcher.cli.waiting import announce, see_through
from dispatcher.features.chains.files import all_chains
from runner.errors import BadInput


def chain(
    name: Annotated[str | None, Argument(help="The chain, from .pi/agents/agent-chain.yaml.")] = None,
    text: Annotated[
        str | None, Argument(metavar="[INPUT]", help="Its $ORIGINAL, or - to read that from stdin.")
    ] = None,
    list_chains: Annotated[bool, Option("--list", help="List the chains.")] = False,
    task_file: Annotated[Path | None, Option(metavar="FILE", help="Read the input from a file.")] = None,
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
    repo_secret: Annotated[str | None, Option(metavar="NAME", help="The secret that can read a private repo.")] = None,
    attach: Annotated[list[str] | None, Option(metavar="FILE", help="A file or folder for every step.")] = None,
    setup: Annotated[str | None, Option(metavar="CMD", help="Runs in the box before every step.")] = None,
    verify: Annotated[str | None, Option(metavar="CMD", help="Must pass after the last step.")] = None,
    protect: Protect = None,
    may_edit_tests: MayEditTests = False,
    fix_rounds: Annotated[int | None, Option(help="How often a failed --verify goes back to that step.")] = None,
    group: Annotated[
        str | None, Option(help="Name the group. The same name again starts only what is missing.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Run a chain's steps one after the other, print their ids, and wait for them. Limits are for each step.

    \b
      branchrun chain upgrade 'pydantic 1 to 2'
      branchrun chain upgrade --task-file goal.md --substrate gha --async
      branchrun chain --list
    """
    options: dict[str, Any] = set_options(locals(), without="name")
    jobs = dispatcher()
    if list_chains:
        chains = all_chains(jobs.service)
        if as_json:
            print_json(chains)
        else:
            rows = [(c.name, " > ".join(step.agent for step in c.steps), c.description) for c in chains]
            print_table(("CHAIN", "STEPS", "DESCRIPTION"), rows)
        return
    if not name:
        raise BadInput("Name a chain. `branchrun chain --list` shows them.")
    entries = jobs.chain(name, text_or_stdin(text), on_durable=partial(announce, as_json=as_json), **options)
    say(f"The chain is group {entries[0].group}. `branchrun result {entries[-1].id}` will print its answer.")
    see_through(jobs, entries, detach=detach, as_json=as_json, single=False)
