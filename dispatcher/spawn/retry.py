"""A new job with the input of an old one. Nothing retries unless the user asks."""

from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any

from dispatcher.jobs.find import latest_try, listed, record_of, retries_in, rounds_of
from dispatcher.jobs.outside_text import with_outside_text
from dispatcher.spawn.admission import Admission, Draft
from dispatcher.spawn.lead_config import members_with_rules, shared_out
from dispatcher.spawn.overrides import models_for, overridden
from dispatcher.spawn.request import NOT_SHARED, Box, Check, GroupBudget, SpawnRequest
from dispatcher.spawn.resolve import digest
from dispatcher.spawn.submit import OnDurable, require_trusted_project, submit
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.admit.confinement import stands_apart
from runner.admit.description import Caps, Description
from runner.admit.handover import INPUT
from runner.contract.base import Substrate
from runner.contract.files import ADDED_FILES, EARLIER, LEAD_CONFIG, PROMPT, TASK_JSON, TASK_TEXT, TASKS, task_in, under
from runner.contract.job import JobBasics, new_id
from runner.contract.lead import LeadConfig
from runner.contract.record import Record
from runner.contract.template import render
from runner.contract.upgrade import SAFE_DEFAULTS
from runner.errors import BadInput, StillPending

Amend = Callable[[Description], dict[str, Any]]
_FOR_ALL = {*Box.model_fields, *GroupBudget.model_fields, "protect"}
_FOR_NAMED = Check.model_fields.keys() - _FOR_ALL


def retry(
    service: Service,
    entry: Entry,
    changes: SpawnRequest,
    on_durable: OnDurable | None = None,
    *,
    as_id: str | None = None,
    amend: Amend | None = None,
    latest: bool = False,
) -> list[Entry]:
    """Start the job again, with the jobs whose failure failed this one, and those that failed for want of it.

    `amend` returns more fields for the job that is named. With `latest` they start from their branch's newest commit.
    """
    require_trusted_project(service)
    if not entry.is_final:
        raise StillPending(f"Job {entry.id} is still {entry.status}. Wait for it or cancel it first.")
    if entry.pr_url and entry.thread and (last := rounds_of(service, entry.thread)[-1]).round > entry.round:
        raise BadInput(f"{entry.pr_url} has moved on to round {last.round}, job {last.id}. Retry or continue that one.")
    taken_over = _stand_ins(service, entry.group)
    again = _affected(entry, [other for other in listed(service, status=("failed",)) if other.id not in taken_over])
    new_ids = {other.id: new_id() for other in again} | {entry.id: as_id or new_id()}

    def drafts(admission: Admission) -> list[Draft]:
        copies = Copies(admission, entry.group, {other.substrate for other in again}, changes, latest=latest)
        return [
            copies.draft(other, new_ids[other.id], is_named=True, amend=amend)
            if other.id == entry.id
            else copies.draft(other, new_ids[other.id], is_named=False)
            for other in again
        ]

    return submit(service, drafts, on_durable, wait_for_budget=len(again) > 1)


def next_try_id(job_id: str, number: int) -> str:
    """Return an id that every machine gives to the job's next try. The `number` counts tries that were removed."""
    return digest("resume", job_id, number)[:12]


class Copies:
    """Drafts the retries of one spawn. Each must be drafted after those that it comes after."""

    def __init__(
        self,
        admission: Admission,
        group: str | None,
        substrates: Collection[Substrate],
        changes: SpawnRequest,
        *,
        latest: bool,
    ) -> None:
        self._admission, self._service = admission, admission.service
        self._changes, self._substrates = changes, substrates
        self._stand_ins = _stand_ins(self._service, group)
        self._new: set[str] = set()
        self._latest = None
        if latest:
            from dispatcher.spawn.latest import Latest

            self._latest = Latest(self._service)

    def waits_for_a_failure(self, entry: Entry) -> bool:
        """Return whether the job comes after a failed one, which has not been drafted again."""
        earlier = self._service.ledger.get_many(latest_try(job_id, self._stand_ins) for job_id in entry.after)
        return any(other.status == "failed" for other in earlier.values())

    def draft(
        self,
        entry: Entry,
        job_id: str,
        *,
        is_named: bool,
        amend: Amend | None = None,
        caps: Mapping[str, int | None] | None = None,
    ) -> Draft:
        """Take a copy of the job through the door.

        Of the changes, the check goes to a job that `is_named`, and the box, `protect` and the group's caps to all.
        The rest are for the jobs that failed by themselves.
        """
        now = max(self._admission.now(substrate) for substrate in self._substrates)
        record, wanted = copy_of(self._service, entry, job_id, now + timedelta(microseconds=len(self._new)))
        fields: dict[str, Any] = {
            "retry_of": entry.id,
            "after": tuple(latest_try(earlier, self._stand_ins) for earlier in wanted.after),
            "after_elsewhere": tuple(latest_try(earlier, self._stand_ins) for earlier in wanted.after_elsewhere),
            "caps": wanted.caps.model_copy(update=caps),
        }
        wanted = wanted.model_copy(update=fields | (amend(wanted) if amend else {}))
        if self._latest:
            wanted = self._latest.moved(record.job, wanted, self._new, is_named=is_named)
        is_apart = not is_named and stands_apart(wanted.kind, wanted.policy)
        names = _FOR_ALL - NOT_SHARED if is_apart else set(_FOR_ALL)
        if is_named:
            names |= _FOR_NAMED
        if entry.reason != "dependency":
            names |= self._changes.model_fields_set - _FOR_NAMED - _FOR_ALL
        changes = SpawnRequest(**self._changes.model_dump(include=names, exclude_unset=True))
        wanted = wanted.model_copy(update=_changed(self._service, wanted, changes))
        draft = self._admission.admit(wanted, repeated=record)
        self._stand_ins[entry.id] = job_id
        self._new.add(job_id)
        return draft


def _stand_ins(service: Service, group: str | None) -> dict[str, str]:
    """Return the job that has taken over from each failed one."""
    return retries_in(service, group) | answered(service, service.ledger.select(status=("failed",)))


def answered(service: Service, entries: Iterable[Entry]) -> dict[str, str]:
    """Return for each job whose question has been answered the round that stands for it, for the jobs after it."""
    latest = {e.id: (e, rounds_of(service, e.thread or e.id)[-1]) for e in entries if e.reason == "question"}
    return {job_id: last.id for job_id, (asker, last) in latest.items() if last.round > asker.round}


def _affected(entry: Entry, failed: list[Entry]) -> list[Entry]:
    """Return them oldest first, which puts each job after those that it comes after."""
    chosen = {entry.id: entry}
    for other in reversed(failed):
        if any(other.id in later.after for later in chosen.values()):
            chosen[other.id] = other
    for other in failed:
        if other.reason == "dependency" and chosen.keys() & set(other.after):
            chosen[other.id] = other
    return sorted(chosen.values(), key=lambda other: other.created or other.ts_utc)


def _changed(service: Service, wanted: Description, changes: SpawnRequest) -> dict[str, Any]:
    config = wanted.lead_config
    if config:
        config, changes = shared_out(config, changes)
    kind, policy = overridden(wanted.kind, wanted.policy, changes)
    caps = wanted.caps.model_copy(update=changes.model_dump(include=set(Caps.model_fields), exclude_unset=True))
    models = models_for(service, changes) if changes.stake else wanted.models
    fields = {"kind": kind, "policy": policy, "caps": caps, "models": models, "hold": changes.hold}
    return fields | {"lead_config": config, "unconfined": "chosen" if changes.unconfined else wanted.unconfined}


def copy_of(service: Service, entry: Entry, job_id: str, created: datetime) -> tuple[Record, Description]:
    """Return the job's record, and a description of the same job again, made from its branch alone."""
    record = with_outside_text(service, record_of(service, entry))
    old = record.job
    if not record.commit or old.dry_run:
        why = "was a dry run" if old.dry_run else "has been removed, and its task with it"
        raise BadInput(f"Job {old.id} {why}. Spawn it anew.")
    files = service.substrate(entry.state_repo).store.files(record)
    task = task_in(files)
    # The prompt names the job, and may end with more than its template gave.
    rendered, (start, *_) = render(old.kind.prompt_template, task, old.id, [0])
    rebuilt = (*ADDED_FILES, *TASKS, PROMPT, LEAD_CONFIG)
    kept = {name: data for name, data in files.items() if not name.startswith(rebuilt)}
    basics = {name: getattr(old, name) for name in JobBasics.model_fields}
    config = LeadConfig.among(files)
    if old.format < SAFE_DEFAULTS:
        basics["policy"] = service.kinds.with_rules(old.kind, old.policy)
        config = config and members_with_rules(service, config)
    return record, Description(
        **basics | {"id": job_id, "created": created, "retry_of": None, "lead": None},
        task=task,
        task_file=TASK_JSON if TASK_JSON in files else TASK_TEXT,
        excerpt=old.excerpt,
        # A mission's child may have the mission in front of its brief. Its first try has met the checkpoints whole.
        words=old.excerpt if old.child else None,
        input_at=tuple(at - start for at in old.input_at if at + len(INPUT) <= start + len(task)),
        notes=files[PROMPT].decode()[len(rendered) :],
        caps=Caps(**dict(old.limits)),
        files=kept | under(files, EARLIER),
        lead_config=config,
    )
