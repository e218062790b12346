"""Which jobs a poll may still act on, and which others it needs for that."""

from collections.abc import Iterable, Sequence

from dispatcher.state.ledger.entry import Entry
from dispatcher.state.ledger.file import Ledger
from runner.contract.job import QUEUE_GROUP, Job


def restless(ledger: Ledger, state_repo: str | None) -> list[Entry]:
    """Return the jobs that are open, owe a delivery, follow a pull request or are a heartbeat's latest round."""
    beats = (beat for beat in ledger.heartbeats() if beat.reason != "cancelled")
    entries = (*ledger.open(), *ledger.due(), *ledger.listening(), *beats)
    return [entry for entry in entries if entry.commit and entry.state_repo == state_repo]


def relatives(ledger: Ledger, state_repo: str | None, jobs: Iterable[Entry | Job]) -> set[str]:
    """Return the ids of these jobs' groups and threads, of the jobs that they build on, and so on from those."""
    beats = {beat.thread: beat.created for beat in ledger.heartbeats()}
    found: dict[str, Entry] = {}
    groups: set[str | None] = {None, QUEUE_GROUP}
    threads: set[str] = set()
    newest: Sequence[Entry | Job] = list(jobs)
    while newest:
        more = list(ledger.get_many({other for job in newest for other in _named_by(job)} - found.keys()).values())
        for group in {job.group for job in newest} - groups:
            groups.add(group)
            more += ledger.select(group=group)
        for thread in {job.thread or job.id for job in newest if job.thread or job.group in (None, QUEUE_GROUP)}:
            if thread not in threads:  # A heartbeat has no end, and its rounds need none before the latest.
                threads.add(thread)
                more += ledger.select(thread=thread, since=beats.get(thread))
        newest = list({entry.id: entry for entry in more if entry.id not in found}.values())
        found |= {entry.id: entry for entry in more}
    return {entry.id for entry in found.values() if entry.state_repo == state_repo}


def _named_by(job: Entry | Job) -> Iterable[str]:
    checked = job.checks if isinstance(job, Entry) else job.checks_only and job.continues
    return (other for other in (job.id, job.thread, job.lead, job.retry_of, checked, *job.after) if other)
