"""What a job gets from earlier jobs: their answers and their changes."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from runner.contract.files import (
    ACCEPTED_PATCH,
    ATTACHMENTS,
    CODE_FILES,
    EARLIER,
    EARLIER_SESSION,
    OUTPUT,
    PATCH,
    PROMPT,
    SESSION,
    SKILLS,
    TASK_TEXT,
    THREAD,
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
from runner.contract.session import Session
from runner.errors import BadInput, BranchrunError, StillPending
from runner.store.jobs import JobStore

INPUT = "$INPUT"
ACCEPTED = f"{EARLIER}accepted"  # Among a job's inputs if the earlier changes come from jobs that are done.
OWN_WORK = "own-work"  # Among them too: as a patch, the files that earlier rounds wrote while kept from the code.
LAST_WORDS = "last-words"  # And for a job that resumes one: what that one's agent said last.


@dataclass(frozen=True)
class EarlierJob:
    record: Record
    files: Mapping[str, bytes] = field(default_factory=dict)  # Of its branch: at least the patches that it can hand on.

    @classmethod
    def read(cls, record: Record, store: JobStore, *, to_continue: bool = False) -> Self:
        """Read as little of the branch as will do. Only a failed job hands on the patches that it was given."""
        if not (record.result and record.commit):
            return cls(record)
        if record.status != "done":
            return cls(record, store.files(record))
        return cls(record, store.files(record, PATCH, *((SESSION, EARLIER_SESSION) if to_continue else ())))

    @property
    def patch(self) -> bytes:
        """Its changes, with all that it took over from the jobs before it."""
        if self.files.get(PATCH) or self.record.status != "failed":
            return self.files.get(PATCH, b"")
        # It may have ended before its checkout, and then it holds no copy of what it was given.
        return _joined(_given_patches(self.record.job, self.files))

    @property
    def accepted_patch(self) -> bytes:
        """For a failed job: the changes that it was given by jobs that are done."""
        job = self.record.job
        before = _last_result(job, self.files)
        if before and before.status == "failed":
            return self.files.get(ACCEPTED_PATCH, b"")
        return _joined(_given_patches(job, self.files))

    @property
    def outputs(self) -> dict[str, bytes]:
        """Its output files, by their names under `output/`. If it ended before its checkout, those that it got."""
        given = earlier_output(self.record.job.continues or "")
        folder = OUTPUT if under(self.files, OUTPUT) else given
        return {name.removeprefix(folder): data for name, data in under(self.files, folder).items()}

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


def continued_from(earlier: EarlierJob, job: Job) -> dict[str, bytes]:
    """Return the files with which a job goes on from the changes of one that has ended, done or not."""
    require_whole(earlier)
    record, patch = earlier.record, earlier.patch
    files = {}
    if record.result and (patch or job.resumes):
        files[earlier_result(record.id)] = record.result.to_bytes()
    if patch:
        files[earlier_patch(record.id)] = patch
    if record.status == "failed" and (accepted := earlier.accepted_patch):
        files[ACCEPTED_PATCH] = accepted
    # A job that goes on from a failed one finishes its work. Output files may hold code.
    if record.status == "failed" and _goes_on(job) and (record.job.kept_from_code or not job.kept_from_code):
        files |= {earlier_output(record.id) + name: data for name, data in earlier.outputs.items()}
    return files


def session_from(earlier: EarlierJob, job: Job) -> bytes | None:
    """Return the session in which the job's agent might go on. A job that left none hands on the one that it got."""
    has_own_history = job.thread_type == "context" and not job.resumes  # The file, which the user may have edited.
    if not (job.kind.adapter and _goes_on(job)) or has_own_history:
        return None
    data = earlier.files.get(SESSION) or earlier.files.get(EARLIER_SESSION, b"")
    session = Session.parse(data)
    agents = (job.kind.adapter, *job.kind.fallback_agents)
    if not session or (job.substrate == "gha" and not session.origin.sandboxed):  # It may hold any file of the user's.
        return None
    return data if session.origin.agent in agents else None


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
    inputs |= under(files, EARLIER_SESSION, ACCEPTED_PATCH, THREAD, TASK_TEXT)
    if not job.continues:
        return prompt, inputs | {ACCEPTED: b""}
    result = _last_result(job, files)
    if result and result.status == "done":
        inputs[ACCEPTED] = b""
    if result and job.resumes:
        inputs[LAST_WORDS] = result.output.encode()
    if result and result.own_files:
        pieces = split_patch(files.get(earlier_patch(job.continues), b""))
        own = (piece for piece in pieces if file_of(piece) in result.own_files and b"\nnew file mode " in piece)
        inputs[OWN_WORK] = b"".join(own)
    if not (_goes_on(job) or job.checks_only):  # A lead's child has its lead's files.
        return prompt, inputs
    outputs = earlier_output(job.continues)
    return prompt, inputs | {OUTPUT + name.removeprefix(outputs): data for name, data in under(files, outputs).items()}


def _given_patches(job: Job, files: Mapping[str, bytes]) -> list[bytes]:
    return [patch for job_id in job.builds_on if (patch := files.get(earlier_patch(job_id)))]


def _goes_on(job: Job) -> bool:
    """Return whether the job carries on the work of the one that it `continues`, and not only starts from its code."""
    return job.resumes or job.round > 1


def _joined(patches: list[bytes]) -> bytes:
    return b"".join(dict.fromkeys(piece for patch in patches for piece in split_patch(patch)))


def _last_result(job: Job, files: Mapping[str, bytes]) -> Result | None:
    data = files.get(earlier_result(job.continues)) if job.continues else None
    return Result.model_validate_json(data) if data else None
