"""Commands about teams."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from dispatcher.cli.output import Json, dispatcher, print_json, print_table, say
from dispatcher.cli.spawn import Async, Where, text_or_stdin
from dispatcher.cli.threads import Attach, DryRun, Hold, Repo, Stake, set_options
from dispatcher.cli.waiting import announce, see_through
from dispatcher.features.teams import team_request, teams

HELP = """\
Have a lead agent split a task among the members of a team.

\b
  branchrun team list
  branchrun team run upgrade 'Move to pydantic 2'
"""
team = typer.Typer(help=HELP, no_args_is_help=True)
Lead = Annotated[str | None, Option(metavar="KIND", help="Whose agent and providers lead. By default claude, else pi.")]
LeadModel = Annotated[str | None, Option("--model", help="The lead's model.")]
RepoSecret = Annotated[str | None, Option(metavar="NAME", help="The secret that can read a private repo.")]
TreeTimeout = Annotated[int | None, Option(help="Seconds for the lead and all its children.")]
TreeTokens = Annotated[int | None, Option(help="The cap for the lead and all its children.")]


@team.command("list")
def list_(as_json: Json = False) -> None:
    """List the teams in .pi/agents/teams.yaml, the project's and your own."""
    found = list(teams(dispatcher().service).values())
    if as_json:
        print_json(found)
    elif found:
        print_table(("TEAM", "MEMBERS", "DESCRIPTION"), [(t.name, ", ".join(t.members), t.description) for t in found])
    else:
        say("There are no teams. Write one in .pi/agents/teams.yaml, such as `upgrade: [coder, reviewer]`.")


@team.command()
def run(
    name: Annotated[str, Argument(help="The team.")],
    task: Annotated[str | None, Argument(help="The task, or - to read it from stdin.")] = None,
    task_file: Annotated[Path | None, Option(metavar="FILE", help="Read the task from a file.")] = None,
    lead: Lead = None,
    substrate: Where = None,
    detach: Async = False,
    dry_run: DryRun = False,
    hold: Hold = False,
    model: LeadModel = None,
    stake: Stake = None,
    timeout: TreeTimeout = None,
    budget_tokens: TreeTokens = None,
    budget_usd: Annotated[float | None, Option(help="A cap in dollars as well.")] = None,
    max_depth: Annotated[int | None, Option(help="Refuse a team with more levels than this. By default 5.")] = None,
    repo: Repo = None,
    repo_secret: RepoSecret = None,
    attach: Attach = None,
    as_json: Json = False,
) -> None:
    """Start the team's lead, print its id, and wait for it. Its result has the team's answer and changes.

    \b
      ID=$(branchrun team run upgrade 'Move to pydantic 2')
      branchrun result $ID && branchrun diff $ID
    """
    options = set_options(locals(), without="name")
    jobs = dispatcher()
    jobs.service.refuse_inside_job()
    request = team_request(jobs.service, name, text_or_stdin(options.pop("task", None)), lead=lead, **options)
    entries = jobs.spawn_many([request], batch=False, on_durable=partial(announce, as_json=as_json))
    see_through(jobs, entries, detach=detach, as_json=as_json, single=True)
