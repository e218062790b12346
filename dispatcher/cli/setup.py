"""Commands that set up and check a state repo."""

import os
import sys
from typing import Annotated

import typer
from typer import Argument, Option

from dispatcher.cli.output import Json, dispatcher, print_json, print_text, say
from dispatcher.cli.text import stdin_text
from runner.contract.providers import KNOWN_SECRETS

secrets = typer.Typer(help="Keep keys in the state repo, for jobs on gha.", no_args_is_help=True)


def init(
    repo: Annotated[str | None, Argument(metavar="[OWNER/NAME]", help="By default your `branchrun-state`.")] = None,
    public: Annotated[bool, Option("--public", help="Accept that all prompts, logs and results are public.")] = False,
    secret: Annotated[
        list[str] | None, Option(metavar="NAME", help="One more secret for the workflow to pass to jobs.")
    ] = None,
    schedule: Annotated[
        str | None, Option(metavar="CRON|off", help="When the poll workflow runs. By default hourly.")
    ] = None,
    runs_on: Annotated[
        list[str] | None, Option(metavar="LABEL", help="The label of your own runners. Enterprise Server needs one.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Create a private state repo or adopt one, and install the workflows. Run it again after an upgrade."""

    done = dispatcher().upkeep.init(repo, public=public, secrets=secret or (), schedule=schedule, runs_on=runs_on or ())
    if as_json:
        print_json(done)
    else:
        print(done.url)
    verb = "Installed" if done.changed else "It already has"
    if done.created:
        verb = "Created the repo and installed"
    key = next((name for name in KNOWN_SECRETS if os.environ.get(name)), KNOWN_SECRETS[0])
    to_store = [key, *(secret or ())] if done.created else []
    steps = [*(f"`branchrun secrets set {name}`" for name in to_store), "`branchrun doctor --e2e`"]
    say(f"{verb} branchrun {done.version}. Next: {', then '.join(steps)}.")


@secrets.command("set")
def set_(name: Annotated[str, Argument(help="Such as ANTHROPIC_API_KEY.")], as_json: Json = False) -> None:
    """Store a secret. Its value is that variable's, or else comes from stdin."""

    def read_value() -> str:
        if value := os.environ.get(name):
            return value
        return str(typer.prompt(name, hide_input=True, err=True)) if sys.stdin.isatty() else stdin_text("The value")

    stored = dispatcher().upkeep.set_secret(name, read_value)
    if as_json:
        print_json({"name": stored})
    say(f"Stored {stored}.")


@secrets.command("list")
def list_(as_json: Json = False) -> None:
    """List the names of the stored secrets."""

    names = dispatcher().upkeep.secrets()
    if as_json:
        print_json(names)
    elif names:
        print("\n".join(names))


def doctor(
    e2e: Annotated[bool, Option("--e2e", help="Also send one `shell` job through the workflow.")] = False,
    as_json: Json = False,
) -> None:
    """Check the set-up, and say how to mend each problem. Exits with 1 if there is one."""

    checks = []
    for check in dispatcher().upkeep.doctor(e2e=e2e):
        checks.append(check)
        if not as_json:
            print_text(f"{check.outcome:<7} {check.name}: {check.detail}")
    if as_json:
        print_json(checks)
    raise typer.Exit(any(check.outcome == "problem" for check in checks))
