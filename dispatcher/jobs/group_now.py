"""A group's table, with what the ledger does not know: its cap, its pull requests' states, and what was applied."""

from collections.abc import Sequence

from dispatcher.jobs.find import listed, records_of
from dispatcher.jobs.group_table import SIZED, GroupTable, PullNow, group_table
from dispatcher.jobs.taken import patch_marks
from dispatcher.reconcile.budget.groups import read_account
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.ledger.projection import entry_of
from dispatcher.state.service import Service
from runner.store.jobs import ARCHIVE_BRANCH


def table_now(service: Service, group: str) -> GroupTable:
    """Return the table of the group's jobs as the ledger last saw them. GitHub is asked about their pull requests."""
    entries = _with_sizes(service, listed(service, group=group))
    pulls: dict[str, PullNow] = {}
    if any(entry.pr_url for entry in entries):
        from dispatcher.jobs.pulls.states import pull_states

        pulls = pull_states(service, entries)
    state_repos = dict.fromkeys(entry.state_repo for entry in entries)
    accounts = (read_account(service.substrate(state_repo).store.branches, group) for state_repo in state_repos)
    account = next(filter(None, accounts), None)
    return group_table(group, entries, account, pulls, taken_among(service, entries))


def taken_among(service: Service, entries: Sequence[Entry]) -> set[str]:
    """Return the ids of the jobs whose patch somebody has applied, as the state repo was last fetched."""
    taken: set[str] = set()
    for state_repo in {entry.state_repo for entry in entries}:
        branches = service.substrate(state_repo).store.branches
        marks = patch_marks(entry for entry in entries if entry.state_repo == state_repo)
        if marks and (tip := branches.tips(ARCHIVE_BRANCH).get(ARCHIVE_BRANCH)):
            taken |= {marks[mark] for mark in branches.listing(tip, *marks)}
    return taken


def _with_sizes(service: Service, entries: Sequence[Entry]) -> list[Entry]:
    """Fill in from the branches what an older version left out of its ledger lines."""
    old = [entry for entry in entries if entry.commit and entry.format < SIZED and not entry.repo]
    records = records_of(service, old)
    return [entry_of(records[e.id], e.state_repo, e.workdir) if e.id in records else e for e in entries]
