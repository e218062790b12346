"""The answers of finished jobs, for the index."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from dispatcher.jobs.follow import results_of
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.contract.result import Result
from runner.errors import BranchrunError
from runner.store.branches import Branches
from runner.store.jobs import JobStore
from runner.store.remote import RemoteBranches


class _AlreadyFetched(Branches):
    """A partial clone that fails where it would otherwise fetch."""

    namespace = RemoteBranches.namespace

    def _env(self) -> Mapping[str, str]:
        return {"GIT_ALLOW_PROTOCOL": "none"}


def has_answer(entry: Entry) -> bool:
    """Return whether the job has an answer worth indexing. The brain's own answers only repeat others."""
    return entry.status == "done" and not entry.dry_run and entry.kind != "brain"


def answers_of(service: Service, entries: Sequence[Entry], *, offline: bool) -> dict[str, str]:
    """Return these jobs' answers by id. Those that cannot be read now are left out."""
    results: list[Result] = []
    for repo in {entry.state_repo for entry in entries}:
        ours = [entry for entry in entries if entry.state_repo == repo]
        with suppress(BranchrunError):
            if repo and offline:
                store = JobStore(_AlreadyFetched(service.gha(repo).branches.git_dir))
                results += filter(None, (record.result for record in store.records(e.id for e in ours).values()))
            else:
                results += results_of(service, ours)
    return {result.task_id: result.output.strip() or result.summary for result in results}
