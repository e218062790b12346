"""Taking the requests of one spawn through the door, each after those that it depends on."""

from collections.abc import Collection, Sequence
from graphlib import CycleError, TopologicalSorter

from dispatcher.config.userfiles import suggestion
from dispatcher.jobs.find import find, record_of
from dispatcher.spawn.admission import Admission, Draft
from dispatcher.spawn.obstacles import Obstacles
from dispatcher.spawn.readiness import require_ready
from dispatcher.spawn.request import Request, names_code, shown
from dispatcher.spawn.resolve import Resolver
from dispatcher.state.service import Service
from runner.contract.job import new_id
from runner.errors import BadInput


def drafts_of(admission: Admission, requests: Sequence[Request], batch: bool) -> list[Draft]:
    """Return a draft for each request, but for a repo that a list names twice. Name all repos that cannot be used."""
    service, resolver, drafts = admission.service, Resolver(admission, requests), dict[int, Draft]()
    group, slots = (f"batch-{new_id()[:8]}", service.settings.max_parallel) if batch else (None, None)
    after = _dependencies(requests)
    order = _earliest_first(requests, after)
    repos = {request.repo for request in requests if names_code(request)}
    obstacles = Obstacles("repo", len(repos))
    usable: Collection[int] = range(len(requests))
    if len(repos) > 1 or any(request.one_of_repos for request in requests):
        from dispatcher.spawn.campaign import reachable

        usable = reachable(service, requests, resolver.finder, obstacles)
    for index in order:
        request = requests[index]
        if index not in usable or any(isinstance(ref, int) and ref not in drafts for ref in after[index]):
            continue
        try:
            earlier = [
                drafts[ref].job.id if isinstance(ref, int) else _existing(service, ref, requests)
                for ref in after[index]
            ]
            if not request.dry_run and any(isinstance(ref, int) and drafts[ref].job.dry_run for ref in after[index]):
                raise BadInput("A job cannot come after a dry run. Make both dry, or neither.")
            drafts[index] = resolver.draft(request, tuple(dict.fromkeys(earlier)), request.group or group, slots)
        except BadInput as error:
            if not request.one_of_repos:
                raise request.located(error) from error
            obstacles.add(shown(str(request.repo)), request.located(error))
    if obstacles:
        require_ready(service, list(drafts.values()), obstacles)
    resolver.finish()
    return [drafts[index] for index in sorted(drafts)]


def _dependencies(requests: Sequence[Request]) -> list[list[int | str]]:
    """Return for each request the positions of others in this call, and the ids of jobs that exist already."""
    positions: dict[str, list[int]] = {}
    for index, request in enumerate(requests):
        for label in {request.id, request.name} - {None}:
            positions.setdefault(str(label), []).append(index)

    def meant(request: Request, label: str) -> int | str:
        found = positions.get(label, [])
        if request.one_of_repos:  # Each repo of a list has its own copy of the items.
            found = [i for i in found if not requests[i].one_of_repos or requests[i].repo == request.repo]
        elif len(found) > 1 and requests[found[0]].one_of_repos:
            raise request.located(BadInput(f"Each repo of the list has a job {label}. Leave out this item's `repo`."))
        if len(found) > 1:
            raise BadInput(f"{requests[found[1]].source or 'A request'}: two jobs are called {label}. Rename one.")
        return found[0] if found else label

    for request in requests:
        if request.id:
            meant(request, request.id)
    return [[meant(request, label) for label in request.after] for request in requests]


def _earliest_first(requests: Sequence[Request], after: list[list[int | str]]) -> list[int]:
    graph = {index: [ref for ref in refs if isinstance(ref, int)] for index, refs in enumerate(after)}
    if all(ref < index for index, refs in graph.items() for ref in refs):
        return list(graph)
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        cycle = [requests[index] for index in error.args[1]]
        path = " -> ".join(str(request.id or request.name) for request in cycle)
        raise BadInput(
            f"{cycle[0].source or 'The jobs'}: `after` goes round in a cycle: {path}. Remove one link."
        ) from error


def _existing(service: Service, job_id: str, requests: Sequence[Request]) -> str:
    try:
        entry = find(service, job_id)
    except BadInput as error:
        if near := suggestion(job_id, filter(None, (label for other in requests for label in (other.id, other.name)))):
            raise BadInput(f"There is no item or job `{job_id}`{near}.") from error
        raise
    if entry.is_foreign or entry.dry_run:
        raise BadInput(f"Nothing can come after {entry.id}: it is a dry run, or another tool's job.")
    if entry.status == "done":
        record_of(service, entry)  # Fetches it if need be, since its answer is about to be handed on.
    return entry.id
