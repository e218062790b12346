"""Keeping what an agent starts and hears within its project. `jobs/find.py` does that for what it names."""

import re
from collections.abc import Sequence

from dispatcher.jobs.find import find, is_in_sight, listed
from dispatcher.reconcile.poll import poll
from dispatcher.spawn.request import Request
from dispatcher.spawn.resolve import digest
from dispatcher.spawn.rounds import look_at
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.contract.mission import may_be_run_id
from runner.errors import BadInput


def in_own_project(service: Service, requests: Sequence[Request]) -> list[Request]:
    """Return the requests as jobs of this project, whichever repo they work on."""
    for group in {request.group for request in requests if request.group}:
        _require_own_mission(service, group)
    ours, labels = [], {label for request in requests for label in (request.id, request.name)}
    for position, request in enumerate(requests):
        fields = {"project": service.project.name}
        if request.group and not request.id:
            after = [name if name in labels else find(service, name).id for name in request.after]
            fields["id"] = _item_id(service, request, position, after)
        ours.append(request.model_copy(update=fields))
    return ours


def _item_id(service: Service, request: Request, position: int, after: Sequence[str]) -> str:
    """Return the id of a group's item. It differs between projects, so a repeat finds no job of another."""
    item = request.model_dump(include={"task", "task_file", "kind", "name", "model", "dry_run"})
    return digest(service.project.name, request.group, position, item, after)[:12]


def require_own_thread(service: Service, entry: Entry) -> None:
    """Refuse a thread with a round in another project, whose answer and code the next round would get."""
    if not all(is_in_sight(service, other) for other in look_at(service, entry.thread or entry.id)):
        raise BadInput(f"The thread of job {entry.id} has a round in another project. Start a new job.")


def is_about_other_projects(service: Service, notice: str) -> bool:
    """Return whether it names a job of theirs. A poll moves every job along, and may have news of any."""
    named = service.ledger.get_many(re.findall(r"\w(?:[\w.-]*\w)?", notice, re.ASCII))
    return not all(is_in_sight(service, entry) for entry in named.values())


def _require_own_mission(service: Service, group: str) -> None:
    """Refuse to join another project's run, whose budget and terms the job would get."""
    if not may_be_run_id(group):
        return
    poll(service, search=True)
    is_run = any(entry.mission for entry in service.ledger.select(group=group))
    if is_run and not listed(service, group=group):
        raise BadInput(f"The group {group} is taken by another project. Choose another name.")
