"""Notifications, through the Apprise URLs of the `notify` setting. Each goes out once, however many homes look."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from importlib.util import find_spec

from dispatcher.features.approval import messages
from dispatcher.features.approval.announced import Announced, AnnouncedBranch
from dispatcher.features.approval.news import campaign_of, end_of, expired, is_worth_telling, untold
from dispatcher.jobs.find import records_of
from dispatcher.jobs.group_now import table_now
from dispatcher.reconcile.poll import poll
from dispatcher.reconcile.present import has_history
from dispatcher.state.hooks import News
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.errors import BranchrunError
from runner.extras import how_to_add
from runner.pages.markdown import printable


def notify(service: Service, news: Sequence[News]) -> None:
    """Tell of the holds and failures among these jobs, and sum up those of their groups that have ended."""
    jobs: defaultdict[str | None, list[Entry]] = defaultdict(list)
    ends: defaultdict[str | None, dict[str, datetime]] = defaultdict(dict)
    first = {entry.id: before for before, entry, _ in reversed(news)}
    latest = {entry.id: entry for _, entry, _ in news}
    now = {state_repo: service.known_now(state_repo) for state_repo in {e.state_repo for e in latest.values()}}
    for entry in latest.values():
        before = first[entry.id]
        # A workflow's home is new in every run, but the runs together follow every job.
        was_followed = bool(before) or _is_run_of(entry.state_repo)
        is_known = before and before.is_final
        if not is_known and is_worth_telling(entry, now[entry.state_repo], was_followed=was_followed):
            jobs[entry.state_repo].append(entry)
    for group in sorted({group for entry in latest.values() if entry.is_final and (group := campaign_of(entry))}):
        members = service.ledger.select(group=group)
        state_repo = next((entry.state_repo for entry in members if entry.state_repo), None)
        if end := _end_of(service, members, service.known_now(state_repo)):
            ends[state_repo][group] = end
    polled = {item.entry.state_repo for item in news if item.is_polled}
    for state_repo in {*jobs, *ends}:
        knows_groups = _is_run_of(state_repo) or has_history(service.substrate(state_repo))
        is_current = not state_repo or (state_repo in polled and knows_groups)
        _tell(service, state_repo, jobs[state_repo], ends[state_repo], is_current=is_current)


def notify_after_poll(service: Service, state_repos: Sequence[str | None], delivered: Sequence[Entry]) -> None:
    """Tell of what no reaction has met: deliveries that the poll was asked for, and what a run's earlier steps saw."""
    news = [News(entry, entry, True) for entry in delivered]
    if own := next(filter(_is_run_of, state_repos), None):
        news = [News(None, entry, True) for entry in service.ledger.select() if entry.state_repo == own]
    try:
        notify(service, news)
    except (BranchrunError, OSError) as error:  # The jobs are in order, so the poll must not fail.
        service.tell(str(error))


def _is_run_of(state_repo: str | None) -> bool:
    return bool(state_repo) and os.environ.get("GITHUB_REPOSITORY", "").lower() == state_repo


def _end_of(service: Service, members: Sequence[Entry], now: datetime) -> datetime | None:
    """Return when the group ended. Only their branches say who started its later rounds, so those are read last."""
    rounds = [entry for entry in members if entry.round > 1 and entry.pr_url and not entry.retry_of]
    held = {entry.id for entry in rounds if entry.reason == "approval"}
    if not end_of(members, held, now):
        return None
    plans = {job_id: record.job.pull for job_id, record in records_of(service, rounds).items()}
    return end_of(members, {job_id for job_id, plan in plans.items() if plan and plan.automatic}, now)


def _tell(
    service: Service, state_repo: str | None, jobs: Sequence[Entry], ends: Mapping[str, datetime], *, is_current: bool
) -> None:
    branch = AnnouncedBranch(service.substrate(state_repo))
    if not (new := untold(branch.read().notified, jobs, ends)).keys:
        return
    if not find_spec("apprise"):
        raise BranchrunError(f"The `notify` setting needs Apprise. {how_to_add('apprise')}")
    if new.groups and not is_current:  # The group may have jobs that this home has not heard of.
        is_stale, now = poll(service, remote=[str(state_repo)], local=False).stale, service.known_now(state_repo)
        found = {group: _end_of(service, service.ledger.select(group=group), now) for group in new.groups}
        ends = {group: end for group, end in found.items() if end and not is_stale}

    def record(announced: Announced) -> None:
        if keys := untold(announced.notified, jobs, ends).keys:
            for key in expired(announced.notified, service.known_now(state_repo)):
                del announced.notified[key]
            announced.notified.update(keys)

    branch.refresh()
    # The tables come first: what fails after the push is not tried again.
    tables = {group: table_now(service, group) for group in untold(branch.read().notified, jobs, ends).groups}
    before, web_url = branch.edit("Notify", record), branch.substrate.store.web_url
    new = untold(before.notified, jobs, ends)
    if new.jobs:
        issues = {job_id: ask.issue for ask in before.asks.values() for job_id in ask.jobs}
        send(service, *messages.about_jobs(new.jobs, web_url, issues))
    for group in tables.keys() & new.groups:
        send(service, *messages.about_group(tables[group], web_url))


def send(service: Service, title: str, text: str) -> None:
    """Send a message to every `notify` URL. A URL holds a secret, so a notice names it by its place in the list."""
    from apprise import Apprise, NotifyFormat

    for place, url in enumerate(service.settings.notify, 1):
        target = Apprise()
        if not target.add(url):
            service.tell(f"URL {place} of the `notify` setting is not one that Apprise knows. Correct it.")
        elif not target.notify(printable(text), printable(title), body_format=NotifyFormat.TEXT):
            service.tell(f"The notification did not reach URL {place} of the `notify` setting. Check that URL.")
