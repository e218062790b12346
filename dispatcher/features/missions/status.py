"""How a run stands: its children, its spending and its decisions. All of it follows from the jobs of its group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from dispatcher.jobs.find import records_of
from dispatcher.jobs.follow import progress_of
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.contract.mission import Decision, Terms, child_name, in_force, open_question, question
from runner.contract.mission_run import Run
from runner.contract.record import Record
from runner.contract.result import Progress
from runner.errors import BadInput

WARN_AT = 0.8

ChildState = Literal["held", "queued", "running", "idle", "paused", "stopped", "failed"]


@dataclass(frozen=True)
class Amount:
    tokens: int = 0
    usd: float = 0

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(self.tokens + other.tokens, round(self.usd + other.usd, 6))


@dataclass(frozen=True)
class Child:
    name: str
    state: ChildState
    job: str  # Its latest round.
    turns: int  # The rounds that ran to an answer.
    used: Amount
    summary: str
    question: str | None  # What the owner has to answer before it goes on.


@dataclass(frozen=True)
class Budget:
    state: Literal["ok", "warn", "breach"]
    hard: Amount
    used: Amount
    free: Amount  # Neither used nor set aside for a job that is open, or whose use is unknown.
    question: str | None


@dataclass(frozen=True)
class MissionStatus:
    run: Run
    entries: list[Entry]
    records: dict[str, Record]
    children: list[Child]
    budget: Budget
    decisions: list[Decision]  # Those in force.

    @property
    def terms(self) -> Terms:
        return self.run.terms

    @property
    def lead(self) -> Entry | None:
        return next((entry for entry in reversed(self.entries) if entry.mission and not entry.child), None)

    @property
    def open(self) -> list[Entry]:
        return [entry for entry in self.entries if not entry.is_final]

    @property
    def is_over(self) -> bool:
        """Whether nothing is under way, and nothing more is expected."""
        return not self.open and bool(self.run.state.stopped or self.lead or self.budget.state == "breach")

    def child(self, name: str) -> Child:
        if child := next((child for child in self.children if child.name == child_name(name)), None):
            return child
        names = ", ".join(child.name for child in self.children)
        known = f"Its children are: {names}" if names else "`branchrun mission spawn` starts one"
        raise BadInput(f"The run has no child `{name[:100]}`. {known}.")

    def entry(self, child: Child) -> Entry:
        return next(entry for entry in self.entries if entry.id == child.job)


def status_of(service: Service, run: Run) -> MissionStatus:
    """Return how the run stands, as the ledger last saw its jobs."""
    entries = [entry for entry in service.ledger.select(group=run.id) if not entry.dry_run]
    records = records_of(service, entries)
    decisions = in_force(run.decisions, records.values())
    live = progress_of(service, entries)
    used = {entry.id: _used(entry, live.get(entry.id)) for entry in entries}
    names = sorted({entry.child for entry in entries if entry.child}, key=lambda name: (len(name), name))
    children = [_child(run, [e for e in entries if e.child == name], records, used, decisions) for name in names]
    return MissionStatus(run, entries, records, children, _budget(run.terms, entries, records, used), decisions)


def _used(entry: Entry, progress: Progress | None) -> Amount:
    """Return the job's use, as far as it is known."""
    if progress:
        return Amount(progress.usage.budget_tokens or 0, progress.usage.cost_usd or 0)
    return Amount(entry.used_tokens or 0, entry.cost_usd or 0)


def _charged(entry: Entry, record: Record | None) -> Amount:
    """Count a job's caps until it has settled. A held one has reserved nothing, but may be approved."""
    is_settled = entry.is_final and entry.cost_usd is not None
    cap = record.job.limits.budget_usd if record and not is_settled else None
    return Amount(entry.charged_tokens, cap or entry.charged_usd)


def _budget(
    terms: Terms, entries: Sequence[Entry], records: Mapping[str, Record], used: Mapping[str, Amount]
) -> Budget:
    # A lead's figure includes its children that have ended, unless it was lost and has no figure.
    lost = {entry.id for entry in entries if entry.is_final and entry.used_tokens is None}
    spent = sum((used[e.id] for e in entries if not (e.lead and e.is_final) or e.lead in lost), Amount())
    taken = sum((_charged(entry, records.get(entry.id)) for entry in entries if not entry.lead), Amount())
    hard = Amount(terms.tokens_hard, terms.usd_hard)
    free = Amount(
        max(0, hard.tokens - max(taken.tokens, spent.tokens)), max(0, round(hard.usd - max(taken.usd, spent.usd), 6))
    )
    part, limit = max((spent.tokens / hard.tokens, "tokens_hard"), (spent.usd / hard.usd, "usd_hard"))
    if part < 1:
        return Budget("warn" if part >= WARN_AT else "ok", hard, spent, free, None)
    asked = question(
        "The mission has reached a hard limit, and its children are stopped.",
        terms.line_with(limit) or limit,
        f"It has used {spent.tokens:,} of {hard.tokens:,} tokens, and ${spent.usd:.2f} of ${hard.usd:.2f}.",
        ("Take the work as it stands", f"Raise {limit}, and start a new run"),
        f"Read `branchrun mission summary --run {terms.run}`, and raise the limit only for what is still missing.",
    )
    return Budget("breach", hard, spent, free, asked)


def _child(
    run: Run,
    rounds: Sequence[Entry],
    records: Mapping[str, Record],
    used: Mapping[str, Amount],
    decisions: Sequence[Decision],
) -> Child:
    last, name = max(reversed(rounds), key=lambda entry: (not entry.is_final, entry.round)), str(rounds[-1].child)
    asked = None
    now: ChildState
    if last.reason == "approval":
        now, asked = "held", _about_hold(run.terms, last, records.get(last.id))
    elif not last.is_final:
        now = "running" if last.status == "running" else "queued"
    elif run.has_stopped(name):
        now = "stopped"
    elif (asked := open_question(name, decisions)) or last.reason == "cancelled":
        now = "paused"
    else:
        now = "idle" if last.status == "done" else "failed"
    turns, total = sum(e.status == "done" for e in rounds), sum((used[e.id] for e in rounds), Amount())
    return Child(name, now, last.id, turns, total, last.summary or last.title, asked)


def _about_hold(terms: Terms, entry: Entry, record: Record | None) -> str:
    held = record and record.last("held")
    why = (held and held.detail) or "It is held."
    checkpoint = (held and held.rule == "checkpoint" and held.match) or "human_checkpoints"
    return question(
        f"{entry.child} waits for approval.",
        terms.line_with(checkpoint) or checkpoint,
        f"{why} Its task: {entry.title}",
        (f"`branchrun approve {entry.id}` starts it", f"`branchrun reject {entry.id}` ends it unstarted"),
        "Read its whole task first, and reject it if what it does could not be undone.",
    )
