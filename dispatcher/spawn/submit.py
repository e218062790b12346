"""Making jobs durable and starting them."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial

from dispatcher.config.settings import why_left_out
from dispatcher.jobs.find import latest_try, retries_in
from dispatcher.reconcile.plan import Plan
from dispatcher.reconcile.poll import fail_unsent, launch, poll, reconcile
from dispatcher.reconcile.react import react
from dispatcher.spawn.admission import Admission, Draft
from dispatcher.spawn.drafting import drafts_of
from dispatcher.spawn.readiness import require_ready
from dispatcher.spawn.recording import Part, record_part, require_one_account
from dispatcher.spawn.request import MAX_JOBS, Request
from dispatcher.state.editing import until_no_conflict
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.ledger.projection import entry_of
from dispatcher.state.missions import MissionMoved
from dispatcher.state.service import Service
from runner.errors import BadInput, PushInDoubt, Unconfirmed
from runner.pages.words import some

OnDurable = Callable[[list[Entry]], None]


def require_trusted_project(service: Service) -> None:
    """Refuse a command that starts jobs from inside a job, or where the project's hold settings would be left out."""
    service.refuse_inside_job()
    if problem := why_left_out(service.project):
        raise BadInput(problem)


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
        service, partial(drafts_of, requests=requests, batch=batch), on_durable, wait_for_budget=wait_for_budget
    )


def try_out(service: Service, request: Request) -> Draft:
    """Check a request as a spawn would, and start nothing."""
    require_trusted_project(service)
    with ExitStack() as locks:
        drafts = drafts_of(Admission(service, locks), [request], batch=False)
        _parts(service, drafts, wait_for_budget=True)
    return drafts[0]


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
            f"The budget cannot cover {waiting} of the jobs yet. They start as others settle or the budget grows."
        )
    return [entries[job_id] for job_id in ids]


def _parts(service: Service, drafts: Sequence[Draft], wait_for_budget: bool) -> list[Part]:
    """Sort the drafts by state repo, and check what could refuse any of them."""
    remote = [draft for draft in drafts if draft.job.substrate == "gha" and not draft.job.dry_run]
    local = [draft for draft in drafts if draft.job.substrate == "local" or draft.job.dry_run]
    places = [path for draft in drafts for path in (draft.placement.workdir, draft.placement.result_file) if path]
    if len(set(places)) < len(places):
        raise BadInput("Several jobs would share one --workdir or --result-file. Give each its own.")
    require_ready(service, drafts)
    parts = []
    if remote:  # GitHub comes first, because it is the one that may refuse.
        parts.append(Part(service.gha(), remote))
    if local:
        parts.append(Part(service.local, local))
    require_one_account(service, parts)
    for part in parts[1:]:  # Once the first is committed, a refusal could no longer keep its jobs from starting.
        with ExitStack() as unused:
            record_part(service, part, unused, wait_for_budget, check_only=True)
    return parts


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
