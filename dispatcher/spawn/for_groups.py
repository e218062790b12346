"""Retrying, resuming or checking many of a group's items in one spawn. Trouble with one does not stop the others."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from dispatcher.jobs.find import record_of, rounds_of
from dispatcher.jobs.picks import Outcome, Standing
from dispatcher.spawn.admission import Admission, Draft
from dispatcher.spawn.readiness import require_ready
from dispatcher.spawn.recheck import check_request
from dispatcher.spawn.request import Request, SpawnRequest
from dispatcher.spawn.resolve import Resolver, batching, digest
from dispatcher.spawn.resume import going_on_from
from dispatcher.spawn.retry import Copies, next_try_id
from dispatcher.spawn.submit import OnDurable, submit
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.contract.base import Substrate
from runner.contract.job import QUEUE_GROUP
from runner.errors import BadInput, BranchrunError, CredentialsError

Drafter = Callable[[Standing], Draft | str]  # It returns the new job, or why the item is skipped after all.


def retry_items(
    service: Service,
    items: Sequence[Standing],
    changes: SpawnRequest,
    outcome: Outcome[Entry],
    on_durable: OnDurable | None,
    *,
    resumes: bool = False,
    latest: bool = False,
) -> None:
    """Start each once. A step that never started goes with the jobs that it waited for, and only with all of them."""

    def drafter(admission: Admission) -> Drafter:
        substrates = {each.job.substrate for each in items}
        copies = Copies(admission, items[0].job.group, substrates, changes, latest=latest)

        def draft(each: Standing) -> Draft | str:
            job = each.job
            if job.thread and rounds_of(service, job.thread)[-1].round > job.round:
                return "the thread has moved on outside the group"
            never_started = job.reason == "dependency"
            if never_started and copies.waits_for_a_failure(job):
                return "after a failed job that does not start again"
            return copies.draft(
                job,
                next_try_id(job.id, 0),  # Whichever machine asks, so that two commands cannot both pay.
                is_named=not never_started,
                amend=going_on_from(service, job) if resumes else None,
                caps=_as_in_a_batch(service, each, job.substrate),
            )

        return draft

    _submit(service, items, drafter, outcome, on_durable)


def check_items(
    service: Service,
    items: Sequence[Standing],
    options: Mapping[str, Any],
    outcome: Outcome[Entry],
    on_durable: OnDurable | None,
) -> None:
    def drafter(admission: Admission) -> Drafter:
        resolver = Resolver(admission, ())

        def draft(each: Standing) -> Draft:
            request = check_request(service, each.job, options)
            fields: dict[str, Any] = {"id": digest("verify", each.job.id, len(each.item.jobs), options)[:12]}
            fields |= _as_in_a_batch(service, each, request.substrate or each.job.substrate)
            return resolver.draft(request.model_copy(update=fields), (), None, None)

        return draft

    _submit(service, items, drafter, outcome, on_durable)


def _as_in_a_batch(service: Service, each: Standing, substrate: Substrate) -> dict[str, int | None]:
    """Return the pack and the slots that the item was spawned with, or else those of a batch."""
    if each.job.mission or each.job.group == QUEUE_GROUP:  # They have their own rules for that.
        return {}
    own = Request()
    with suppress(BranchrunError):  # Its first job may have no record.
        first = record_of(service, each.item.jobs[0]).job
        if first.substrate == substrate and (first.limits.max_parallel or first.limits.pack > 1):
            own = Request(pack=first.limits.pack, max_parallel=first.limits.max_parallel)
    return batching(own, substrate, service.settings.max_parallel)


def _submit(
    service: Service,
    items: Sequence[Standing],
    drafter: Callable[[Admission], Drafter],
    outcome: Outcome[Entry],
    on_durable: OnDurable | None,
) -> None:
    drafts: dict[str, Draft] = {}
    skipped: dict[str, str] = {}
    refused: dict[str, str] = {}
    durable: list[Entry] = []

    def make(admission: Admission) -> list[Draft]:
        drafts.clear()
        skipped.clear()
        outcome.errors, draft = dict(refused), drafter(admission)
        for each in items:
            if each.job.id in refused:
                continue
            try:
                made = draft(each)
            except BranchrunError as error:
                outcome.errors[each.job.id] = str(error)
                continue
            if isinstance(made, str):
                skipped[each.job.id] = made
            else:
                drafts[each.job.id] = made
        return list(drafts.values())

    def announce(entries: list[Entry]) -> None:
        durable.extend(entries)
        if on_durable:
            on_durable(entries)

    if not items:
        return
    try:
        entries = submit(service, make, announce, wait_for_budget=True)
    except (BadInput, CredentialsError):
        # Asking GitHub about each job costs requests, so that is done only once it has refused them together.
        refused |= {} if durable else _refusals(service, drafts)
        is_about_all = len(refused) == len(drafts) and len(set(refused.values())) == 1
        if not refused or (is_about_all and not outcome.errors):
            raise
        entries = submit(service, make, announce, wait_for_budget=True)
    outcome.skipped |= skipped
    outcome.results = dict(zip(drafts, entries, strict=True))


def _refusals(service: Service, drafts: Mapping[str, Draft]) -> dict[str, str]:
    found = {}
    for job_id, draft in drafts.items():
        try:
            require_ready(service, [draft])
        except (BadInput, CredentialsError) as error:
            found[job_id] = str(error)
    return found
