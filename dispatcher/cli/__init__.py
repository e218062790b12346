"""The command line: a thin face over the Dispatcher."""

import errno
import gc
import os
import sys
from importlib import import_module
from typing import Annotated, Any

from runner import __version__
from runner.errors import BranchrunError
from runner.startup import loading

with loading():
    import typer

    from dispatcher.cli.output import say
    from dispatcher.cli.strict import StrictCommand, make_strict

# Each command, by its heading in --help, with the module that has a function or a Typer of that name.
COMMANDS = {
    "Start here": {
        "spawn": "spawn",
        "result": "follow",
        "diff": "code",
        "apply": "code",
        "pr": "pr",
        "list": "follow",
        "doctor": "setup",
    },
    "Follow and steer": {
        "status": "follow",
        "wait": "follow",
        "logs": "follow",
        "watch": "watch",
        "cancel": "steer",
        "approve": "steer",
        "reject": "steer",
        "budget": "budget",
    },
    "Go on from a job": {
        "continue": "threads",
        "resume": "steer",
        "retry": "steer",
        "verify": "verify",
    },
    "Use GitHub Actions": {
        "init": "setup",
        "connect": "connect",
        "disconnect": "connect",
        "secrets": "setup",
    },
    "Larger work": {
        "chain": "chain",
        "ask": "threads",
        "intake": "intake",
        "route": "kinds",
        "collect": "collect",
        "mcp": "mcp",
        "context": "context",
        "team": "team",
        "mission": "mission",
        "queue": "queue",
        "brain": "brain",
        "skill": "skill",
    },
    "Look after": {
        "poll": "upkeep",
        "rm": "steer",
        "gc": "upkeep",
        "backup": "upkeep",
        "restore": "upkeep",
        "kinds": "kinds",
    },
}
HELP = """\
Hand a task to an AI agent, here or on GitHub Actions, and get a proven patch back.

\b
  branchrun spawn --kind coder --verify 'pytest -q' 'Fix the failing test'
  branchrun diff ID      # read the patch
  branchrun apply ID     # take it into your files, or
  branchrun pr ID        # open a pull request
  branchrun spawn --kind shell 'echo hello'     # needs no key
"""
HELP_OPTIONS = ["--help", "-h"]
EPILOG = (
    "Exit codes: 0 fine, 1 a job failed or an error, 2 bad input, 3 recursion refused, 4 GitHub credentials, "
    "8 still pending, 77 over budget, 130 interrupted."
)


def _version(wanted: bool) -> None:
    if wanted:
        print(f"branchrun {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def build_command(only: str | None = None) -> Any:
    """Build `branchrun` with every command, or just with the one that is about to run, which starts faster."""
    app = typer.Typer(
        name="branchrun",
        help=HELP,
        epilog=EPILOG,
        no_args_is_help=True,
        add_completion=False,
        context_settings={"help_option_names": HELP_OPTIONS},
        pretty_exceptions_enable=False,
    )
    app.callback()(_options)
    known = any(only in commands for commands in COMMANDS.values())
    for heading, commands in COMMANDS.items():
        for name, module in commands.items():
            if known and name != only:
                continue
            members = vars(import_module(f"dispatcher.cli.{module}"))
            command = members.get(f"{name}_") or members[name]  # `list` and `continue` are taken by Python.
            if isinstance(command, typer.Typer):
                make_strict(command)
                app.add_typer(command, name=name, rich_help_panel=heading)
            else:
                app.command(name, cls=StrictCommand, rich_help_panel=heading)(command)
    root = typer.main.get_command(app)
    _name_values(root)
    return root


def _name_values(command: Any) -> None:
    """Give each option a metavar, such as GROUP after --group, or --help would show Python's types there."""
    for parameter in command.get_params(typer.Context(command, help_option_names=HELP_OPTIONS)):
        if parameter.param_type_name == "option" and parameter.metavar is None:
            parameter.metavar = "" if parameter.is_flag else parameter.opts[0].rpartition("-")[2].upper()
    for subcommand in getattr(command, "commands", {}).values():
        _name_values(subcommand)


def main() -> None:
    gc.set_threshold(100_000)  # A command goes on loading modules, and mostly makes objects that last.
    try:
        build_command(sys.argv[1] if len(sys.argv) > 1 else None)(prog_name="branchrun")
    except BranchrunError as error:
        say(f"branchrun: {error}")
        sys.exit(error.exit_code)
    except BrokenPipeError:
        os._exit(1)  # The reader has gone, and flushing at exit would only complain again.
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        say(f"branchrun: {error}. {'Free some disk space' if full else 'Mend that'}, then run the command again.")
        sys.exit(1)
