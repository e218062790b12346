"""Finding jobs by id or group, and bringing what is shown of them up to date.

An agent finds only the jobs of its own project. Any other is treated as if it did not exist.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.errors import BadInput, BranchrunError

if TYPE_CHECKING:
    from dispatcher.reconcile.poll import Polled
    from runner.contract.record import Record


def names_of_project(service: Service) -> tuple[str, str]:
    """Return what this project's jobs record. Until it had a remote, that was its folder."""
    return service.project.name, str(service.project.top)


def _projects_in_sight(service: Service) -> tuple[str, ...]:
    """Return none for the user, who sees them all."""
    if not service.for_agent:
        return ()
    own = names_of_project(service)
    recorded = service.ledger.projects() if service.leave.repos else ()
    return (*own, *(project for project in recorded if service.leave.shows(project, own)))


def is_in_sight(service: Service, entry: Entry) -> bool:
    if not service.for_agent:
        return True
    own = names_of_project(service)
    return entry.project in own or service.leave.shows(entry.project, own)


def listed(
    service: Service,
    *,
    status: Sequence[str] = (),
    kind: str | None = None,
    group: str | None = None,
    limit: int | None = None,
) -> list[Entry]:
    """Return the jobs that match, oldest first, as the ledger last saw them."""
    projects = _projects_in_sight(service)
    return service.ledger.select(status=status, kind=kind, group=group, projects=projects, limit=limit)


def find(service: Service, prefix: str) -> Entry:
    """Return the job with this id, or the only one whose id starts like this, as the ledger last saw it."""
    prefix = prefix.strip().removeprefix("job/")
    if not (prefix and prefix.isprintable()):
        raise BadInput("That is no job id. `branchrun list` shows the ids.")

    def starting_with(start: str) -> list[Entry]:
        return service.ledger.starting_with(start, limit=6, projects=_projects_in_sight(service))

    matches = starting_with(prefix)
    if not matches:
        from dispatcher.reconcile.poll import poll

        polled = poll(service, search=True, history=False)
        if not (service.ledger.get(prefix) or polled.has_history):  # Older jobs may start like this too.
            polled = poll(service, search=True)
        matches = starting_with(prefix) or starting_with(prefix.lower())
        if not matches:
            unknown = BadInput(f"There is no readable job {prefix}. `branchrun list` shows the ids.")
            raise polled.stale[0] if polled.stale else unknown
    elif matches[0].id != prefix and learn_history(service, matches):  # An older job may have just this id.
        matches = starting_with(prefix)
    if len(matches) > 1 and matches[0].id != prefix:
        raise BadInput(f"Several ids start with {prefix}: {', '.join(entry.id for entry in matches)}. Give more of it.")
    return matches[0]


def learn_history(service: Service, entries: Sequence[Entry]) -> bool:
    """Read all of these jobs' state repos if this home never has, and return whether there was any."""
    if not (repos := {entry.state_repo for entry in entries if entry.state_repo}):
        return False
    from dispatcher.reconcile.poll import poll
    from dispatcher.reconcile.present import has_history

    if repos := {repo for repo in repos if not has_history(service.gha(repo))}:
        poll(service, remote=repos, local=False)
    return bool(repos)


def in_group(service: Service, group: str) -> list[Entry]:
    """Return the group's jobs, oldest first and up to date. One that was retried makes way for its retry."""
    from dispatcher.reconcile.poll import poll

    known = listed(service, group=group)
    polled = poll(service, remote=not known or any(entry.state_repo for entry in known), search=not known)
    entries = listed(service, group=group)
    if not entries:
        raise (
            polled.stale[0]
            if polled.stale
            else BadInput(f"There is no group {group}. `branchrun list` shows the groups.")
        )
    retried = {entry.retry_of for entry in entries}
    return [entry for entry in entries if entry.id not in retried]


def retries_in(service: Service, group: str | None) -> dict[str, str]:
    """Return the id of each retry in the group, by the id of the job that it repeats."""
    return _retries_among(service.ledger.select(group=group) if group else [])


def _retries_among(entries: Sequence[Entry]) -> dict[str, str]:
    return {entry.retry_of: entry.id for entry in entries if entry.retry_of}


def latest_try(job_id: str, retries: Mapping[str, str]) -> str:
    while job_id in retries:
        job_id = retries[job_id]
    return job_id


def tell_if_taken_over(service: Service, entry: Entry) -> None:
    """Name the job that has resumed this failed one, or has repeated it in its group."""
    if entry.status != "failed":
        return
    others = service.ledger.select(group=entry.group) if entry.group else []
    others = others or service.ledger.select(thread=entry.thread or entry.id)
    latest = latest_try(entry.id, _retries_among(others))
    if later := next((other for other in others if other.id == latest != entry.id), None):
        service.tell(f"Job {later.id} has taken over from job {entry.id}, and is {later.status}.")


def rounds_of(service: Service, thread: str) -> list[Entry]:
    """Return one job for each round, as the ledger last saw them. A retry stands for the job that it repeats."""
    entries = service.ledger.select(thread=thread)
    if (first := service.ledger.get(thread)) and not first.thread:  # A job that began as no thread gives it its id.
        entries.insert(0, first)
    latest = {entry.round: entry for entry in entries if not entry.dry_run}
    return [latest[number] for number in sorted(latest)]


def chosen(service: Service, ids: Sequence[str], group: str | None) -> list[Entry]:
    """Return the jobs that a command names by ids, by a group or both."""
    if not (ids or group):
        raise BadInput("Name a job by its id, or give --group. `branchrun list` shows both.")
    known = service.ledger.get_many(filter(str.isprintable, ids)) if len(ids) > 1 else {}
    whole_ids = {job_id: entry for job_id, entry in known.items() if is_in_sight(service, entry)}
    entries = [whole_ids.get(job_id) or find(service, job_id) for job_id in ids]
    if group:
        entries += in_group(service, group)
    return list({entry.id: entry for entry in entries}.values())


def look_again(service: Service, entries: Sequence[Entry], *, remote: bool = True) -> "Polled":
    """Reconcile the state repos that decide what becomes of these jobs."""
    from dispatcher.reconcile.poll import poll

    entries = [entry for entry in entries if not entry.is_settled]
    if any(entry.reason in ("dependency", "budget") for entry in entries):
        entries += service.ledger.open()
    earlier = service.ledger.get_many({job_id for e in entries if e.reason == "dependency" for job_id in e.after})
    repos = {entry.state_repo for entry in (*entries, *earlier.values()) if entry.state_repo and remote}
    return poll(service, remote=repos, local=any(not entry.state_repo for entry in entries), history=False)


def current(service: Service, prefix: str) -> Entry:
    """Return the job as it is now. A finished one costs a single look at the ledger."""
    entry = find(service, prefix)
    if entry.is_settled:
        return entry
    look_again(service, [entry])
    return service.ledger.get(entry.id) or entry


def current_alone(service: Service, prefix: str) -> Entry:
    """Do the same for a caller that needs no other job, which spares a new home the state repo's history."""
    if prefix.isprintable() and not service.ledger.starting_with(prefix, limit=1):
        from dispatcher.jobs.peek import peek

        if (entry := peek(service, prefix)) and is_in_sight(service, entry):
            return entry
    return current(service, prefix)


def records_of(service: Service, entries: Sequence[Entry]) -> "dict[str, Record]":
    """Return their records, from the branches or the archive. Jobs that have neither are left out."""
    from dispatcher.config.disk import locked

    records: dict[str, Record] = {}
    for state_repo in {entry.state_repo for entry in entries}:
        substrate = service.substrate(state_repo)
        ids = [entry.id for entry in entries if entry.state_repo == state_repo and not entry.is_foreign]
        records |= substrate.store.records(ids)
        if state_repo and (missing := [job_id for job_id in ids if job_id not in records]):
            with locked(substrate.lock):
                substrate.store.refresh(missing)
                substrate.store.fetch_archived(set(missing) - substrate.store.tips(missing).keys())
            records |= substrate.store.records(missing)
    return records


def record_of(service: Service, entry: Entry) -> "Record":
    if record := records_of(service, [entry]).get(entry.id):
        return record
    why = "another tool started it" if entry.is_foreign else "its branch was deleted"
    raise BranchrunError(f"Job {entry.id} has no record, because {why}. Any files of it are in {entry.workdir}.")
