"""A mission's terms and decisions. They are the same for its owner's commands and for a lead that runs it."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from string import ascii_uppercase
from typing import Literal, Self, get_args

from pydantic import Field

from runner.contract.base import Manifest, Model, now
from runner.contract.job import new_id
from runner.contract.kind import Kind
from runner.contract.phrases import comparable, speaks_of
from runner.contract.record import Record
from runner.contract.secrets import Redactor
from runner.errors import BadInput

SHORTEST_QUOTE = 3

Verdict = Literal["keep", "discard", "merge", "revise", "directive", "escalation"]


class Profile(Model):
    skills: tuple[str, ...] = ()
    agents: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    user_notes: str = ""

    def as_markdown(self) -> str:
        lists = {"Skills": self.skills, "Agents": self.agents, "Commands": self.commands}
        parts = {name: "\n".join(f"- {item}" for item in items) for name, items in lists.items()}
        parts["User notes"] = self.user_notes
        return "\n\n".join(f"### {heading}\n\n{text}" for heading, text in parts.items() if text)


class Terms(Model):
    """A mission as it stood at `init`. Editing the file afterwards changes nothing."""

    run: str
    mission_id: str
    priority: str
    children_max: int
    tokens_hard: int
    usd_hard: float
    human_checkpoints: tuple[str, ...]
    text: str = Field(description="The whole file.")
    goal: str = Field(description="The text below the frontmatter.")
    user_notes: str = ""

    def line_with(self, words: str) -> str | None:
        """Return the mission's line that holds these words, or the words alone if they span several."""
        wanted = comparable(words)
        if wanted not in comparable(self.text):
            return None
        return next((line.strip() for line in self.text.splitlines() if wanted in comparable(line)), words)

    def checkpoint_in(self, text: str) -> str | None:
        return next((point for point in self.human_checkpoints if speaks_of(text, point)), None)

    def briefing(self, kind: Kind, brief: str) -> str:
        """Return a child's first task. A shell would run anything that is added to it."""
        if kind.is_script:
            return brief
        parts = {"The mission, of which you do one part": self.goal, "User notes": self.user_notes, "Your brief": brief}
        return "\n\n".join(f"## {heading}\n\n{text.strip()}" for heading, text in parts.items() if text.strip())


def new_run_id(mission_id: str) -> str:
    slug = re.sub(r"[\W_]+", "-", mission_id.lower())[:40].strip("-") or "mission"
    return f"{slug}-{new_id()[:6]}"


def may_be_run_id(group: str) -> bool:
    """Return False for a group that is sure to be no run, which saves looking for one."""
    return bool(re.fullmatch(r"[\w-]+-[0-9a-f]{6}", group))


def child_name(text: str) -> str:
    """Read `Child-2` and `2` as `child-02`."""
    match = re.fullmatch(r"(?:child[-_ ]?)?([0-9]{1,4})", text.strip(), re.IGNORECASE)
    return f"child-{int(match[1]):02}" if match else text.strip()


class Ruling(Manifest):
    """The arguments of `decide`."""

    target: str = Field("", description="The child, such as child-01.")
    decision: str = Field("directive", description=f"One of: {', '.join(get_args(Verdict))}.")
    message: str = Field(
        "",
        description="The child's next directive, or an escalation's question. "
        "Without one, keep, discard and merge are only recorded.",
    )
    mission_quote: str = Field(description="The words of the mission that this rests on, exactly as they stand there.")
    rationale: str = Field(description="Why. For an escalation: the evidence that conflicts.")
    options: tuple[str, ...] = Field((), max_length=26, description="For an escalation: what the owner can choose.")
    recommendation: str = Field("", description="For an escalation: what you would choose.")


class Decision(Model):
    """One line of `decisions.jsonl`."""

    id: str = Field(default_factory=new_id)
    ts: datetime = Field(default_factory=now)
    by: str
    target: str
    decision: Verdict
    about: str | None = Field(None, description="The child in a decision such as `keep_child-02`.")
    message: str
    mission_quote: str
    rationale: str
    question: str | None = Field(None, description="What an escalation asks the owner.")
    job: str | None = Field(None, description="The round that it started.")

    @classmethod
    def of(cls, ruling: Ruling, terms: Terms, by: str, redactor: Redactor) -> Self:
        for name, value in ruling:
            if re.search("[\ud800-\udfff]", "".join(value)):
                raise BadInput(f"The text of `{name}` is not UTF-8. Convert it, then decide again.")
        if redactor.holds_secret(ruling.model_dump_json().encode()):
            raise BadInput("The decision holds the value of a secret, which must not reach git. Take it out.")
        word, _, about = ruling.decision.strip().lower().partition("_")
        verdict = next((known for known in get_args(Verdict) if known == word), None)
        if not verdict:
            raise BadInput(f"There is no decision `{ruling.decision}`. Use one of: {', '.join(get_args(Verdict))}.")
        if not (ruling.target.strip() or about):
            raise BadInput("Name the child that the decision is for, as its target.")
        if not ruling.rationale.strip():
            raise BadInput("The rationale is empty. Say why the mission leads to this decision.")
        if not ruling.message.strip() and verdict in ("revise", "directive", "escalation"):
            raise BadInput(f"The decision `{verdict}` needs a message. Say what is to be done, or asked.")
        quote = ruling.mission_quote.strip().strip('"“”')
        if len(comparable(quote)) < SHORTEST_QUOTE or not (line := terms.line_with(quote)):
            raise BadInput(
                f'The mission does not say "{quote[:200]}". Quote its own words, at least {SHORTEST_QUOTE} characters. '
                "If it does not settle this, escalate with the line that comes nearest."
            )
        target = child_name(ruling.target.strip() or about)
        asked = question(
            f"{target}: {ruling.message.strip()}",
            line,
            ruling.rationale,
            ruling.options or (f"Continue {target} with a directive of yours", f"Stop {target}"),
            ruling.recommendation or f"Leave {target} paused until the mission's line is settled.",
        )
        return cls(
            by=by,
            target=target,
            decision=verdict,
            about=child_name(about) or None,
            message=ruling.message,
            mission_quote=quote,
            rationale=ruling.rationale,
            question=asked if verdict == "escalation" else None,
        )

    @property
    def continues(self) -> bool:
        return self.decision != "escalation" and bool(self.message.strip())

    def to_line(self) -> bytes:
        return self.model_dump_json(exclude_none=True).encode() + b"\n"


def in_force(decisions: Iterable[Decision], rounds: Iterable[Record]) -> list[Decision]:
    """Leave out the decisions whose round was held and never approved, so a lead cannot answer its own question."""
    unapproved = {record.id for record in rounds if record.held}
    return [decision for decision in decisions if decision.job not in unapproved]


def open_question(child: str, decisions: Iterable[Decision]) -> str | None:
    """Return what the owner was last asked about this child, unless it has been continued since."""
    turns = [d for d in decisions if d.target == child and (d.continues or d.question)]
    return turns[-1].question if turns else None


def question(subject: str, line: str, evidence: str, options: Sequence[str], recommendation: str) -> str:
    """Return a question in the one form in which the owner is asked."""
    lettered = [f"  {letter}) {option}" for letter, option in zip(ascii_uppercase, options, strict=False)]
    lines = [subject, f"The mission says: {line}", f"Evidence: {evidence.strip()}", "Options:", *lettered]
    return "\n".join([*lines, f"Recommendation: {recommendation}"])
