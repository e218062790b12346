"""What a job gets from earlier jobs: their answers and their changes."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from runner.contract.files import (
    ATTACHMENTS,
    CODE_FILES,
    EARLIER,
    OUTPUT,
    PATCH,
    PROMPT,
    SKILLS,
    earlier_output,
    earlier_patch,
    earlier_result,
    earlier_withheld,
    under,
)
from runner.contract.job import Job
from runner.contract.patches import file_of, split_patch
from runner.contract.record import Record
from runner.contract.result import Result
from runner.errors import BadInput, BranchrunError, StillPending
from runner.store.jobs import JobStore

INPUT = "$INPUT"
ACCEPTED = f"{EARLIER}accepted"  # Among a job's inputs if the earlier changes come from jobs that are done.
OWN_WORK = "own-work"  # Among them too: as a patch, the files that earlier rounds wrote while kept from the code.


@dataclass(frozen=True)
class EarlierJob:
    record: Record
    files: Mapping[str, bytes] = field(default_factory=dict)  # Of its branch: at least the patches that it can hand on.

    @classmethod
    def read(cls, record: Record, store: JobStore) -> Self:
        """Read as little of the branch as will do. Only a failed job hands on the patches that it was given."""
        if not (record.result and record.commit):
            return cls(record)
        return cls(record, store.files(record, PATCH) if record.status == "done" else store.files(record))

    @property
    def patch(self) -> bytes:
        """Its changes, with all that it took over from the jobs before it."""
        if self.files.get(PATCH) or self.record.status != "failed":
            return self.files.get(PATCH, b"")
        # It may have ended before its checkout, and then it holds no copy of what it was given.
        pieces = (piece for patch in _given_patches(self.record.job, self.files) for piece in split_patch(patch))
        return b"".join(dict.fromkeys(pieces))

    def not_done(self) -> BranchrunError:
        error = BadInput if self.record.result else StillPending
        return error(f"Child {self.record.id} is {self.record.status}. A child can only come after one that is done.")


def require_whole(earlier: EarlierJob, job: Job | None = None) -> None:
    """Refuse to build on a patch that lacks files. A `job` on another repo would not get the patch."""
    record, result = earlier.record, earlier.record.result
    if result and result.partial and (not job or same_repo(job, record.job)):
        raise BadInput(
            f"Not all changes of job {record.id} came back, so nothing can build on it. {result.left_out} "
            f"`branchrun apply {record.id} --partial` takes the rest, for a new job to start from."
        )


def require_changes(earlier: EarlierJob, job: Job) -> None:
    """Refuse to come after a job whose changes are gone."""
    record, result = earlier.record, earlier.record.result
    if result and result.files_changed and not earlier.patch and same_repo(job, record.job):
        raise BadInput(f"Job {record.id} was removed, and its changes with it, so nothing can come after it.")


def handed_on(job: Job, earlier: EarlierJob) -> dict[str, bytes]:
    """Return the files that a done job adds to the branch of one that comes after it."""
    record, result = earlier.record, earlier.record.result
    assert result
    files = {earlier_result(record.id): result.to_bytes()}
    if same_repo(job, record.job) and result.partial:
        files[earlier_withheld(record.id)] = b""
    elif same_repo(job, record.job) and earlier.patch:
        files[earlier_patch(record.id)] = earlier.patch
    return files


def continued_from(earlier: EarlierJob) -> dict[str, bytes]:
    """Return the files with which a job goes on from the changes of one that has ended, done or not."""
    require_whole(earlier)
    record, patch = earlier.record, earlier.patch
    if not (record.result and patch):
        return {}
    return {earlier_patch(record.id): patch, earlier_result(record.id): record.result.to_bytes()}


def same_repo(one: Job, other: Job) -> bool:
    if not (one.repo and other.repo):
        return one.repo == other.repo
    if not one.repo.name:
        return one.repo.path == other.repo.path
    return one.repo.name == other.repo.name and len({one.repo.server, other.repo.server} - {None}) <= 1


def prompt_and_inputs(job: Job, files: Mapping[str, bytes]) -> tuple[str, dict[str, bytes]]:
    """Return the prompt with the earlier answers in it, and what goes into the box, from a claimed branch's files."""
    results = [Result.model_validate_json(files[earlier_result(job_id)]) for job_id in job.after]
    answers = "\n\n".join(result.output.strip("\n") for result in results)
    prompt = files[PROMPT].decode()
    if job.after and job.kind.is_script:
        prompt = f"INPUT={shlex.quote(answers)}; {prompt}"
    else:
        for position in sorted(job.input_at, reverse=True):
            prompt = prompt[:position] + answers + prompt[position + len(INPUT) :]

    inputs = under(files, *CODE_FILES, ATTACHMENTS, SKILLS)
    inputs |= {earlier_patch(f"{number:02}"): patch for number, patch in enumerate(_given_patches(job, files), 1)}
    if not job.continues:
        return prompt, inputs | {ACCEPTED: b""}
    last_round = files.get(earlier_result(job.continues))
    result = Result.model_validate_json(last_round) if last_round else None
    if result and result.status == "done":
        inputs[ACCEPTED] = b""
    if result and result.own_files:
        pieces = split_patch(files.get(earlier_patch(job.continues), b""))
        own = (piece for piece in pieces if file_of(piece) in result.own_files and b"\nnew file mode " in piece)
        inputs[OWN_WORK] = b"".join(own)
    outputs = earlier_output(job.continues)
    return prompt, inputs | {OUTPUT + name.removeprefix(outputs): data for name, data in under(files, outputs).items()}


def _given_patches(job: Job, files: Mapping[str, bytes]) -> list[bytes]:
    ids = dict.fromkeys(filter(None, (job.continues, *job.after)))
    return [patch for job_id in ids if (patch := files.get(earlier_patch(job_id)))]
