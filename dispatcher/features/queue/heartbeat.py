"""Threads that start a round at a fixed interval. All that a poll needs for one is on its last round's branch.

Each round is a copy of the one before, with no history and no notes from the brain. Rounds never overlap, and missed
ones are not made up for.
"""

import os
import re
from datetime import datetime, timedelta
from pathlib import Path

from dispatcher.config.disk import locked, replace_file
from dispatcher.config.userfiles import suggestion
from dispatcher.features.queue.branch import at_tip
from dispatcher.jobs.find import rounds_of
from dispatcher.jobs.follow import results_of
from dispatcher.jobs.steer import cancel, who
from dispatcher.reconcile.poll import known_repos, reconcile
from dispatcher.spawn.admission import Admission, Draft
from dispatcher.spawn.resolve import digest
from dispatcher.spawn.retry import copy_of
from dispatcher.spawn.rounds import round_id
from dispatcher.spawn.submit import submit
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.contract.events import Event
from runner.errors import BadInput, BranchrunError, StillPending

NAME = r"\w[\w.-]{0,63}"


def thread_name(text: str) -> str:
    name = text.strip().lower()
    if not re.fullmatch(NAME, name):
        raise BadInput(f"{text[:80]!r} cannot name a thread. Use up to 64 letters, digits, `.`, `_` and `-`.")
    return name


def report_file(service: Service, thread: str) -> Path:
    return service.home.path / "threads" / thread / "report.md"


def is_stopped(beat: Entry) -> bool:
    """Return whether its latest round was cancelled, rejected or removed. That stops it for every poller."""
    return beat.reason == "cancelled" or not beat.commit


def next_due(beat: Entry) -> datetime:
    return (beat.created or beat.ts_utc) + timedelta(seconds=beat.every or 0)


def tend(service: Service, beats: list[Entry]) -> None:
    """Start what is due, given each heartbeat's latest round. One's trouble does not keep the others from beating."""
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
        latest = service.ledger.select(thread=thread, status=("done",), limit=20)
        for done in [entry for entry in latest if entry.every or entry.retry_of][-1:]:  # Not what `continue` has added.
            if not (report.exists() and shown.exists() and shown.read_text() == done.id):
                replace_file(report, results_of(service, [done])[0].output.encode(errors="replace"))
                replace_file(shown, done.id.encode())


def _start_if_due(service: Service, beat: Entry) -> None:
    if not beat.is_final or is_stopped(beat) or os.environ.get("BRANCHRUN_JOB_ID"):
        return
    if service.known_now(beat.state_repo) < next_due(beat):  # Most polls stop here, with no request.
        return
    if (late := service.now(beat.state_repo) - next_due(beat)) < timedelta(0):
        return
    # A round counts as created when it fell due, so that late polls do not make the heartbeat drift.
    created = next_due(beat) + late - late % timedelta(seconds=beat.every or 1)
    _start_round(service, beat, created)


def _start_round(service: Service, beat: Entry, created: datetime, cancel: Event | None = None) -> None:
    """Do nothing if the thread has moved on since `beat` was read. Two pollers derive one id, and one push wins."""
    if beat.state_repo and beat.state_repo != service.gha().repo:
        raise BranchrunError(f"It lives in {beat.state_repo}. Set BRANCHRUN_STATE_REPO to that to tend it from here.")
    thread = str(beat.thread)
    is_busy = any(not entry.retry_of for entry in service.ledger.select(thread=thread, status=("queued", "running")))
    if is_busy or beat.id not in [latest.id for latest in service.ledger.heartbeats()]:
        return
    number = rounds_of(service, thread)[-1].round + 1
    record, wanted = copy_of(service, beat, round_id(thread, number), max(created, just_after(beat)))
    wanted = wanted.model_copy(update={"round": number, "cancel": cancel})
    if not cancel:
        wanted = at_tip(service, wanted)

    def drafts(admission: Admission) -> list[Draft]:
        return [admission.admit(wanted, may_exist=True, repeated=record)]

    submit(service, drafts, None, wait_for_budget=True)


def just_after(beat: Entry) -> datetime:
    """Return the earliest time for the next round. The latest is known by its time, and clocks may differ."""
    return (beat.created or beat.ts_utc) + timedelta(microseconds=1)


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
        else:
            event = Event(ts=service.now(beat.state_repo), type="cancel", by=who(service, [beat]), detail=note)
            _start_round(service, beat, event.ts, event)
    if not beat:
        known = [str(other.thread) for other in service.ledger.heartbeats()]
        raise BadInput(f"There is no heartbeat `{thread}`{suggestion(thread, known)}. `branchrun queue list` has them.")
    return beat
