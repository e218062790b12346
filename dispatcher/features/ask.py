"""Putting a question to a kind, or to a thread that has a name and remembers."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from dispatcher.config.userfiles import suggestion, validate
from dispatcher.jobs.find import record_of, rounds_of
from dispatcher.jobs.follow import results_of, wait
from dispatcher.spawn.inputs import read_task
from dispatcher.spawn.request import Request
from dispatcher.spawn.rounds import RoundTaken, look_at, next_round, round_id, start_round
from dispatcher.spawn.submit import spawn
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.contract.kind import Kind
from runner.errors import BadInput, BranchrunError

# Keeps the names of lasting threads apart from job ids and heartbeats.
NAMED = "ask:"


def put_question(
    service: Service,
    name: str,
    question: str | None,
    caller: str | None,
    options: Mapping[str, Any],
    wait_for: Callable[[Sequence[Entry]], object] | None = None,
) -> Entry:
    """Start the job that answers. A thread takes one question at a time, so this may first wait for its turn."""
    service.refuse_inside_job()
    options = dict(options)
    given = validate(Request, {**options, "task": question}, None)
    options.pop("task_file", None)
    question = read_task(given, service.folder)[0]
    is_kind = service.kinds.look_up(name) is not None
    if is_kind and not given.kind:
        kind = service.kinds.get(name)
        fields = {"task": _from(caller, question, kind), "excerpt": question, "kind": kind}
        return spawn(service, [validate(Request, options | fields, None)])[0]
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise BadInput(
            f"{name!r} is no kind, and cannot name a thread. Use up to 64 letters, digits, `.`, `_` and `-`."
        )

    thread = NAMED + name.casefold()

    def make() -> Request:
        rounds = rounds_of(service, thread)
        kind = None if given.kind is None else service.kinds.get(given.kind)
        if rounds:
            task = _from(caller, question, kind or record_of(service, rounds[-1]).job.kind)
            return next_round(service, rounds[-1], task, **options)
        if is_kind or not kind:
            raise _no_thread(service, name, is_kind)
        fields = {"task": _from(caller, question, kind), "kind": kind, "thread": thread, "thread_type": "ask"}
        return validate(Request, options | fields | {"id": None if given.dry_run else round_id(thread, 1)}, None)

    while True:
        if (rounds := look_at(service, thread)) and not rounds[-1].is_final:
            service.tell(f"{name} is busy with job {rounds[-1].id}. Your question comes next.")
            (wait_for or partial(wait, service))(rounds[-1:])
        try:
            return start_round(service, thread, make, None)
        except RoundTaken:
            continue


def _from(caller: str | None, question: str, kind: Kind) -> str:
    return f"{' '.join(caller.split())} asks:\n{question}" if caller and not kind.is_script else question


def _no_thread(service: Service, name: str, is_kind: bool) -> BadInput:
    if is_kind:
        return BadInput(f"{name} is a kind, so it cannot name a thread. Leave out --kind, or choose another name.")
    return BadInput(
        f"There is no kind or thread `{name}`{suggestion(name, [file.name for file in service.kinds.visible()])}. "
        "To open a thread of that name, add --kind to its first question."
    )


def answer_of(service: Service, entry: Entry) -> str:
    [result] = results_of(service, wait(service, [entry]))
    if result.reason:
        raise BranchrunError(f"Job {entry.id} gave no answer ({result.reason}). {result.summary}")
    return result.output
