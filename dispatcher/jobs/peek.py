"""Reading one job that this home has never seen, without the rest of its state repo."""

from contextlib import suppress

from dispatcher.config.disk import locked
from dispatcher.reconcile.poll import known_repos
from dispatcher.reconcile.present import has_history
from dispatcher.reconcile.workdir import folder_of
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.ledger.projection import entry_of
from dispatcher.state.service import Service
from runner.contract.job import is_safe_id
from runner.errors import BranchrunError


def peek(service: Service, job_id: str) -> Entry | None:
    """Return the job's line if it is settled. The ledger does not get it: there, a job comes with its relatives."""
    with suppress(BranchrunError):  # The poll that follows meets it again, and says so.
        for repo in sorted(known_repos(service, search=True) if is_safe_id(job_id) else ()):
            gha = service.gha(repo)
            if has_history(gha):
                continue
            with locked(gha.lock):
                gha.store.refresh([job_id])
                if not gha.store.tips([job_id]):
                    gha.store.fetch_archived([job_id])
            if record := gha.store.records([job_id]).get(job_id):
                entry = entry_of(record, repo, str(folder_of(service, job_id, None)))
                return entry if entry.is_settled else None
    return None
