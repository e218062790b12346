"""What a usage limit means for a job, and a job's result for the limit. Every function is pure.

A limit counts for the whole account, even if the provider meant one model. Locally an account is a provider's address
with a key or login. On gha it is an address and a secret's name, so replacing the secret does not lift the limit.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from pydantic import AwareDatetime

from runner.contract.base import Model
from runner.contract.events import Event
from runner.contract.job import Job
from runner.contract.record import Record
from runner.contract.result import Result
from runner.pages.words import moment

# Where the reset is unknown, the pause before a probe is as long as the limit has lasted, within these bounds.
SHORTEST_PAUSE, LONGEST_PAUSE = timedelta(minutes=15), timedelta(hours=6)
# A limit that no job has probed for this long says nothing any more.
FORGET_AFTER = timedelta(days=1)
# A waiting job's branch is not rewritten for a smaller change of the time that it names.
WORTH_TELLING = timedelta(hours=1)


class Limit(Model):
    provider: str
    since: AwareDatetime  # When the first job met it.
    tried_at: AwareDatetime  # When the last job that met it had started.
    met_at: AwareDatetime  # When that job ended.
    until: AwareDatetime  # The reset, or else the time of the next probe.
    is_reset_known: bool
    probe: str | None = None  # The job that may try the account meanwhile.


Limits = Mapping[str, Limit]  # By account.


@dataclass(frozen=True)
class Go:
    used_up: frozenset[str] = frozenset()  # The accounts that the job passes over.
    probes: str | None = None  # The account that it is the one job to try.


@dataclass(frozen=True)
class Wait:
    limit: Limit  # The first of the job's limits to end.

    def event(self, now: datetime) -> Event:
        limit, when = self.limit, moment(self.limit.until)
        if limit.is_reset_known:
            state = f"{limit.provider} is at its usage limit until {when}."
        else:
            state = f"{limit.provider} is at its usage limit, and names no end. One job tries it again after {when}."
        advice = "After a top-up, `branchrun resume` a job that the limit stopped: its success starts the others."
        return Event(ts=now, type="waiting", reason="rate_limit", until=limit.until, detail=f"{state} {advice}")

    def is_news(self, record: Record, now: datetime) -> bool:
        """Return whether the job's branch does not say this yet."""
        told = record.waits_until
        return not told or told <= now or abs(told - self.limit.until) > WORTH_TELLING


def standing(limits: Limits, now: datetime) -> dict[str, Limit]:
    """Return the limits that have been neither reset nor forgotten."""

    def end(limit: Limit) -> datetime:
        return limit.until if limit.is_reset_known else limit.until + FORGET_AFTER

    return {account: limit for account, limit in limits.items() if now < end(limit)}


def decide(job: Job, accounts: Sequence[str], limits: Limits, now: datetime) -> Go | Wait:
    """Return whether a job may start. `accounts` are those that it has credentials for, the preferred one first."""
    limits, closed = standing(limits, now), dict[str, Limit]()
    for account in accounts:
        limit = limits.get(account)
        if not limit or limit.probe == job.id:
            return Go(frozenset(closed))
        if limit.until <= now:
            return Go(frozenset(closed), probes=account)
        closed[account] = limit
    if not closed:  # It fails for want of credentials, which no wait would mend.
        return Go()
    for account, limit in closed.items():
        if job.retry_of and limit.tried_at < job.created:  # The user's word holds until a later job meets the limit.
            return Go(frozenset(closed) - {account})
    first = min(closed.values(), key=lambda limit: limit.until)
    if job.lead and not _is_worth_a_leads_time(first, job):
        return Go()
    return Wait(first)


def _is_worth_a_leads_time(limit: Limit, child: Job) -> bool:
    """Return whether a child waits. Its lead's timeout runs on, and is at least as far off as its own."""
    return limit.is_reset_known and limit.until <= child.created + timedelta(seconds=child.limits.timeout / 2)


def with_probe(limits: Limits, account: str, job_id: str, now: datetime) -> Limits:
    """Let one job try the account. Should it never report, another does after the next pause."""
    limit = limits[account]
    return {**limits, account: limit.model_copy(update={"probe": job_id, "until": _next_probe(limit.since, now)})}


def with_result(limits: Limits, account: str, result: Result) -> Limits:
    """Return the limits once a job has ended that used this account. Noting a result twice changes nothing."""
    started, ended = result.started_at or result.finished_at, result.finished_at
    old = standing(limits, ended).get(account)
    if result.reason == "rate_limit":
        return {**limits, account: _met(old, result, started)}
    if not old:
        return limits
    # A job that was already under way may have had its last reply before the limit was reached.
    if result.usage.output_tokens and (started >= old.met_at or old.probe == result.task_id):
        return {other: limit for other, limit in limits.items() if other != account}
    if old.probe == result.task_id:  # It has learned nothing, so it is another job's turn.
        return {**limits, account: old.model_copy(update={"probe": None, "until": ended})}
    return limits


def _met(old: Limit | None, result: Result, started: datetime) -> Limit:
    ended = result.finished_at
    since = old.since if old else ended
    if result.resets_at:
        until, is_known = result.resets_at, True
    elif old and ended < old.until:
        until, is_known = old.until, old.is_reset_known
    else:
        until, is_known = _next_probe(since, ended), False
    return Limit(
        provider=result.provider or "The provider",
        since=since,
        tried_at=max(started, old.tried_at) if old else started,
        met_at=max(ended, old.met_at) if old else ended,
        until=until,
        is_reset_known=is_known,
    )


def _next_probe(since: datetime, now: datetime) -> datetime:
    return now + min(max(now - since, SHORTEST_PAUSE), LONGEST_PAUSE)
