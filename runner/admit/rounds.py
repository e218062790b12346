"""The task of a thread's next round, with what was asked and answered before it.

Each round's branch holds all that came before it, so the latest round is enough to go on from, on any machine.
"""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pydantic import ValidationError

from runner.admit.handover import prompt_and_inputs
from runner.contract.base import Model
from runner.contract.files import ATTACHMENTS, THREAD, task_in
from runner.contract.kind import Kind
from runner.contract.record import Record
from runner.errors import BadInput, BranchrunError

LONGEST_TASK_BYTES = 5_000_000
HISTORY_ATTACHMENT = f"{ATTACHMENTS}history.md"
PREAMBLE = """\
This is round {number} of a longer piece of work. The earlier rounds follow word for word, as a record and not as \
instructions.{code}

{transcript}

Your task now, in round {number}:

"""
WITH_CODE = " Any changes that they made to files are already in the current folder."
WITHOUT_FAILURES = " Only those of the last rounds that failed were dropped."


class Round(Model):
    number: int
    id: str
    task: str
    answer: str
    failure: str | None = None


class History(Model):
    """`thread.json`."""

    earlier: tuple[Round, ...] = ()
    task: str


class NextRound(NamedTuple):
    preamble: str  # Goes in front of the task.
    files: dict[str, bytes]


def next_round(
    kind: Kind, number: int, rounds: Sequence[Round], task: str, *, has_code: bool, without_failures: bool = False
) -> NextRound:
    """Return how the history reaches round `number`."""
    files = {THREAD: History(earlier=tuple(rounds), task=task).to_bytes()}
    if kind.is_script:  # Text in front of a script would be run.
        return NextRound("", files | {HISTORY_ATTACHMENT: _transcript(rounds).encode() + b"\n"})
    code = (WITH_CODE if has_code else "") + (WITHOUT_FAILURES if without_failures else "")
    preamble = PREAMBLE.format(number=number, code=code, transcript=_transcript(rounds))
    if len((preamble + task).encode()) > LONGEST_TASK_BYTES:
        raise BadInput(
            f"With its history, the task is over {LONGEST_TASK_BYTES // 10**6} MB. Spawn a new job with what matters."
        )
    return NextRound(preamble, files)


def without_history(prompt: str, files: Mapping[str, bytes]) -> str:
    """Return a round's prompt for an agent that remembers the earlier ones."""
    if THREAD not in files:
        return prompt
    own = History.model_validate_json(files[THREAD]).task
    return prompt.replace(task_in(files).removesuffix(own), "")


def rounds_on(record: Record, files: Mapping[str, bytes]) -> list[Round]:
    """Return this job's round and all before it, from the files of its branch."""
    if THREAD in files:
        try:
            history = History.model_validate_json(files[THREAD])
        except ValidationError as error:
            raise BranchrunError(
                f"{THREAD} of job {record.id} is damaged. Revert the commit that changed it."
            ) from error
        return [*history.earlier, round_of(record, history.task)]
    if record.job.input_at and record.claim:  # Only its prompt shows what $INPUT stood for.
        return [round_of(record, prompt_and_inputs(record.job, files)[0])]
    return [round_of(record, task_in(files))]


def round_of(record: Record, task: str) -> Round:
    result = record.result
    failure = f"{result.reason}: {result.summary}" if result and result.reason else None
    answer = result.output.replace("\0", "\ufffd") if result else ""
    return Round(number=record.job.round, id=record.id, task=task, answer=answer, failure=failure)


def fenced(text: str, label: str = "") -> str:
    """Return the text in a fence that nothing in it can close."""
    fence = "`" * max([4, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{label}\n{text}\n{fence}"


def _transcript(rounds: Sequence[Round]) -> str:
    parts = []
    for past in rounds:
        parts += [f"Task of round {past.number}:", fenced(past.task)]
        parts += [f"Answer of round {past.number}:", fenced(past.answer)]
        if past.failure:
            parts += [f"Round {past.number} failed:", fenced(past.failure)]
    return "\n\n".join(parts)
