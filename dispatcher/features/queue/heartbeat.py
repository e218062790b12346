"""Threads that start a round at a fixed interval. All that a poll needs for one is on its last round's branch."""

import os
import re
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

from dispatcher.config.disk import locked, replace_file
from dispatcher.config.userfiles import suggestion
from dispatcher.features.queue.gate import approvers_of, denial, task_in, with_hold
from dispatcher.jobs.follow import results_of
from dispatcher.jobs.steer import cancel, who
from dispatcher.reconcile.poll import known_repos, reconcile
from dispatcher.spawn.request import SpawnRequest
from dispatcher.spawn.resolve import Draft, digest
from dispatcher.spawn.retry import copy_of
from dispatcher.spawn.rounds import round_id, rounds_of
from dispatcher.spawn.submit import submit
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.contract.events import Event
from runner.errors import BadInput, BranchrunError, StillPending

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
LONGEST_INTERVAL = 366 * UNITS["d"]
NAME = r"\w[\w.-]{0,63}"


def interval(text: str) -> int:
    """The seconds of `30m`, `1h30m` or `2 days`."""
    part = r"([0-9]{1,9})\s*(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:rs?|ours?)?|d(?:ays?)?|w(?:eeks?)?)\s*"
    plain = text.strip().lower()
    seconds = sum(int(count) * UNITS[unit[0]] for count, unit in re.findall(part, plain))
    if not (re.fullmatch(f"(?:{part})+", plain) and 0 < seconds <= LONGEST_INTERVAL):
        raise BadInput(f"--every {text[:40]} is no interval of up to a year. Write it like 30m, 1h30m, 1d or 2w.")
    return seconds


def thread_name(text: str) -> str:
    name = text.strip().lower()
    if not re.fullmatch(NAME, name):
        raise BadInput(f"{text[:80]!r} cannot name a thread. Use up to 64 letters, digits, `.`, `_` and `-`.")
    return name


def report_file(service: Service, thread: str) -> Path:
    return service.home.path / "threads" / thread / "report.md"


def is_stopped(beat: Entry) -> bool:
    """Cancelling, rejecting or removing its latest round stops a heartbeat, for every poller."""
    return beat.reason == "cancelled" or not beat.commit


def next_due(beat: Entry) -> datetime:
    return (beat.created or beat.ts_utc) + timedelta(seconds=beat.every or 0)


def tend(service: Service, beats: list[Entry]) -> None:
    """`beats` are the latest round of each heartbeat. One's trouble does not keep the others from beating."""
    # Whoever can push can write a job.json, and the thread names a folder.
    for beat in (beat for beat in beats if beat.every and beat.every > 0 and re.fullmatch(NAME, beat.thread or "")):
        for step in (_keep_report, _start_if_due):
            try:
                step(service, beat)
            except (BranchrunError, OSError) as error:
                service.tell(f"Heartbeat {beat.thread}: {error}")


def _keep_report(service: Service, beat: Entry) -> None:
    thread = str(beat.thread)
    report, shown = report_file(service, thread), service.home.cache / "reports" / digest(thread)[:16]
    with locked(service.home.locks / "reports"):
        for done in service.ledger.select(thread=thread, status=("done",), limit=1):
            if not (report.exists() and shown.exists() and shown.read_text() == done.id):
                replace_file(report, results_of(service, [done])[0].output.encode(errors="replace"))
                replace_file(shown, done.id.encode())


def _start_if_due(service: Service, beat: Entry) -> None:
    late = service.clock() - next_due(beat)
    if not beat.is_final or is_stopped(beat) or late < timedelta(0) or os.environ.get("BRANCHRUN_JOB_ID"):
        return
    # A round counts as created when it fell due, so that late polls do not make the heartbeat drift.
    created = next_due(beat) + late - late % timedelta(seconds=beat.every or 1)
    if draft := _next_round(service, beat, created):
        # A hold carries over, since a poll on GitHub lacks the settings that may have asked for it.
        held = draft.change.record.last("held")
        task, approvers = task_in(draft.change.files), approvers_of(service, beat.state_repo)
        why = held.detail if held else denial(service, draft.job, task, approvers)
        submit(service, [with_hold(service, draft, why)], None, wait_for_budget=True)


def _next_round(service: Service, beat: Entry, created: datetime) -> Draft | None:
    """None if the thread has moved on since `beat` was read. Two pollers derive the same id, and one push wins."""
    if beat.state_repo and beat.state_repo != service.gha().repo:
        raise BranchrunError(f"It lives in {beat.state_repo}. Set BRANCHRUN_STATE_REPO to that to tend it from here.")
    thread = str(beat.thread)
    last = rounds_of(service, thread)[-1]
    if not last.is_final or beat.id not in [latest.id for latest in service.ledger.heartbeats()]:
        return None
    number = last.round + 1
    draft = copy_of(service, beat, SpawnRequest(), {beat.id: round_id(thread, number)}, created)
    return following(beat, draft, number)


def following(beat: Entry, draft: Draft, number: int) -> Draft:
    """The draft as a round after `beat`. The latest is known by its time, and another machine's clock may be ahead."""
    created = max(draft.job.created, (beat.created or beat.ts_utc) + timedelta(microseconds=1))
    job = draft.job.model_copy(update={"round": number, "created": created, "retry_of": None})
    return replace(draft, change=replace(draft.change, record=replace(draft.change.record, job=job)), may_exist=True)


def latest_round(service: Service, thread: str) -> Entry | None:
    return next((beat for beat in service.ledger.heartbeats() if beat.thread == thread), None)


def look_without_tending(service: Service) -> None:
    """Bring the ledger up to date. A poll would also start the rounds that are due."""
    repos = {beat.state_repo for beat in service.ledger.heartbeats()} | known_repos(service, search=True)
    for state_repo in repos | {None}:
        reconcile(service, service.substrate(state_repo))


def stop(service: Service, name: str) -> Entry:
    """Cancel the open round, or else record a round that is cancelled before it starts."""
    service.refuse_inside_job()
    thread = thread_name(name)
    look_without_tending(service)
    while (beat := latest_round(service, thread)) and not is_stopped(beat):
        note = "The heartbeat was stopped."
        if opened := service.ledger.select(thread=thread, status=("queued", "running")):
            if not all(entry.is_final for entry in cancel(service, opened, note=note)):
                raise StillPending(f"Job {opened[0].id} has not confirmed its cancel yet. Run this again in a minute.")
        elif draft := _next_round(service, beat, service.clock()):
            event = Event(ts=service.clock(), type="cancel", by=who(service, [beat]), detail=note)
            draft = with_hold(service, draft, None)
            submit(service, [replace(draft, change=draft.change.with_events(event))], None, wait_for_budget=True)
    if not beat:
        known = [str(other.thread) for other in service.ledger.heartbeats()]
        raise BadInput(f"There is no heartbeat `{thread}`{suggestion(thread, known)}. `branchrun queue list` has them.")
    return beat
