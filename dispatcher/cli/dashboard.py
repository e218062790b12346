"""A scene as a screen: today's budget, held jobs, chains, then the other cards."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from dispatcher import Entry
from dispatcher.cli.harmless import harmless
from dispatcher.cli.output import COLOURS, dollars, duration, state

if TYPE_CHECKING:
    from dispatcher.api.views import Card, Pool, Scene

MOST_COLUMNS = 6
CARD_WIDTH, STEP_WIDTH, CARD_HEIGHT = 39, 24, 5
BAR = 16
ARROW = " → "
STYLES = {"held": "magenta", **{status: COLOURS[status] for status in ("running", "queued", "failed", "done")}}


@dataclass(frozen=True)
class _Row:
    cards: Sequence[Card]
    across: int
    heading: Text | None = None
    is_chain: bool = False
    before: Card | None = None  # The step at the end of the row above.

    @property
    def height(self) -> int:
        return CARD_HEIGHT + bool(self.heading)


def draw(scene: Scene, width: int, height: int | None, columns: int | None = None) -> RenderableType:
    """Draw the scene. The rows that do not fit into `height` are counted instead."""
    columns = columns or max(1, min(MOST_COLUMNS, width // CARD_WIDTH))
    parts: list[RenderableType] = [_counts(scene), *map(_budget, scene.budgets)]
    if scene.stale:
        parts.append(_text(f"This view may be stale. {scene.stale}", "yellow"))
    if not scene.cards:
        parts.append(_text("No job is open. Try: branchrun spawn --kind shell --async 'sleep 9'", "dim"))
    used, hidden = len(parts), {card.job.id for card in scene.cards}
    for row in _rows(scene.cards, width, columns):
        used += row.height
        if height and used >= height:
            break
        parts += [*([row.heading] if row.heading else []), _grid(row, width, scene.time)]
        hidden -= {card.job.id for card in row.cards}
    if hidden:
        parts.append(_text(f"… and {len(hidden):,} more. --columns and --group make room.", "dim"))
    return Group(*parts)


def _text(text: str, style: str = "") -> Text:
    """Return one line, in which nothing is markup or an escape sequence."""
    return Text(" ".join(harmless(text).split()), style, no_wrap=True, overflow="ellipsis")


def _word(job: Entry) -> str:
    return "held" if job.reason == "approval" else job.status


def _counts(scene: Scene) -> Text:
    counts, line = Counter(_word(card.job) for card in scene.cards), _text("")
    line.append("branchrun", "bold")
    for word, style in STYLES.items():
        line.append(f"  {counts[word]} {word}" if counts[word] else "", style)
    return line


def _budget(pool: Pool) -> Text:
    share = min(1, pool.charged_tokens / pool.limit_tokens) if pool.limit_tokens else 1
    filled, line = round(share * BAR), _text("")
    line.append(f"Today, {pool.scope:<6}")
    line.append("━" * filled, "red" if share >= 0.9 else "green").append("─" * (BAR - filled), "dim")
    line.append(f" {pool.remaining_tokens:,} of {pool.limit_tokens:,} tokens")
    if pool.limit_usd is not None:
        line.append(f", {dollars(pool.remaining_usd)} of {dollars(pool.limit_usd)}")
    return line.append(" left")


def _chains(cards: Sequence[Card]) -> list[list[Card]]:
    """Group the cards that `after` links, and each other card by itself."""
    chain_of: dict[str, list[Card]] = {}
    for card in cards:
        chain = next((chain_of[job_id] for job_id in card.job.after if job_id in chain_of), [])
        chain.append(card)
        chain_of[card.job.id] = chain
    return list({id(chain): chain for chain in chain_of.values()}.values())


def _rows(cards: Sequence[Card], width: int, columns: int) -> Iterator[_Row]:
    def rows(some: Sequence[Card], across: int, heading: Text | None) -> Iterator[_Row]:
        for start in range(0, len(some), across):
            yield _Row(some[start : start + across], across, None if start else heading)

    def steps(chain: Sequence[Card]) -> Iterator[_Row]:
        across = max(columns, min(len(chain), (width + len(ARROW)) // (STEP_WIDTH + len(ARROW))))
        done = sum(card.job.status == "done" for card in chain)
        heading = _text(f"Chain {chain[0].job.group or chain[0].job.id}: {done} of {len(chain)} steps done", "bold")
        for start in range(0, len(chain), across):
            before = chain[start - 1] if start else None
            yield _Row(chain[start : start + across], across, None if start else heading, True, before)

    held = [card for card in cards if _word(card.job) == "held"]
    how = _text("Held: `branchrun approve ID` or `branchrun reject ID`", f"bold {STYLES['held']}")
    yield from rows(held, min(columns, max(1, len(held), columns // 2)), how)  # Wider, as they are there to be read.
    linked = _chains(cards)
    chains = [chain for chain in reversed(linked) if len(chain) > 1]
    for chain in chains:
        if not all(card.job.is_final for card in chain):
            yield from steps(chain)
    alone = [card for card, *rest in linked if not rest and _word(card.job) != "held"]
    alone.sort(key=lambda card: (list(STYLES).index(_word(card.job)), -card.job.is_final * card.job.ts_utc.timestamp()))
    yield from rows(alone, columns, _text("Jobs", "bold") if held or chains else None)
    for chain in chains:
        if all(card.job.is_final for card in chain):
            yield from steps(chain)


def _grid(row: _Row, width: int, now: datetime) -> Table:
    gap = len(ARROW) if row.is_chain else 1
    card_width = max(1, (width - gap * (row.across - 1 + bool(row.before))) // row.across)
    grid, cells = Table.grid(), list[RenderableType]()
    for before, card in zip([row.before, *row.cards], row.cards, strict=False):
        if before:
            grid.add_column(width=gap)
            cells.append(Text("\n" * (CARD_HEIGHT // 2) + ARROW * (row.is_chain and before.job.id in card.job.after)))
        grid.add_column(width=card_width)
        cells.append(_card(card, now))
    grid.add_row(*cells)
    return grid


def _card(card: Card, now: datetime) -> Panel:
    job, word = card.job, _word(card.job)
    title = _text(f"{state(job) if word == 'failed' else word} · {job.name or job.kind}", f"bold {STYLES[word]}")
    used = _text("", "dim").append("  ".join(figures(card, now)))
    return Panel(
        Group(_text(job.title, "bold"), _text(card.line), used),
        title=title,
        title_align="left",
        subtitle=_text(f"gha {job.id}" if job.state_repo else job.id),
        subtitle_align="right",
        border_style=STYLES[word],
        height=CARD_HEIGHT,
    )


def _short(count: int) -> str:
    if count >= 999_500:
        return f"{count / 1e6:.1f}M"
    return f"{count / 1e3:.0f}k" if count >= 1000 else str(count)


def figures(card: Card, now: datetime) -> list[str]:
    """Return how long it has run or waited, and what it has used."""
    job, count = card.job, card.tokens
    start, end = (job.ts_utc, job.ts_utc) if job.is_final else (job.created or job.ts_utc, now)
    shown = [duration((end - (job.started_at or start)).total_seconds())]
    if count:
        shown.append(f"{_short(count)} tok")
    return [*shown, dollars(card.cost_usd)] if card.cost_usd else shown
