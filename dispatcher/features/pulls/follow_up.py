"""Starting a thread's next round when its pull request asks for one."""

import os
from collections.abc import Sequence
from contextlib import suppress

from dispatcher.features.pulls.notes import write_note
from dispatcher.jobs.find import record_of, records_of
from dispatcher.jobs.pulls.api import READ_PULLS, RepoApi
from dispatcher.jobs.pulls.listening import Listening
from dispatcher.jobs.pulls.reviews import read_feedback
from dispatcher.spawn.going_on import GoingOn
from dispatcher.spawn.pull_rounds import automatic_round
from dispatcher.spawn.rounds import RoundTaken, round_id, start_round
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.contract.pull import Delivery
from runner.contract.record import Record
from runner.errors import BadInput, BranchrunError
from runner.pages.comment import opening, refusal, waits

FILE = "pulls.json"


def follow_up(service: Service, state_repo: str | None, latest: Sequence[Entry]) -> None:
    """Look at the pull request of each of these threads' latest jobs. One's trouble does not stop the others."""
    if os.environ.get("BRANCHRUN_JOB_ID") or (state_repo and state_repo != service.gha().repo):
        return
    entries = {entry.id: entry for entry in latest if entry.is_settled}
    apis, records = {}, records_of(service, list(entries.values()))
    for job_id, record in records.items():
        try:
            apis[job_id] = RepoApi.for_job(service, record.job, str(record.pull and record.pull.repo))
        except BranchrunError as error:
            service.tell(f"The pull request of job {job_id} is not followed from here. {error}")
    listening = Listening(service.substrate(state_repo), FILE)
    for job_id in sorted(apis.keys() - listening.unchanged(apis)):
        try:
            with suppress(RoundTaken):  # Another poll was faster.
                _look(service, entries[job_id], records[job_id], apis[job_id], listening)
        except (BranchrunError, OSError) as error:
            service.tell(f"No round could start for {entries[job_id].pr_url}. {error}")
    listening.save(set(entries))


def _look(service: Service, entry: Entry, record: Record, api: RepoApi, listening: Listening) -> None:
    going_on = GoingOn(service, entry, api)
    pull = going_on.pull
    assert pull and going_on.plan
    if pull.state != "open":
        note = record.delivery or Delivery(at=service.now(entry.state_repo), settled=True)
        write_note(service, entry, record.delivery, note.model_copy(update={"state": pull.state}))
        return
    feedback = read_feedback(api, pull)
    if not (cues := feedback.cues(going_on.plan.answered)):
        listening.note_quiet(entry.id, api)
        return
    if not entry.state_repo and _has_run_elsewhere(entry, api, pull.number):
        service.tell(f"Another home has gone on with {pull.url}, so this one's copy of the thread starts nothing.")
        listening.note_quiet(entry.id, api)
        return
    try:
        started = start_round(
            service, entry.thread or entry.id, lambda: automatic_round(service, going_on, feedback), None
        )
    except BadInput as error:
        if entry.state_repo:  # On the user's own machine, they read it there.
            listening.say_once(api, pull.number, cues[-1], refusal("start a round", str(error)))
        raise
    service.tell(f"Job {started.id} answers {pull.url}.")
    if started.reason == "approval":
        why = record_of(service, started).why_waiting
        service.tell(f"{why} `branchrun approve {started.id}` starts it.")
        listening.say_once(api, pull.number, f"held {started.id}", waits(started.id, why))


def _has_run_elsewhere(entry: Entry, api: RepoApi, number: int) -> bool:
    """Return whether the next round has replied already. A local thread has a copy in each home that restores it."""
    start = opening(round_id(entry.thread or entry.id, entry.round + 1), None)
    replies = (each for each in api.watch_all(f"/issues/{number}/comments", READ_PULLS) if each["user"])
    ours = (each["user"] for each in replies if (each.get("body") or "").startswith(start))
    return any(user["type"] == "Bot" or api.is_writer(user) for user in ours)
