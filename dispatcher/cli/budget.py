"""The `budget` command."""

import re
from typing import Annotated, Literal

from typer import Option

from dispatcher.cli.amounts import amount_option
from dispatcher.cli.output import Json, dispatcher, dollars, print_json, print_table, say, tokens
from runner.contract.amounts import SHELL_HINT, shell_dollars


def _usd_limit(text: object) -> float:
    """Read a limit as any other cap, except that 0 is allowed."""
    return 0 if re.fullmatch(r"0(\.0*)?", str(text)) else shell_dollars(text)


def budget(
    days: Annotated[int, Option(min=1, max=3660, help="How many days to show, counting today.")] = 1,
    set_limit: Annotated[int | None, amount_option("--set-limit", "TOKENS", "Set the daily limit, such as 5M.")] = None,
    set_usd_limit: Annotated[
        float | None,
        amount_option("--set-usd-limit", "USD", "Set one in dollars, such as 25. 0 removes it.", _usd_limit),
    ] = None,
    substrate: Annotated[
        Literal["local", "gha"],
        Option(case_sensitive=False, help="Whose limit to set: this home's, or the state repo's."),
    ] = "local",
    as_json: Json = False,
) -> None:
    """Show what today's budget has gone to, or set its limits."""
    jobs = dispatcher()
    if set_limit is not None or set_usd_limit is not None:
        jobs.upkeep.set_limits(set_limit, set_usd_limit, on_github=substrate == "gha")
    if set_usd_limit == 0:
        say(f"There is now no limit in dollars. {SHELL_HINT}.")
    figures = jobs.budget(days=days)
    if as_json:
        print_json(figures)
        return
    for limit in figures.limits:
        usd = (
            f", and {dollars(limit.remaining_usd)} of {dollars(limit.daily_limit_usd)}"
            if limit.daily_limit_usd is not None
            else ""
        )
        whose = "This home" if limit.scope == "local" else "The state repo"
        print(f"{whose}: {limit.remaining_tokens:,} of {limit.daily_limit:,} tokens{usd} left until midnight UTC.")
    rows = [
        (
            str(day),
            kind,
            str(s.jobs),
            tokens(s.used_tokens),
            tokens(s.reserved_tokens),
            dollars(s.cost_usd) + (f" + {s.unpriced_jobs} unpriced" if s.unpriced_jobs else ""),
        )
        for day, kinds in figures.days.items()
        for kind, s in kinds.items()
    ]
    if rows:
        print()
        print_table(("DAY", "KIND", "JOBS", "USED", "RESERVED", "COST"), rows)
