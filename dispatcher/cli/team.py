"""Commands about teams."""

from functools import partial
from typing import Annotated

import typer
from typer import Argument

from dispatcher.cli.options import Async, Lead, Options, Task, TaskFile, takes_options
from dispatcher.cli.output import Json, dispatcher, print_json, print_table, say
from dispatcher.cli.text import text_or_stdin
from dispatcher.cli.waiting import announce, see_through

HELP = """\
Have a lead agent split a task among the members of a team.

\b
  branchrun team list
  branchrun team run upgrade 'Move to pydantic 2'
"""
team = typer.Typer(help=HELP, no_args_is_help=True)


@team.command("list")
def list_(as_json: Json = False) -> None:
    """List the teams in .pi/agents/teams.yaml, the project's and your own."""
    found = dispatcher().teams.list()
    if as_json:
        print_json(found)
    elif found:
        print_table(("TEAM", "MEMBERS", "DESCRIPTION"), [(t.name, ", ".join(t.members), t.description) for t in found])
    else:
        say("There are no teams. Write one in .pi/agents/teams.yaml, such as `upgrade: [coder, reviewer]`.")


@team.command()
@takes_options(
    "team run",
    model="The lead's model.",
    timeout="Seconds for the lead and all its children.",
    budget_tokens="The cap for the lead and all its children.",
    max_depth="Refuse a team with more levels than this. By default 5.",
    setup="Runs in every member's box before its agent, and for the check.",
    verify="Must pass with the team's changes.",
    fix_rounds="How often a failed --verify goes back to the lead.",
)
def run(
    options: Options,
    name: Annotated[str, Argument(help="The team.")],
    task: Task = None,
    task_file: TaskFile = None,
    lead: Lead = None,
    detach: Async = False,
    as_json: Json = False,
) -> None:
    """Start the team's lead, print its id, and wait for it. Its result has the team's answer and changes.

    \b
      ID=$(branchrun team run upgrade 'Move to pydantic 2')
      branchrun result $ID && branchrun diff $ID
    """
    jobs, durable = dispatcher(), partial(announce, as_json=as_json)
    entry = jobs.teams.run(name, text_or_stdin(task), lead=lead, on_durable=durable, task_file=task_file, **options)
    see_through(jobs, [entry], detach=detach, as_json=as_json, single=True)
