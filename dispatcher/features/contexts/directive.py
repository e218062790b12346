"""Having a context file's latest directive carried out: by a job, or by an OpenClaw session."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dispatcher.config.kinds.routing import route
from dispatcher.config.userfiles import validate
from dispatcher.features.contexts.answers import caught_up, jobs_for, name_of, remember, thread_of
from dispatcher.jobs.follow import results_of
from dispatcher.spawn.request import Request, names_no_code
from dispatcher.spawn.resolve import digest
from dispatcher.state.service import Service
from runner.contract.files import ATTACHMENTS
from runner.errors import BadInput, StillPending

PREAMBLE = "The whole context of your work follows. Carry out its latest directive, that of round {number}.\n\n"
PAYLOAD_SECONDS = 300


def request_for(service: Service, path: Path, options: Mapping[str, Any]) -> Request:
    """Return the request for the latest directive. Again it is the same job, or after a failure a new try."""
    context = caught_up(service, service.folder / path)
    directive, thread, tries = context.directive_to_run(), thread_of(context), jobs_for(service, context)
    assert directive.round
    given = validate(Request, options, None)
    kind = service.kinds.get(given.kind or route(service.kinds, directive.text).kind)
    failures = sum(entry.status == "failed" for entry in tries)
    job_id = given.id
    if not (job_id or given.dry_run):
        job_id = digest(thread, name_of(directive), kind.kind, failures)[:12]
    if job_id and (busy := [e for e in tries if not e.is_final]) and job_id not in [entry.id for entry in busy]:
        raise StillPending(
            f"Job {busy[0].id} is already at this directive. `branchrun wait {busy[0].id}` waits for it."
        )
    fields: dict[str, Any] = {
        "id": job_id,
        "only_missing": given.only_missing or not given.id,  # A directive has one job at a time.
        "kind": kind,
        "name": given.name or f"directive-{directive.round}",
        "directive": name_of(directive),
        "thread": thread,
        "thread_type": "context",
        "round": directive.round,
        "excerpt": directive.text,
        "input_at": (),
        "continues": None if names_no_code(given) else _round_with_changes(service, thread, directive.round - 1),
    }
    if kind.is_script:  # Text in front of a script would be run.
        fields |= {"task": directive.text, "files": {f"{ATTACHMENTS}context.md": context.text.encode()}}
    else:
        fields |= {"task": PREAMBLE.format(number=directive.round) + context.text}
    if not given.dry_run:
        remember(service, context)
    return validate(Request, {**options, **fields}, None)


def _round_with_changes(service: Service, thread: str, number: int) -> str | None:
    """Return the job of that round, if there is code to take over from it."""
    done = [e for e in service.ledger.select(thread=thread, status=("done",)) if e.round == number and not e.dry_run]
    if not (done and results_of(service, done[:1])[0].files_changed):
        return None
    if not done[0].commit:
        service.tell(f"Job {done[0].id} has been removed, so this round starts without its changes.")
        return None
    return done[0].id


def payload_for(service: Service, path: Path, agent_id: str | None, model: str | None, timeout: int) -> dict[str, Any]:
    """Return the arguments of OpenClaw's `sessions_spawn` tool."""
    if agent_id is not None and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", agent_id):
        advice = "A model goes in --model" if "/" in agent_id else "Use letters, digits, `_` and `-`"
        raise BadInput(f"--agent-id {agent_id!r} is not the id of an agent. {advice}.")
    if model is not None and not re.fullmatch(r"[^\s/]+/\S+", model):
        raise BadInput(f"--model {model!r} is not of the form VENDOR/MODEL. An agent's id goes in --agent-id.")
    context = caught_up(service, service.folder / path)
    task = (
        f"Read the whole of {context.path}, and follow its standing instructions. "
        f"Carry out its latest directive, that of round {context.directive_to_run().round}, and reply with the result."
    )
    payload = {"task": task, "runtime": "subagent", "mode": "run", "thread": False, "cleanup": "keep"}
    chosen = {"runTimeoutSeconds": timeout, "agentId": agent_id, "model": model}
    return payload | {name: value for name, value in chosen.items() if value is not None}
