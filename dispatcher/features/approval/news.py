"""What is worth a notification, and whether it has had one. These are pure functions.

`notified` has the time of each event that was told. An event is told only while it is recent, and is remembered for
longer than that, so no key needs its job in order to expire.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from dispatcher.state.ledger.entry import Entry
from runner.contract.job import QUEUE_GROUP

# How old a failure may be: if this home saw the job while it was open, and if it has only just learnt of it.
FOLLOWED, FOUND = timedelta(days=1), timedelta(hours=1)
OLDEST_HOLD, OLDEST_END = timedelta(days=7), timedelta(days=1)
# A group's further failures send nothing for so long, or until its summary has gone out.
QUIET = timedelta(days=1)
# A summary waits so long for a pull request. After that it says which have not arrived.
DELIVERY = timedelta(hours=2)
KEPT, HOLDS_KEPT = timedelta(days=3), timedelta(days=9)
# Someone asked for the first, and the second only repeats another job's failure.
EXPECTED = ("cancelled", "dependency")
NEVER = datetime.min.replace(tzinfo=UTC)


@dataclass
class Untold:
    jobs: list[Entry] = field(default_factory=list)  # Holds and failures.
    groups: list[str] = field(default_factory=list)  # Those that have ended.
    keys: dict[str, datetime] = field(default_factory=dict)  # What to remember once these are told.


def campaign_of(entry: Entry) -> str | None:
    """Return the job's group, unless that is the queue, whose tasks have nothing to do with each other."""
    return entry.group if entry.group != QUEUE_GROUP else None


def is_worth_telling(entry: Entry, now: datetime, *, was_followed: bool) -> bool:
    if entry.status != "failed":
        return entry.reason == "approval" and now - entry.ts_utc < OLDEST_HOLD
    return now - entry.ts_utc < (FOLLOWED if was_followed else FOUND) and entry.reason not in EXPECTED


def end_of(entries: Sequence[Entry], automatic: Collection[str], now: datetime) -> datetime | None:
    """Return when the last job ended that a person started, if that is recent and the group is at rest.

    `automatic` are the rounds that polls have started for pull requests.
    """
    for entry in entries:
        is_parked = entry.id in automatic and entry.reason == "approval"
        is_awaited = entry.due and now - entry.ts_utc < DELIVERY
        if is_awaited or not (entry.is_final or is_parked):
            return None
    end = max((e.ts_utc for e in entries if e.id not in automatic and _may_be_a_persons(e)), default=NEVER)
    return end if now - end < OLDEST_END else None


def _may_be_a_persons(entry: Entry) -> bool:
    is_later_beat = entry.every and entry.round > 1 and not entry.retry_of
    return not (entry.lead or entry.dry_run or entry.is_foreign or is_later_beat)


def untold(notified: Mapping[str, datetime], jobs: Sequence[Entry], ends: Mapping[str, datetime]) -> Untold:
    """Return which of these holds, failures and ends of groups need a message."""
    new = Untold(groups=[group for group, end in ends.items() if end > notified.get(f"ended/{group}", NEVER)])
    new.keys = {f"ended/{group}": ends[group] for group in new.groups}
    for entry in jobs:
        key = f"{'failed' if entry.is_final else 'held'}/{entry.id}"
        if key in notified:
            continue
        if entry.is_final and (group := campaign_of(entry)):
            key = f"failing/{group}"
            summed_up, told = notified.get(f"ended/{group}", NEVER), notified.get(key, NEVER)
            is_quiet = told > summed_up and entry.ts_utc - told < QUIET
            if is_quiet or group in new.groups or entry.ts_utc <= summed_up:
                continue
        new.jobs.append(entry)
        new.keys[key] = max(entry.ts_utc, new.keys.get(key, NEVER))
    return new


def expired(notified: Mapping[str, datetime], now: datetime) -> list[str]:
    return [key for key, at in notified.items() if now - at > (HOLDS_KEPT if key.startswith("held/") else KEPT)]
