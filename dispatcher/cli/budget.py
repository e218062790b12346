"""The `budget` command."""

from typing import Annotated, Literal

from typer import Option

from dispatcher.cli.amounts import amount_option
from dispatcher.cli.output import Json, dispatcher, dollars, print_json, print_table, tokens
from runner.contract.amounts import shell_dollars


def _usd_limit(text: object) -> float:
    """Read `none` as the API's 0. A typed 0 is what a shell leaves of $10, and must not remove the limit."""
    if str(text).strip().lower() == "none":
        return 0
    try:
        return shell_dollars(text)
    except ValueError as error:
        raise ValueError(f"{error}. To remove the limit, write `none`") from error


def budget(
    days: Annotated[int, Option(min=1, max=3660, help="How many days to show, counting today.")] = 1,
    set_limit: Annotated[int | None, amount_option("--set-limit", "TOKENS", "Set the daily limit, such as 5M.")] = None,
    set_usd_limit: Annotated[
        float | None,
        amount_option("--set-usd-limit", "USD|none", "Set one in dollars, such as 25, or remove it.", _usd_limit),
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
