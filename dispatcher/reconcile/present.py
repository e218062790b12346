"""Reading only a state repo's present: the jobs that its `live/` branches list.

It costs the same however long the history is. A home that has once read the history goes on reading it all, since
it then downloads only what has changed.

Workflows and sandboxes start with an empty home, so what they read must not grow with the state repo. The present is
the jobs that a poll may act on, those that have changed since the ledger was published, and all their relatives. A job
comes with its whole group and thread, so no feature needs to know which view it has.

A run, the hourly poll, and `wait` or `status` for an open job read the present. Other commands read everything, as do
one poll a day and a poll that has a labelled issue to look at. The list is only an index: if it is deleted, or lacks
one of the home's open jobs, the home reads everything.
"""

from collections.abc import Collection
from pathlib import Path

from dispatcher.reconcile.budget.groups import branch_of_group
from dispatcher.state.ledger.relatives import restless
from dispatcher.state.service import Service
from dispatcher.state.substrates.base import Substrate
from runner.contract.files import MISSION_BRANCHES
from runner.contract.mission import may_be_run_id
from runner.store import live
from runner.store.jobs import branch_of


def _mark(substrate: Substrate) -> Path:
    return substrate.store.branches.git_dir / "has-history"


def has_history(substrate: Substrate) -> bool:
    return not substrate.state_repo or _mark(substrate).exists()


def note_history(substrate: Substrate) -> None:
    if not has_history(substrate):
        _mark(substrate).touch()


def fetch_present(service: Service, substrate: Substrate, others: Collection[str]) -> set[str] | None:
    """Fetch the listed jobs, this home's open ones and the `others` branches. Return the jobs, or None with no list."""
    branches = substrate.store.branches
    branches.refresh(live.BRANCHES, *others)
    if not (listed := live.Live.read(branches)).folded:
        return None
    ids = listed.jobs.keys() | {entry.id for entry in restless(service.ledger, substrate.state_repo)}
    runs = [MISSION_BRANCHES + group for group in listed.groups if may_be_run_id(group)]
    branches.refresh(*map(branch_of, ids), *map(branch_of_group, listed.groups), *runs)
    return ids


def is_all_listed(service: Service, substrate: Substrate) -> bool:
    """Return whether the list has every job that a poll would act on. If not, their relatives may be unknown."""
    listed = live.Live.read(substrate.store.branches).jobs
    return all(entry.id in listed for entry in restless(service.ledger, substrate.state_repo))
