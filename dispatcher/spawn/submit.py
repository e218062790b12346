"""Making jobs durable and starting them."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from graphlib import CycleError, TopologicalSorter

from dispatcher.config import trust
from dispatcher.config.disk import locked
from dispatcher.config.settings import risky_settings
from dispatcher.config.userfiles import suggestion
from dispatcher.jobs.find import find, latest_try, record_of, retries_in
from dispatcher.reconcile.plan import Plan
from dispatcher.reconcile.poll import fail_unsent, launch, poll, reconcile
from dispatcher.reconcile.react import react
from dispatcher.spawn.admission import Admission, Draft
from dispatcher.spawn.recording import Part, record_part
from dispatcher.spawn.request import Request
from dispatcher.spawn.resolve import Resolver
from dispatcher.state.editing import until_no_conflict
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.ledger.projection import entry_of
from dispatcher.state.missions import MissionMoved
from dispatcher.state.service import Service
from runner.contract.files import ATTACHMENTS, MEMBERS, SKILLS, is_code
from runner.contract.job import Job, new_id
from runner.errors import BadInput, CredentialsError, PushInDoubt, Unconfirmed
from runner.pages.words import some

MAX_JOBS = 2000
OnDurable = Callable[[list[Entry]], None]


def require_trusted_project(service: Service) -> None:
    """Refuse a command that starts jobs from inside a job, or where the project's hold settings would be left out."""
    service.refuse_inside_job()
    for path, risky in risky_settings(service.project).items():
        trust.require_trust(path, risky)


def spawn(
    service: Service, requests: Sequence[Request], on_durable: OnDurable | None = None, *, batch: bool = False
) -> list[Entry]:
    """Check all of the requests, then start them. The entries are in the order of the requests.

    A batch's jobs wait for budget, and so do queued ones. Any other job that does not fit today is refused.
    """
    require_trusted_project(service)
    batch = batch or len(requests) > 1
    if len(requests) > MAX_JOBS:
        raise BadInput(f"One spawn takes at most {MAX_JOBS:,} jobs, and this has {len(requests):,}. Split it.")
    if any(request.only_missing and request.after for request in requests):
        poll(service, search=True)  # A new step must get the code of the steps that exist, wherever they were spawned.
    wait_for_budget = batch or any(request.queued or request.kit for request in requests)
    return submit(
        service, partial(_drafts, requests=requests, batch=batch), on_durable, wait_for_budget=wait_for_budget
    )


def try_out(service: Service, request: Request) -> Draft:
    """Check a request as a spawn would, and start nothing."""
    require_trusted_project(service)
    with ExitStack() as locks:
        drafts = _drafts(Admission(service, locks), [request], batch=False)
        _parts(service, drafts, wait_for_budget=True)
    return drafts[0]


def _drafts(admission: Admission, requests: Sequence[Request], batch: bool) -> list[Draft]:
    service, resolver, drafts = admission.service, Resolver(admission, requests), dict[int, Draft]()
    group, slots = (f"batch-{new_id()[:8]}", service.settings.max_parallel) if batch else (None, None)
    after = _dependencies(requests)
    for index in _earliest_first(requests, after):
        request = requests[index]
        try:
            earlier = [
                drafts[ref].job.id if isinstance(ref, int) else _existing(service, ref, requests)
                for ref in after[index]
            ]
            if not request.dry_run and any(isinstance(ref, int) and drafts[ref].job.dry_run for ref in after[index]):
                raise BadInput("A job cannot come after a dry run. Make both dry, or neither.")
            drafts[index] = resolver.draft(request, tuple(dict.fromkeys(earlier)), request.group or group, slots)
        except BadInput as error:
            raise BadInput(f"{request.source}: {error}" if request.source else str(error)) from error
    resolver.finish()
    return [drafts[index] for index in range(len(requests))]


def _dependencies(requests: Sequence[Request]) -> list[list[int | str]]:
    """Return for each request the positions of others in this call, and the ids of jobs that exist already."""
    positions: dict[str, list[int]] = {}
    for index, request in enumerate(requests):
        for label in {request.id, request.name} - {None}:
            positions.setdefault(str(label), []).append(index)
    for request in requests:
        for label in filter(None, (request.id, *request.after)):
            if len(positions.get(label, ())) > 1:
                raise BadInput(
                    f"{requests[positions[label][1]].source or 'A request'}: two jobs are called {label}. Rename one."
                )
    return [[positions[ref][0] if ref in positions else ref for ref in request.after] for request in requests]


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


def submit(
    service: Service, make: Callable[[Admission], list[Draft]], on_durable: OnDurable | None, *, wait_for_budget: bool
) -> list[Entry]:
    """Commit and start the jobs that `make` takes through the door. It is called again if their mission moves on."""
    with ExitStack() as tickets:
        for attempt in until_no_conflict(MissionMoved):
            with attempt, ExitStack() as locks:
                drafts = make(Admission(service, locks))
                parts = _parts(service, drafts, wait_for_budget)
                plans = [
                    record_part(service, part, tickets.enter_context(ExitStack()), wait_for_budget) for part in parts
                ]
        ids = _ids_of(service, drafts, plans)
        entries = _entries(service, ids, parts, plans)
        if on_durable:
            on_durable([entries[job_id] for job_id in ids])
        sound = [plan for plan, part in zip(plans, parts, strict=True) if not part.trouble]
        refusals = [(plan.substrate, *launch(service, plan.substrate, plan.launches)) for plan in sound]
    if trouble := next(filter(None, (part.trouble for part in parts)), None):
        raise _unconfirmed(trouble, [entries[job_id] for job_id in ids]) from trouble
    for substrate, refusal, unsent in refusals:
        if refusal:
            fail_unsent(service, substrate, unsent, refusal)
            raise refusal
    for plan, part, (_, _, unsent) in zip(plans, parts, refusals, strict=True):
        if repeated := len(part.drafts) - len(plan.changes):
            service.tell(f"{repeated} of {len(drafts)} jobs exist already, and are not started again.")
        if repeated or (plan.has_more and not unsent):  # The earlier spawn may have died half way.
            reconcile(service, plan.substrate, observe=bool(repeated))
            entries = service.ledger.get_many(ids)
    react(service)
    if waiting := sum(entry.reason == "budget" and not entry.is_final for entry in entries.values()):
        service.tell(
            f"Today's budget cannot cover {waiting} of the jobs yet. They start as others settle, or tomorrow."
        )
    return [entries[job_id] for job_id in ids]


def _parts(service: Service, drafts: Sequence[Draft], wait_for_budget: bool) -> list[Part]:
    """Sort the drafts by state repo, and check what could refuse any of them."""
    remote = [draft for draft in drafts if draft.job.substrate == "gha" and not draft.job.dry_run]
    local = [draft for draft in drafts if draft.job.substrate == "local" or draft.job.dry_run]
    places = [path for draft in drafts for path in (draft.placement.workdir, draft.placement.result_file) if path]
    if len(set(places)) < len(places):
        raise BadInput("Several jobs would share one --workdir or --result-file. Give each its own.")
    new = [draft.job for draft in drafts if _is_to_write(draft.job) and not service.ledger.get(draft.job.id)]
    if new:
        from dispatcher.spawn.pull_options import require_deliverable

        require_deliverable(service, new)
    parts = []
    if remote:  # GitHub comes first, because it is the one that may refuse.
        _before_pushing(service, remote)
        parts.append(Part(service.gha(), remote))
    if local:
        parts.append(Part(service.local, local))
    for part in parts[1:]:  # Once the first is committed, a refusal could no longer keep its jobs from starting.
        with ExitStack() as unused:
            record_part(service, part, unused, wait_for_budget, check_only=True)
    return parts


def _is_to_write(job: Job) -> bool:
    """Return whether a user's job will write to its repo. A poll's own round has been checked with its thread."""
    return bool(job.post or (job.pull and not job.pull.automatic)) and not job.dry_run


def _before_pushing(service: Service, drafts: Sequence[Draft]) -> None:
    from dispatcher.state.exposure import exposure
    from dispatcher.state.installation import require_installed

    if not service.access.is_available:
        raise CredentialsError(
            f"Kind {drafts[0].job.kind.kind} would run on gha, which needs a GitHub token. "
            "Set GH_TOKEN, run `gh auth login`, or add --substrate local."
        )
    require_installed(service.gha())
    jobs = [draft.job for draft in drafts if not draft.change.record.cancel]
    if any(map(_brings_code, drafts)):
        with locked(service.gha().lock):
            if problem := exposure(service, service.gha().repo):
                raise BadInput(problem)
    wanted = ((*job.kind.secrets, job.repo and job.repo.secret, job.write_secret) for job in jobs)
    if names := {name for secrets in wanted for name in secrets if name}:
        from dispatcher.state.secrets import require_secrets

        require_secrets(service, names)


def _brings_code(draft: Draft) -> bool:
    """Return whether a job brings any of the user's files, or will push changes to their repo."""
    has_files = any(is_code(name) or name.startswith((ATTACHMENTS, SKILLS, MEMBERS)) for name in draft.change.files)
    return bool(draft.job.repo or has_files) and not draft.change.record.cancel


def _entries(service: Service, ids: Sequence[str], parts: Sequence[Part], plans: Sequence[Plan]) -> dict[str, Entry]:
    """Return the jobs' lines. After trouble, the ledger may lack them."""
    entries = {
        change.record.id: entry_of(change.record, plan.substrate.state_repo, None)
        for plan, part in zip(plans, parts, strict=True)
        for change in plan.changes
        if part.trouble
    }
    return entries | service.ledger.get_many(job_id for job_id in ids if job_id not in entries)


def _unconfirmed(trouble: Exception, entries: list[Entry]) -> Unconfirmed:
    state = "The push may have arrived. The next poll here finds that out, and sees the job through."
    if not isinstance(trouble, PushInDoubt):
        state = "The record was written first, and the next poll starts it."
    advice = f"Do not spawn it again: `branchrun wait` follows {some([entry.id for entry in entries])}."
    return Unconfirmed(f"{str(trouble).rstrip('.')}. {state} {advice}", entries)


def _ids_of(service: Service, drafts: Sequence[Draft], plans: Sequence[Plan]) -> list[str]:
    """Return each draft's job. For an item of a group that existed already, that is its latest retry."""
    new = {change.record.id for plan in plans for change in plan.changes}
    retries: dict[str, str] = {}
    for group in {draft.job.group for draft in drafts if draft.job.id not in new}:
        retries |= retries_in(service, group)
    return [latest_try(draft.job.id, retries) for draft in drafts]
