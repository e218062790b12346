"""Options that take a time, tokens or dollars."""

from collections.abc import Callable
from typing import Any

from typer import Option

from runner.contract import amounts

# By the metavar that --help shows.
READERS: dict[str, Callable[[object], float]] = {
    "TIME": amounts.seconds,
    "DAYS": amounts.days,
    "TOKENS": amounts.tokens,
    "USD": amounts.shell_dollars,
    "N": amounts.count,
}


def amount_option(flag: str, metavar: str, help: str, reader: Callable[[object], float] | None = None) -> Any:
    return Option(flag, metavar=metavar, help=help, parser=parser_of(flag, metavar, reader))


def parser_of(flag: str, metavar: str, reader: Callable[[object], float] | None = None) -> Callable[[str], float]:
    """Return what turns the option's text into a number, or refuses it by the option's name."""
    read = reader or READERS[metavar]
    return lambda text: amounts.read(flag, read, text)
