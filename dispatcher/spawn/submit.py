"""Making jobs durable and starting them."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from threading import Thread

from dispatcher.config import trust
from dispatcher.config.disk import locked
from dispatcher.config.settings import project_file, risky_settings
from dispatcher.config.userfiles import suggestion
from dispatcher.jobs.find import find, record_of
from dispatcher.reconcile import workdir
from dispatcher.reconcile.budget.shared import BRANCH as BUDGET_BRANCH
from dispatcher.reconcile.plan import Plan
from dispatcher.reconcile.poll import catch_up, commit, fail_unsent, launch, open_records, reconcile
from dispatcher.reconcile.react import react
from dispatcher.spawn.request import Request
from dispatcher.spawn.resolve import Draft, Drafter
from dispatcher.state.editing import until_no_conflict
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from dispatcher.state.substrates.base import Substrate
from runner.contract.job import new_id
from runner.errors import BadInput, BranchrunError, CredentialsError, OverBudget, Unreachable
from runner.store.branches import Conflict

MAX_JOBS = 2000
OnDurable = Callable[[list[Entry]], None]


def spawn(
    service: Service, requests: Sequence[Request], on_durable: OnDurable | None = None, *, batch: bool = False
) -> list[Entry]:
    """Check all of the requests, then start them. The entries are in the order of the requests.

    A batch's jobs wait for budget. A single job that does not fit today is refused.
    """
    service.refuse_inside_job()
    trust.require_trust(project_file(service.project), risky_settings(service.project))
    batch = batch or len(requests) > 1
    if len(requests) > MAX_JOBS:
        raise BadInput(f"One spawn takes at most {MAX_JOBS:,} jobs, and this has {len(requests):,}. Split it.")
    drafter, drafts = Drafter(service), dict[int, Draft]()
    group = f"batch-{new_id()[:8]}" if batch else None
    after = _dependencies(requests)
    for index in _earliest_first(requests, after):
        request = requests[index]
        try:
            earlier = [
                drafts[ref].job.id if isinstance(ref, int) else _existing(service, ref, requests)
                for ref in after[index]
            ]
            slots = service.settings.max_parallel if batch else None
            drafts[index] = draft = drafter.draft(request, tuple(dict.fromkeys(earlier)), request.group or group, slots)
            if draft.job.limits.max_parallel and not draft.job.group:
                raise BadInput("--max-parallel bounds the jobs of a group. Give --group or --batch too.")
            if not draft.job.dry_run and any(isinstance(ref, int) and drafts[ref].job.dry_run for ref in after[index]):
                raise BadInput("A job cannot come after a dry run. Make both dry, or neither.")
        except BadInput as error:
            raise BadInput(f"{request.source}: {error}" if request.source else str(error)) from error
    return submit(service, [drafts[index] for index in range(len(requests))], on_durable, wait_for_budget=batch)


def _dependencies(requests: Sequence[Request]) -> list[list[int | str]]:
    """For each request: the positions of others in this call, and the ids of jobs that exist already."""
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


@dataclass
class _Part:
    """The drafts that go to one state repo."""

    substrate: Substrate
    drafts: list[Draft]


def submit(
    service: Service, drafts: Sequence[Draft], on_durable: OnDurable | None, *, wait_for_budget: bool
) -> list[Entry]:
    remote = [draft for draft in drafts if draft.job.substrate == "gha" and not draft.job.dry_run]
    local = [draft for draft in drafts if draft.job.substrate == "local" or draft.job.dry_run]
    places = [path for draft in drafts for path in (draft.placement.workdir, draft.placement.result_file) if path]
    if len(set(places)) < len(places):
        raise BadInput("Several jobs would share one --workdir or --result-file. Give each its own.")
    if remote:
        _before_pushing(service, remote)
    # GitHub comes first, because it is the one that may refuse.
    parts = [*([_Part(service.gha(), remote)] if remote else []), *([_Part(service.local, local)] if local else [])]
    for part in parts[1:]:  # Once the first is committed, a refusal could no longer keep its jobs from starting.
        with ExitStack() as unused:
            _record(service, part, unused, wait_for_budget, check_only=True)

    ids = [draft.job.id for draft in drafts]
    with ExitStack() as tickets:
        plans = [_record(service, part, tickets.enter_context(ExitStack()), wait_for_budget) for part in parts]
        entries = service.ledger.get_many(ids)
        if on_durable:
            on_durable([entries[job_id] for job_id in ids])
        refusals = [(plan.substrate, *launch(service, plan.substrate, plan.launches)) for plan in plans]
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


def _before_pushing(service: Service, drafts: Sequence[Draft]) -> None:
    from dispatcher.state.installation import require_installed

    if not service.access.is_available:
        raise CredentialsError(
            f"Kind {drafts[0].job.kind.kind} would run on gha, which needs a GitHub token. "
            "Set GH_TOKEN, run `gh auth login`, or add --substrate local."
        )
    require_installed(service.gha())
    jobs = [draft.job for draft in drafts]
    if names := {name for job in jobs for name in (*job.kind.secrets, job.repo and job.repo.secret) if name}:
        from dispatcher.state.secrets import require_secrets

        require_secrets(service, names)


def _record(
    service: Service, part: _Part, tickets: ExitStack, wait_for_budget: bool, *, check_only: bool = False
) -> Plan:
    """Commit the drafts that are new, in one step. Most spawns on GitHub need no fetch for that."""
    substrate, jobs = part.substrate, [draft.job for draft in part.drafts]
    branches = substrate.store.branches
    spends = any(job.limits.budget_tokens and not job.dry_run for job in jobs)
    look_first = any(draft.may_exist or draft.job.after for draft in part.drafts) or (
        spends and not substrate.state_repo
    )
    for attempt in until_no_conflict():
        tickets.close()
        with attempt, locked(substrate.lock):
            if look_first:
                catch_up(service, substrate)
            elif spends and not branches.tips(BUDGET_BRANCH):
                branches.refresh(BUDGET_BRANCH)
            new = _new_drafts(service, part.drafts)
            others = (
                open_records(service, substrate) if look_first and any(job.limits.max_parallel for job in jobs) else []
            )
            with locked(service.home.locks / "budget"):
                plan = Plan(service, substrate, tickets)
                plan.add([draft.change for draft in new], {}, others)
                short = [change.record.job for change in plan.changes if change.record.reason == "budget"]
                never = [
                    job for job in (d.job for d in new) if not job.dry_run and plan.allowance.shortfall(job, ever=True)
                ]
                if (short or never) and not look_first:
                    look_first = True  # Jobs may have ended since we last looked, and freed their reservations.
                    raise Conflict
                if never or (short and not wait_for_budget):
                    raise OverBudget(str(plan.allowance.shortfall((never or short)[0])))
                for draft in new:
                    workdir.prepare(draft.placement, draft.change.files)
                if not check_only:
                    _commit(service, plan, new)
    return plan


def _new_drafts(service: Service, drafts: Sequence[Draft]) -> list[Draft]:
    existing = service.ledger.get_many(draft.job.id for draft in drafts)
    for draft in drafts:
        if (
            draft.must_match
            and draft.job.id in existing
            and existing[draft.job.id].fingerprint != draft.job.fingerprint
        ):
            raise BadInput(
                f"The id {draft.job.id} belongs to a job with other input, and is never used twice. Choose another."
            )
    return [draft for draft in drafts if draft.job.id not in existing]


def _commit(service: Service, plan: Plan, new: Sequence[Draft]) -> None:
    if plan.substrate.state_repo and plan.launches:
        Thread(target=lambda: service.rest.client, daemon=True).start()  # Loads while the push waits for GitHub.
    try:
        entries = commit(service, plan, plan.changes, {draft.job.id: draft.placement for draft in new})
    except (BranchrunError, OSError) as error:
        # Whoever takes this for "nothing happened" and spawns again would pay twice.
        job_id = new[0].job.id
        if plan.substrate.store.tips([job_id]):
            service.tell(f"Job {job_id} is recorded in spite of the error below, and the next poll will start it.")
        elif isinstance(error, Unreachable):
            service.tell(f"The push may have arrived. Before you spawn again, run `branchrun status {job_id}`.")
        raise
    given = {draft.job.id: draft.change.files for draft in new}
    for entry in entries:
        if entry.workdir and not entry.is_final:
            try:
                workdir.write_files(Path(entry.workdir), given[entry.id])
            except OSError as error:
                service.tell(f"Cannot write the files of job {entry.id}: {error}.")
