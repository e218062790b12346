"""A job's files as plain files, for scripts to read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dispatcher.config.disk import expand, replace_file
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.contract.files import ADDED_FILES, PROGRESS, RESULT
from runner.contract.record import Record
from runner.errors import BadInput
from runner.store.jobs import JobStore

# Jobs whose files are in memory at once.
BATCH = 20


@dataclass(frozen=True)
class Placement:
    workdir: str | None = None
    result_file: str | None = None


def place(project: Path, workdir: Path | None, result_file: Path | None) -> Placement:
    return Placement(*(str(project / expand(path)) if path else None for path in (workdir, result_file)))


def prepare(placement: Placement, files: Mapping[str, bytes]) -> None:
    """Make the folders of a new job, and refuse any in which it would overwrite somebody's file."""
    workdir, result_file = (Path(path) if path else None for path in (placement.workdir, placement.result_file))
    if result_file and ("\0" in str(result_file) or result_file.is_dir()):
        raise BadInput(f"--result-file {result_file} cannot be a file. Name another.")
    if workdir:
        taken = [name.removesuffix("/") for name in ADDED_FILES if (workdir / name).exists()]
        taken += [
            name for name, data in files.items() if (workdir / name).is_file() and (workdir / name).read_bytes() != data
        ]
        if taken:
            raise BadInput(
                f"--workdir {workdir} already holds {taken[0]}, which the job would overwrite. Name a new folder."
            )
    for folder in filter(None, (workdir, result_file and result_file.parent)):
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except (OSError, ValueError) as error:
            raise BadInput(
                f"Cannot make the folder {folder}: {getattr(error, 'strerror', error)}. Name another."
            ) from error


def folder_of(service: Service, job_id: str, workdir: str | None) -> Path:
    """Return the folder that the user chose, or else the home's own, which follows a home that is moved or copied."""
    is_chosen = workdir and Path(workdir).parts[-2:] != ("subagents", job_id)
    return Path(workdir) if workdir and is_chosen else service.home.subagents / job_id


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write a job's files into a folder. `result.json` comes last, so a script that waits for it finds the rest."""
    for name in sorted(files, key=lambda name: name == RESULT):
        if not name.startswith("/") and ".." not in name.split("/"):  # Whoever can push can make such a tree.
            replace_file(folder / name, files[name])


def mirror(service: Service, store: JobStore, jobs: Sequence[tuple[Record, Entry]]) -> None:
    """Copy jobs' files to their folders.

    While a job is open, only its record is kept current. Logs and changes follow when it ends.
    """
    for start in range(0, len(jobs), BATCH):
        batch = jobs[start : start + BATCH]
        trees = [record.tree for record, _ in batch if record.result]
        ended = dict(zip(trees, store.branches.read(trees), strict=True))
        for record, entry in batch:
            folder = folder_of(service, entry.id, entry.workdir)
            try:
                write_files(folder, ended.get(record.tree) or record.to_files())
                if record.result:
                    (folder / PROGRESS).unlink(missing_ok=True)
                    if entry.result_file:
                        replace_file(Path(entry.result_file), record.result.to_bytes())
            except OSError as error:  # A copy that cannot be made must not keep the ledger from moving on.
                service.tell(
                    f"Cannot write the files of job {entry.id}: {error}. `branchrun result {entry.id}` still works."
                )
