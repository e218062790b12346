"""What was asked and answered in a thread.

Each round's branch holds all that came before it, so the latest round is enough to go on from, on any machine.
"""

import re
from collections.abc import Mapping, Sequence

from pydantic import ValidationError

from dispatcher.jobs.find import records_of
from dispatcher.spawn.resolve import EXCERPT_LENGTH
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.admit.handover import prompt_and_inputs
from runner.contract.base import Model
from runner.contract.record import Record
from runner.errors import BranchrunError

FILE = "thread.json"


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


def rounds_until(service: Service, entries: Sequence[Entry]) -> list[Round]:
    """Those of these jobs, oldest first, which are one for each round of a thread."""
    rounds: list[Round] = []
    for entry in reversed(entries):
        record = records_of(service, [entry]).get(entry.id)
        if not record:
            service.tell(f"Round {entry.round} is missing from the history: the branch of job {entry.id} was deleted.")
        elif record.commit:
            history = _history(record, service.substrate(entry.state_repo).store.files(record))
            return [*history.earlier, _round(record, history.task), *rounds]
        else:
            if len(record.job.excerpt) >= EXCERPT_LENGTH:
                service.tell(f"Job {entry.id} has been removed, so the history has only the start of its task.")
            rounds.insert(0, _round(record, record.job.excerpt))
    return rounds


def _history(record: Record, files: Mapping[str, bytes]) -> History:
    if FILE in files:
        try:
            return History.model_validate_json(files[FILE])
        except ValidationError as error:
            raise BranchrunError(f"{FILE} of job {record.id} is damaged. Revert the commit that changed it.") from error
    if record.job.input_at and record.claim:  # Only its prompt shows what $INPUT stood for.
        return History(task=prompt_and_inputs(record.job, files)[0])
    return History(task=(files.get("task.txt") or files["task.json"]).decode())


def _round(record: Record, task: str) -> Round:
    result = record.result
    failure = f"{result.reason}: {result.summary}" if result and result.reason else None
    answer = result.output.replace("\0", "\ufffd") if result else ""
    return Round(number=record.job.round, id=record.id, task=task, answer=answer, failure=failure)


def fenced(text: str, label: str = "") -> str:
    """In a fence that nothing in the text can close."""
    fence = "`" * max([4, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{label}\n{text}\n{fence}"


def transcript(rounds: Sequence[Round]) -> str:
    parts = []
    for past in rounds:
        parts += [f"Task of round {past.number}:", fenced(past.task)]
        parts += [f"Answer of round {past.number}:", fenced(past.answer)]
        parts += [f"Round {past.number} failed:", fenced(past.failure)] if past.failure else []
    return "\n\n".join(parts)
