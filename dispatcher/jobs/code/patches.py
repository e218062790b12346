"""The patches of a job's branch. One that is missing is never taken for "no changes"."""

from collections.abc import Iterator

from dispatcher.config.disk import locked
from dispatcher.jobs.find import record_of, records_of
from dispatcher.jobs.outside_text import with_outside_text
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.admit.handover import EarlierJob
from runner.contract.files import EARLIER, INPUT_PATCH, PATCH, UNCOMMITTED_PATCH, earlier_patch
from runner.contract.record import Record
from runner.contract.result import Result
from runner.errors import BranchrunError, StillPending


def earlier_job(service: Service, entry: Entry, *, to_continue: bool = False) -> EarlierJob | None:
    """Return the job with what it can hand on, or None if its branch was deleted."""
    if not (record := records_of(service, [entry]).get(entry.id)):
        return None
    record, substrate = with_outside_text(service, record), service.substrate(entry.state_repo)
    with locked(substrate.lock):  # A large file is fetched first.
        return EarlierJob.read(record, substrate.store, to_continue=to_continue)


class Patches:
    def __init__(self, service: Service, entry: Entry) -> None:
        self.record: Record = record_of(service, entry)
        self.job = self.record.job
        self._service = service
        self._substrate = service.substrate(entry.state_repo)

    def input(self) -> bytes:
        """Return the user's work that the job started from."""
        if not self.record.commit:
            raise BranchrunError(f"Job {self.job.id} was removed, and its code with it. Spawn a new job.")
        return self._read(self.record.tree, INPUT_PATCH)

    def code_files(self) -> dict[str, bytes]:
        """Return the files of its branch that say what it started from."""
        files = {INPUT_PATCH: self.input(), UNCOMMITTED_PATCH: self._read(self.record.tree, UNCOMMITTED_PATCH)}
        return {name: data for name, data in files.items() if data}

    def require_ended(self) -> Result:
        if not self.record.result:
            raise StillPending(f"Job {self.job.id} is still {self.record.status}. Wait for it first.")
        return self.record.result

    def changes(self, *, partial: bool = False) -> bytes:
        """Return what the job changed, with all that it took over from earlier jobs. `partial` accepts less."""
        result = self.require_ended()
        if PATCH in result.withheld:
            why = next((note for note in result.notes if PATCH in note), "Its patch was withheld.")
            raise BranchrunError(f"The changes of job {self.job.id} did not come back. {why}")
        if result.partial and not partial:
            raise BranchrunError(
                f"Not all changes of job {self.job.id} came back. {result.left_out} "
                "`apply` and `pr` take the rest with --partial."
            )
        if not result.files_changed:
            return b""
        if patch := self._read(self.record.tree, PATCH):
            return patch
        raise BranchrunError(f"Job {self.job.id} was removed, and its changes with it. Spawn a new job.")

    def handed_on(self) -> bytes:
        """Return the same, but for a job that ended before its checkout the changes that it was given."""
        if (patch := self.changes(partial=True)) or not self.record.commit:
            return patch
        with locked(self._substrate.lock):
            return EarlierJob.read(self.record, self._substrate.store).patch

    def tell_if_partial(self) -> None:
        if (result := self.record.result) and result.partial:
            self._service.tell(f"The patch of job {self.job.id} is not whole. {result.left_out}")

    def earlier(self) -> list[str]:
        """Return the jobs whose changes this one was given."""
        ids = self.job.builds_on
        names = self._substrate.store.branches.listing(self.record.tree, EARLIER) if ids else {}
        return [job_id for job_id in ids if earlier_patch(job_id) in names]

    def lineage(self) -> Iterator["Patches"]:
        """Yield this job, and each job whose changes it includes and whose branch this home knows."""
        seen: set[str] = set()
        waiting = [self]
        while waiting:
            yield (job := waiting.pop())
            new = set(job.earlier()) - seen
            seen |= new
            waiting += filter(None, map(self._of_other, sorted(new)))

    def ancestors(self) -> set[str]:
        """Return the ids of every earlier job whose changes this one includes."""
        return {job_id for job in self.lineage() for job_id in job.earlier()}

    def _of_other(self, job_id: str) -> "Patches | None":
        """Return None when that job has no branch that this home knows."""
        entry = self._service.ledger.get(job_id)
        return Patches(self._service, entry) if entry and entry.commit else None

    def given_by(self, job_id: str) -> bytes:
        folder, _, name = earlier_patch(job_id).partition("/")
        return self._read(self._substrate.store.branches.listing(self.record.tree, folder, folders=True)[folder], name)

    def _read(self, tree: str, name: str) -> bytes:
        with locked(self._substrate.lock):  # A large file is fetched first.
            return self._substrate.store.branches.read([tree], [name])[0].get(name, b"")
