"""Slips that the parser would not explain. Of an option given twice, it would keep the last value in silence."""

from collections import Counter
from typing import Any

from typer import Typer
from typer.core import TyperCommand

from runner.contract.amounts import SHELL_HINT
from runner.errors import BadInput

JOIN = "Join the commands in one, as in {} 'first && second'."
ADVICE = {
    "--verify": JOIN.format("--verify"),
    "--setup": JOIN.format("--setup"),
    "--repo": "Run the command once for each, or use `spawn`, which takes several.",
}


class StrictCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if args and "--" not in args and any(each.metavar == "USD" and args[-1] in each.opts for each in self.params):
            raise BadInput(f"{args[-1]} needs an amount. {SHELL_HINT}.")
        given: list[Any] = self.make_parser(ctx).parse_args(list(args))[2]
        for option, times in Counter(given).items():
            if times > 1 and _keeps_only_the_last(option):
                name = " or ".join([option.opts[0], *option.secondary_opts])
                raise BadInput(f"This command takes one {name}, and got {times}. {ADVICE.get(name, 'Keep one.')}")
        return super().parse_args(ctx, args)


def make_strict(group: Typer) -> None:
    """Hold a group's commands to the rule. One with a class of its own derives that from `StrictCommand`."""
    for command in group.registered_commands:
        if command.cls in (None, TyperCommand):
            command.cls = StrictCommand


def _keeps_only_the_last(option: Any) -> bool:
    """Return whether a repeat could lose something. A switch can only if it has an opposite, such as --no-team."""
    return bool(option.secondary_opts) if option.is_flag else not option.multiple
