"""The home's own limit, and `budget.json`, which keeps it beside today's figures."""

import json
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta

from pydantic import Field

from dispatcher.config.disk import replace_file
from dispatcher.config.json_reader import parse_json
from dispatcher.config.userfiles import read_text, validate
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.contract.base import Model

DEFAULT_LIMIT = 5_000_000


class Kept(Model):
    """What `budget.json` decides. The rest of the file is derived from the ledger."""

    daily_limit: int | None = Field(None, ge=0)
    # While a setting or the default is in force, `daily_limit` only shows it, and the home's own limit waits here.
    shown_limit: int | None = None
    home_limit: int | None = None
    home_limit_usd: float | None = None

    @property
    def tokens(self) -> int | None:
        return self.home_limit if self.daily_limit == self.shown_limit else self.daily_limit


def _kept(service: Service) -> Kept:
    path = service.home.budget
    if not path.exists():
        return Kept()
    return validate(Kept, parse_json(read_text(path), path, "Mend it, or delete it and set the limit again."), path)


def chosen_limits(service: Service) -> tuple[int | None, float | None]:
    """Return the daily limits in tokens and dollars, with None where the user has set nothing."""
    return _chosen(service, _kept(service))


def _chosen(service: Service, kept: Kept) -> tuple[int | None, float | None]:
    tokens, usd = service.settings.daily_token_limit, service.settings.daily_usd_limit
    return kept.tokens if tokens is None else tokens, kept.home_limit_usd if usd is None else usd


def charged(service: Service, days_ago: int = 0, coming: Sequence[Entry] = ()) -> list[Entry]:
    """Return the jobs that count against a day. For those in a state repo, it is that day by GitHub's clock."""
    moment = service.clock() - timedelta(days=days_ago)
    here, there = moment.date(), (moment + service.known_skew()).date()
    noted = [entry for day in {here, there} for entry in service.ledger.charged_on(day)]
    latest = {entry.id: entry for entry in (*noted, *coming)}
    return [entry for entry in latest.values() if entry.budget_day == (there if entry.state_repo else here)]


def counted(entries: list[Entry], limits: tuple[int | None, float | None]) -> list[Entry]:
    """Return the jobs that count against the home's limit.

    A limit that the user has set covers every job of the home. The default covers the local ones.
    """
    return [entry for entry in entries if limits != (None, None) or not entry.state_repo]


def write_budget_file(
    service: Service, tokens: int | None = None, usd: float | None = None, *, coming: Sequence[Entry] = ()
) -> None:
    """Bring today's figures up to date, and perhaps set the home's limits. The caller holds the budget lock.

    `coming` are lines that are about to be added to the ledger.
    """
    old = _kept(service)
    kept = Kept(
        home_limit=old.tokens if tokens is None else tokens,
        home_limit_usd=old.home_limit_usd if usd is None else usd or None,
    )
    limits = _chosen(service, kept)
    limit = DEFAULT_LIMIT if limits[0] is None else limits[0]
    today = service.clock().date()
    spent: Counter[str] = Counter()
    for entry in counted(charged(service, coming=coming), limits):
        spent[entry.kind] += entry.charged_tokens
    figures = {
        "date_utc": str(today),
        "daily_limit": limit,
        "daily_limit_usd": limits[1],
        "remaining_tokens": max(0, limit - spent.total()),
        "spent_by_kind": spent,
        "shown_limit": limit,
        "home_limit": kept.home_limit,
        "home_limit_usd": kept.home_limit_usd,
    }
    replace_file(service.home.budget, json.dumps(figures, indent=2).encode() + b"\n", sync=True)
