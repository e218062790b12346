"""How a run stands: its children, its spending and its decisions. All of it follows from the jobs of its group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from dispatcher.features.missions.runs import Run, State, parse_decisions
from dispatcher.jobs.find import in_group, records_of
from dispatcher.jobs.follow import progress_of
from dispatcher.jobs.steer import cancel
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.contract.mission import DECISIONS, Decision, Terms, child_name, in_force, open_question, question
from runner.contract.record import Record
from runner.contract.result import Progress
from runner.errors import BadInput

LEAD = "lead"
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
    state: State
    entries: list[Entry]
    records: dict[str, Record]
    children: list[Child]
    budget: Budget
    decisions: list[Decision]  # Those in force.
    damaged_lines: list[int]

    @property
    def terms(self) -> Terms:
        return self.state.terms

    @property
    def lead(self) -> Entry | None:
        return next((entry for entry in reversed(self.entries) if entry.name == LEAD), None)

    @property
    def open(self) -> list[Entry]:
        return [entry for entry in self.entries if not entry.is_final]

    @property
    def is_over(self) -> bool:
        """Whether nothing is under way, and nothing more is expected."""
        return not self.open and bool(self.state.stopped or self.lead or self.budget.state == "breach")

    def child(self, name: str) -> Child:
        if child := next((child for child in self.children if child.name == child_name(name)), None):
            return child
        names = ", ".join(child.name for child in self.children)
        known = f"Its children are: {names}" if names else "`branchrun mission spawn` starts one"
        raise BadInput(f"The run has no child `{name[:100]}`. {known}.")

    def entry(self, child: Child) -> Entry:
        return next(entry for entry in self.entries if entry.id == child.job)


def look(service: Service, run: Run) -> MissionStatus:
    """As it is now. Past a hard limit, whatever still runs is stopped first."""
    with run.locked():
        return look_locked(service, run)


def look_locked(service: Service, run: Run) -> MissionStatus:
    if service.ledger.select(group=run.id, limit=1):
        in_group(service, run.id)
    standing = _standing(service, run)
    if standing.budget.state == "breach" and standing.open:
        cancel(service, standing.open, note="The mission has reached a hard limit")
        return _standing(service, run)
    return standing


def _standing(service: Service, run: Run) -> MissionStatus:
    state = run.read()
    entries = [entry for entry in service.ledger.select(group=run.id) if not entry.dry_run]
    records = records_of(service, entries)
    run.record(_on_branches(service, entries, records))
    decisions, damaged = run.decisions()
    decisions = in_force(decisions, records.values())
    live = progress_of(service, entries)
    used = {entry.id: _used(entry, live.get(entry.id)) for entry in entries}
    names = sorted({entry.name for entry in entries if entry.name and entry.name != LEAD}, key=lambda n: (len(n), n))
    children = [_child(state, [e for e in entries if e.name == name], records, used, decisions) for name in names]
    return MissionStatus(
        state, entries, records, children, _budget(state.terms, entries, records, used), decisions, damaged
    )


def _on_branches(service: Service, entries: Sequence[Entry], records: Mapping[str, Record]) -> list[Decision]:
    """A lead's decisions, and each one that started a round, in case its command was killed before recording it."""
    found: list[Decision] = []
    for state_repo in {entry.state_repo for entry in entries}:
        trees = [records[e.id].tree for e in entries if e.state_repo == state_repo and e.id in records]
        for files in service.substrate(state_repo).store.branches.read(trees, [DECISIONS]):
            found += parse_decisions(files.get(DECISIONS, b""))[0]
    return found


def _used(entry: Entry, progress: Progress | None) -> Amount:
    """As far as it is known."""
    if progress:
        return Amount(progress.usage.budget_tokens or 0, progress.usage.cost_usd or 0)
    return Amount(entry.used_tokens or 0, entry.cost_usd or 0)


def _charged(entry: Entry, record: Record | None) -> Amount:
    """A held job has reserved nothing yet, but approving it must not pass a limit."""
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
    state: State,
    rounds: Sequence[Entry],
    records: Mapping[str, Record],
    used: Mapping[str, Amount],
    decisions: Sequence[Decision],
) -> Child:
    last, name = rounds[-1], str(rounds[-1].name)
    asked = None
    now: ChildState
    if last.reason == "approval":
        now, asked = "held", _about_hold(state.terms, last, records.get(last.id))
    elif not last.is_final:
        now = "running" if last.status == "running" else "queued"
    elif state.stopped or name in state.stopped_children:
        now = "stopped"
    elif asked := open_question(name, decisions):
        now = "paused"
    else:
        now = "idle" if last.status == "done" else "paused" if last.reason == "cancelled" else "failed"
    turns, total = sum(e.status == "done" for e in rounds), sum((used[e.id] for e in rounds), Amount())
    return Child(name, now, last.id, turns, total, last.summary or last.title, asked)


def _about_hold(terms: Terms, entry: Entry, record: Record | None) -> str:
    why = (record and (held := record.last("held")) and held.detail) or "It is held."
    checkpoint = next((point for point in terms.human_checkpoints if f'"{point}"' in why), "human_checkpoints")
    return question(
        f"{entry.name} waits for approval.",
        terms.line_with(checkpoint) or checkpoint,
        f"{why} Its task: {entry.title}",
        (f"`branchrun approve {entry.id}` starts it", f"`branchrun reject {entry.id}` ends it unstarted"),
        "Read its whole task first, and reject it if what it does could not be undone.",
    )


@dataclass(frozen=True)
class Escalation:
    child: str
    message: str
    outcome: str


@dataclass(frozen=True)
class Summary:
    mission_id: str
    run: str
    priority: str
    stopped: bool
    lead: Entry | None
    children_max: int
    turns: int
    budget: Budget
    children: list[Child]
    escalations: list[Escalation]
    questions: list[str]  # What waits for the owner now.


def summarise(standing: MissionStatus) -> Summary:
    terms, children = standing.terms, standing.children
    escalations = [
        Escalation(decision.target, decision.message, _outcome(standing, decision))
        for decision in standing.decisions
        if decision.decision == "escalation"
    ]
    questions = [asked for asked in (standing.budget.question, *(child.question for child in children)) if asked]
    return Summary(
        mission_id=terms.mission_id,
        run=terms.run,
        priority=terms.priority,
        stopped=standing.state.stopped,
        lead=standing.lead,
        children_max=terms.children_max,
        turns=sum(child.turns for child in children),
        budget=standing.budget,
        children=children,
        escalations=escalations,
        questions=questions,
    )


def _outcome(standing: MissionStatus, escalation: Decision) -> str:
    later = standing.decisions[standing.decisions.index(escalation) + 1 :]
    lead = standing.lead and standing.lead.id
    for decision in later:
        # A lead's word settles nothing, unless it started a round, which took the owner's approval.
        if decision.target == escalation.target and not decision.question and (decision.by != lead or decision.job):
            return f"{decision.decision} by {decision.by}: {decision.message or decision.rationale}"
    is_stopped = standing.state.stopped or escalation.target in standing.state.stopped_children
    return "the child was stopped" if is_stopped else "open"
