"""The answers of finished jobs, for the index."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from dispatcher.jobs.find import records_of
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.contract.record import Record
from runner.errors import BranchrunError
from runner.store.branches import Branches
from runner.store.jobs import JobStore
from runner.store.remote import RemoteBranches


class _AlreadyFetched(Branches):
    """A partial clone that fails where it would otherwise fetch."""

    namespace = RemoteBranches.namespace

    def _env(self) -> Mapping[str, str]:
        return {"GIT_ALLOW_PROTOCOL": "none"}


class Answer(NamedTuple):
    project: str | None  # As its record says. The ledger's older lines do not.
    text: str


def has_answer(entry: Entry) -> bool:
    """Return whether the job has an answer worth indexing. The brain's own answers only repeat others."""
    return entry.status == "done" and bool(entry.commit) and not entry.dry_run and entry.kind != "brain"


def answers_of(service: Service, entries: Sequence[Entry], *, offline: bool) -> dict[str, Answer]:
    """Return these jobs' answers by id. Those that cannot be read now are left out."""
    records: dict[str, Record] = {}
    for repo in {entry.state_repo for entry in entries}:
        ours = [entry for entry in entries if entry.state_repo == repo]
        with suppress(BranchrunError):
            if repo and offline:
                records |= JobStore(_AlreadyFetched(service.gha(repo).branches.git_dir)).records(e.id for e in ours)
            else:
                records |= records_of(service, ours)
    return {
        record.id: Answer(record.job.project, record.result.output.strip() or record.result.summary)
        for record in records.values()
        if record.result and record.commit
    }
