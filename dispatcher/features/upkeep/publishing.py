"""Publishing jobs on the state repo's `ledger` branch, after which polls need no longer read those at rest."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from datetime import datetime, timedelta
from functools import partial

from dispatcher.config.disk import locked
from dispatcher.features.upkeep.group_page import group_page
from dispatcher.features.upkeep.lines import Lines
from dispatcher.features.upkeep.overview import DAYS, PAGE, overview_page
from dispatcher.jobs.group_table import PullNow, group_page_path
from dispatcher.jobs.taken import patch_marks
from dispatcher.reconcile.budget.groups import read_account
from dispatcher.reconcile.budget.shared import settlement
from dispatcher.reconcile.poll import catch_up
from dispatcher.reconcile.present import has_history, note_history
from dispatcher.reconcile.react import react
from dispatcher.reconcile.sync import without_branch
from dispatcher.state.editing import until_no_conflict
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.ledger.relatives import relatives, restless
from dispatcher.state.service import Service
from runner.contract.job import QUEUE_GROUP
from runner.store.branches import Update, blob_id
from runner.store.jobs import ARCHIVE_BRANCH
from runner.store.live import Listing, Live
from runner.store.sparse import SparseBranch


def publish_ledger(service: Service) -> None:
    """Update the `ledger` branch. It says itself what is published, so any home can do this."""
    _publish(service, partial(_write, service))


def publish_and_fold(service: Service, *, has_swept: bool) -> None:
    """Do that, and take the jobs at rest off the list. Only a workflow may, since it tells people of them."""

    def write(branch: SparseBranch, live: Live) -> None:
        _write(service, branch, live)
        _fold(service, live, service.now(service.gha().repo) if has_swept else live.swept_at, is_published=True)

    _publish(service, write)
    react(service, polled_repos=[service.gha().repo])  # Jobs may have ended since the workflow's poll.


def publish_groups(service: Service, groups: Collection[str]) -> None:
    """Write only these groups' pages, which takes none of the published lines."""

    def write(branch: SparseBranch, _: Live) -> None:
        entries = [e for group in groups for e in service.ledger.select(group=group) if e.state_repo == branch.repo]
        _commit(branch, _group_pages(service, branch, entries, groups), "Sum up a group")

    _publish(service, write)


def _publish(service: Service, write: Callable[[SparseBranch, Live], None]) -> None:
    gha = service.gha()
    branch = SparseBranch(gha.branches, ARCHIVE_BRANCH)
    for attempt in until_no_conflict():
        with attempt, locked(gha.lock):
            branch.refresh()
            catch_up(service, gha)  # After that, or our older lines could follow another publisher's.
            write(branch, Live.read(gha.branches))


def start_listing(service: Service, repo: str, *, is_new: bool) -> None:
    """Give a state repo that has none its list of the jobs that polls must read."""
    gha = service.gha(repo)
    for attempt in until_no_conflict():
        with attempt, locked(gha.lock):
            if is_new and attempt.retry_state.attempt_number == 1:
                gha.branches.write(Live({}, None, ()).replaced_by(Listing()))
                note_history(gha)
                return
            catch_up(service, gha, history=False)
            if not (live := Live.read(gha.branches)).folded:
                _fold(service, live, None, is_published=False, repo=repo)


def has_news(service: Service) -> bool:
    """Return whether publishing would change anything, as the last poll saw the listed jobs."""
    live = Live.read(service.gha().branches)
    return bool(live.additions) or live.jobs != _listing(service, service.gha().repo, live, True)


def _listing(service: Service, repo: str, live: Live, is_published: bool) -> dict[str, str]:
    ids = relatives(service.ledger, repo, restless(service.ledger, repo))
    unseen = live.added - service.ledger.get_many(live.added).keys()  # A push's branches need not show all at once.
    states = {job_id: entry.commit or "removed" for job_id, entry in service.ledger.get_many(ids).items()}
    return {job_id: states.get(job_id, "") if is_published else "" for job_id in sorted(ids | unseen)}


def _fold(
    service: Service, live: Live, swept_at: datetime | None, *, is_published: bool, repo: str | None = None
) -> None:
    gha = service.gha(repo)
    jobs = _listing(service, gha.repo, live, is_published)
    entries = service.ledger.get_many(jobs)
    groups = {entry.group for entry in entries.values() if entry.group}
    if len(entries) < len(jobs):
        groups |= live.groups
    updates = live.replaced_by(Listing(jobs=jobs, groups=tuple(sorted(groups)), swept_at=swept_at))
    gha.branches.write([*updates, *settlement(gha.branches, service.now(gha.repo).date(), service.ledger)])


def _write(service: Service, branch: SparseBranch, live: Live) -> None:
    gha, lines = service.gha(), Lines(branch)
    recent = lines.recent(timedelta(DAYS))
    if is_whole := has_history(gha):
        published = lines.all()
        known, expected = {e.id: e for e in service.ledger.select() if e.state_repo == gha.repo}, set(published)
    else:
        published = recent
        known, expected = service.ledger.get_many(live.jobs), published.keys() & live.jobs.keys()
    # A fresh home never hears of a branch that was deleted by hand.
    for job_id in expected - known.keys() - gha.store.tips().keys():
        known[job_id] = without_branch(service, published[job_id])
    known = {job_id: _without_places(entry) for job_id, entry in known.items()}
    news = _news(known.values(), published, {} if is_whole else live.jobs)

    shown = recent | {entry.id: entry for entry in known.values() if not entry.is_final} | {e.id: e for e in news}
    files = lines.with_added(news) | {PAGE: overview_page([*shown.values()], gha.store.web_url).encode()}
    changed = {entry.group for entry in news}
    if is_whole:  # People merge and apply, which changes no job.
        changed |= {entry.group for entry in known.values() if entry.commit and entry.files_changed}
    files |= _group_pages(service, branch, known.values(), changed)
    states = Counter(entry.status for entry in news)
    subject = ", ".join(f"{number} {status}" for status, number in sorted(states.items()))
    _commit(branch, files, f"Note {subject}" if news else "Renew the pages")


def _group_pages(
    service: Service, branch: SparseBranch, entries: Collection[Entry], changed: Collection[str | None]
) -> dict[str, bytes]:
    """Return the pages of those of these jobs' groups that have changed or have no page."""
    gha, groups = service.gha(), dict[str, list[Entry]]()
    for entry in entries:
        if entry.group and entry.group != QUEUE_GROUP:
            groups.setdefault(entry.group, []).append(entry)
    in_changed = [entry for group in groups if group in changed for entry in groups[group]]
    marks, pulls = patch_marks(in_changed), _pull_states(service, in_changed)
    there = branch.find([*marks, *map(group_page_path, groups)])
    taken = {job_id for mark, job_id in marks.items() if mark in there}
    pages = {}
    for group, jobs in groups.items():
        if group in changed or group_page_path(group) not in there:
            page = group_page(group, jobs, gha.store.web_url, read_account(gha.branches, group), pulls, taken)
            pages[group_page_path(group)] = page.encode()
    return pages


def _commit(branch: SparseBranch, files: Mapping[str, bytes], message: str) -> None:
    there = branch.find(files)
    if files := {path: content for path, content in files.items() if there.get(path) != blob_id(content)}:
        branch.write([Update(ARCHIVE_BRANCH, branch.tip, message, files)])


def _without_places(entry: Entry) -> Entry:
    return entry.model_copy(update={"workdir": None, "result_file": None, "project": None})


def _news(entries: Collection[Entry], published: Mapping[str, Entry], listed: Mapping[str, str]) -> list[Entry]:
    def is_new(entry: Entry) -> bool:
        if not (old := published.get(entry.id)):
            return listed.get(entry.id) != (entry.commit or "removed")  # Its line may be in an older part.
        # Each home has its own time for the loss of a branch. The first to publish it stands.
        return entry.commit != old.commit or not (entry.commit or old.is_final)

    return sorted(filter(is_new, entries), key=lambda entry: (entry.ts_utc, entry.id))


def _pull_states(service: Service, entries: list[Entry]) -> dict[str, PullNow]:
    """Ask only about jobs whose records are here: fetching any other would need the lock that the caller holds."""
    if not (at_hand := service.gha().store.records(entry.id for entry in entries if entry.pr_url)):
        return {}
    from dispatcher.jobs.pulls.states import pull_states

    return pull_states(service, [entry for entry in entries if entry.id in at_hand])
