"""Keeping what an agent starts and hears within its leave. `jobs/find.py` does that for what it names."""

import os
import re
from collections.abc import Sequence
from typing import Any

from dispatcher.api.agent_groups import require_open_group, sealed
from dispatcher.config.addresses import parse_address
from dispatcher.config.leave import ask_for, errand_project
from dispatcher.config.project import name_at
from dispatcher.jobs.find import find, is_in_sight, listed, names_of_project, record_of, records_of
from dispatcher.jobs.pulls.thread import entries_around
from dispatcher.spawn.request import Request, names_no_code
from dispatcher.spawn.resolve import digest
from dispatcher.spawn.rounds import look_at
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.box.availability import sandbox_problem
from runner.contract.record import Record
from runner.errors import BadInput

_PLAIN = re.compile(r"[\w.+/@:%?#=&~-]+", re.ASCII)


def in_own_project(service: Service, requests: Sequence[Request]) -> list[Request]:
    """Return the requests as jobs that this project's agent can follow, or refuse what it has no leave for."""
    ours, labels = [], {label for request in requests for label in (request.id, request.name)}
    places = [_place(service, request, labels) for request in requests]
    asked = {(r.group, r.group_budget_tokens, r.group_budget_usd) for r in requests if r.group}
    own_groups = {group for group, tokens, usd in asked if require_open_group(service, group, tokens, usd)}
    for position, (request, fields) in enumerate(zip(requests, places, strict=True)):
        request = request.model_copy(update=fields)
        if request.group and not request.id:
            after = [name if name in labels else find(service, name).id for name in request.after]
            job_id = _item_id(service, request, position, after)
            if request.group in own_groups:
                job_id = sealed(service, request.group, job_id)
            request = request.model_copy(update={"id": job_id})
        ours.append(request)
    return ours


def _place(service: Service, request: Request, labels: set[str | None]) -> dict[str, Any]:
    """Return the request's project, and its repo in a form that cannot be read as anything else."""
    own = service.project.name
    if request.repo and not names_no_code(request):
        name, address = _allowed_repo(service, request.repo.strip())
        return {"repo": address, "project": errand_project(str(name_at(f"{service.access.server_url}/{name}")), own)}
    earlier = [find(service, name) for name in request.after if name not in labels]
    if request.repo or all(entry.project in names_of_project(service) for entry in earlier):
        return {"project": own}
    # It gets the code of the first of them that has any.
    with_code = (entry for entry in earlier if entry.commit and record_of(service, entry).job.repo)
    return {"project": next((entry.project for entry in with_code), own)}


def _allowed_repo(service: Service, given: str) -> tuple[str, str]:
    """Return OWNER/NAME, and the repo's address with the ref. A folder of that name must not stand in for it."""
    server = service.access.server_url
    place = parse_address(given, server) if _PLAIN.fullmatch(given) else None
    if not place:
        raise BadInput("`repo` takes OWNER/NAME, with @REF or #N if need be, or its address. It takes no folder.")
    name, address = place.name, place.url(server)
    if not service.leave.covers(name):
        raise BadInput(f"This server may not work on {name}, so nothing was started. {ask_for(f'--allow-repo {name}')}")
    if name.lower() == (service.settings.state_repo or "").lower() or name.lower().endswith("/branchrun-state"):
        raise BadInput(f"{name} is a state repo, which holds every project's jobs. No option allows it. Leave it out.")
    return name, address


def _item_id(service: Service, request: Request, position: int, after: Sequence[str]) -> str:
    """Return the id of a group's item. It differs between projects, so a repeat finds no job of another."""
    item = request.model_dump(include={"task", "task_file", "kind", "name", "model", "dry_run"})
    which: list[object] = [] if request.one_of_repos else [position]  # A list of repos may grow, or change its order.
    which += [request.repo.lower()] if request.repo else []
    return digest(service.project.name, request.group, *which, item, after)[:12]


def require_own_thread(service: Service, entry: Entry) -> None:
    """Refuse a thread whose next round would get another project's answer and code, or do what has no leave."""
    rounds = look_at(service, entry.thread or entry.id) or [entry]
    if not all(is_in_sight(service, other) for other in rounds):
        raise BadInput(f"The thread of job {entry.id} has a round in another project. Start a new job.")
    for record in records_of(service, entries_around(service, rounds[-1])).values():
        _require_leave_to_write(service, record, with_comment=False)
    if group := rounds[-1].group:
        require_open_group(service, group)


def require_resumable(service: Service, entry: Entry) -> None:
    """Refuse a resume if any job that it may start again is not the agent's to start. Each keeps its options."""
    require_own_thread(service, entry)
    again = _tied_to(entry, listed(service, status=("failed",)))
    for record in records_of(service, again).values():
        _require_leave_to_write(service, record, with_comment=True)
        if record.job.unconfined and not service.settings.unconfined and sandbox_problem(os.environ):
            raise BadInput(f"Job {record.id} would run without a sandbox, so only your owner can resume it. Tell them.")
    for group in {other.group for other in again if other.group} - {entry.group}:
        require_open_group(service, group)


def _tied_to(entry: Entry, failed: Sequence[Entry]) -> list[Entry]:
    """Return the job with its later tries, the failed jobs before those, and all that failed for want of any."""
    tied = {entry.id: entry}
    for other in failed:
        if other.retry_of in tied:
            tied[other.id] = other
    before = {job_id for other in tied.values() for job_id in other.after}
    for other in reversed(failed):
        if other.id in before:
            tied[other.id] = other
            before.update(other.after)
    for other in failed:
        if other.reason == "dependency" and tied.keys() & set(other.after):
            tied[other.id] = other
    return list(tied.values())


def _require_leave_to_write(service: Service, record: Record, *, with_comment: bool) -> None:
    """Refuse to go on from a job whose plan for GitHub the new one would inherit. Only a copy inherits a comment."""
    plan = record.pull
    if plan and plan.allow_workflows:
        raise BadInput(f"Job {record.id} may push workflows, so only your owner can go on from it. Start a new job.")
    if (plan or (with_comment and record.job.post)) and not service.leave.pr:
        what = "a pull request" if plan else "a comment"
        raise BadInput(f"Going on from job {record.id} would write to GitHub: {what}. {ask_for('--allow-pr')}")


def is_about_other_projects(service: Service, notice: str) -> bool:
    """Return whether it names a job of theirs. A poll moves every job along, and may have news of any."""
    named = service.ledger.get_many(re.findall(r"\w(?:[\w.-]*\w)?", notice, re.ASCII))
    return not all(is_in_sight(service, entry) for entry in named.values())
