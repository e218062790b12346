"""Slips that the parser would not explain. Of an option given twice, it would keep the last value in silence."""

from collections import Counter
from copy import copy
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
        _, extra, given = self.make_parser(ctx).parse_args(list(args))
        if extra and any(each.name == "task" for each in self.params):
            raise BadInput(f"The task is one argument, and `{extra[0][:40]}` is another. Put the whole task in quotes.")
        for option, times in Counter(given).items():
            if times > 1 and len(self._rivals(ctx, option, args)) > 1:
                name = " or ".join([option.opts[0], *option.secondary_opts])
                raise BadInput(f"This command takes one {name}, and got {times}. {ADVICE.get(name, 'Keep one.')}")
        return super().parse_args(ctx, args)

    def _rivals(self, ctx: Any, option: Any, args: list[str]) -> set[str]:
        """Return the different values that were given for an option of which only the last would count."""
        if option.is_flag:  # One may have an opposite, such as --no-team.
            return {*option.opts[:1], *option.secondary_opts} & set(args)
        if option.multiple:
            return set()
        collector, probe = copy(option), copy(self)
        collector.multiple = True
        probe.params = [collector if each is option else each for each in self.params]
        return set(probe.make_parser(ctx).parse_args(list(args))[0][option.name])


def make_strict(group: Typer) -> None:
    """Hold a group's commands to the rule. One with a class of its own derives that from `StrictCommand`."""
    for command in group.registered_commands:
        if command.cls in (None, TyperCommand):
            command.cls = StrictCommand
