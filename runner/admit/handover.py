"""What a job gets from the jobs it comes after: their answers and their changes."""

import shlex
from collections.abc import Mapping

from runner.contract.files import CODE_FILES
from runner.contract.job import Job
from runner.contract.record import Record
from runner.contract.result import Result
from runner.store.jobs import JobStore

INPUT = "$INPUT"
ACCEPTED = "earlier/accepted"  # Among a job's inputs if the earlier changes come from jobs that are done.


def handed_on(job: Job, earlier: Record, store: JobStore) -> dict[str, bytes]:
    """The files that a done job adds to the branch of one that comes after it."""
    assert earlier.result
    files = {f"earlier/{earlier.id}.json": earlier.result.to_bytes()}
    if same_repo(job, earlier.job) and earlier.result.partial:
        files[f"earlier/{earlier.id}.withheld"] = b""
    elif same_repo(job, earlier.job) and (patch := store.files(earlier, "changes.patch").get("changes.patch")):
        files[f"earlier/{earlier.id}.patch"] = patch
    return files


def same_repo(one: Job, other: Job) -> bool:
    if not (one.repo and other.repo):
        return one.repo == other.repo
    return one.repo.name == other.repo.name if one.repo.name else one.repo.path == other.repo.path


def prompt_and_inputs(job: Job, files: Mapping[str, bytes]) -> tuple[str, dict[str, bytes]]:
    """From a claimed branch's files: the prompt with the earlier answers in it, and what goes into the box."""
    results = [Result.model_validate_json(files[f"earlier/{job_id}.json"]) for job_id in job.after]
    answers = "\n\n".join(result.output.strip("\n") for result in results)
    prompt = files["prompt.txt"].decode()
    if job.after and job.kind.is_script:
        prompt = f"INPUT={shlex.quote(answers)}; {prompt}"
    else:
        for position in sorted(job.input_at, reverse=True):
            prompt = prompt[:position] + answers + prompt[position + len(INPUT) :]

    inputs = {name: data for name, data in files.items() if name.startswith((*CODE_FILES, "attachments/", "skills/"))}
    patches = [files.get(f"earlier/{job_id}.patch") for job_id in dict.fromkeys([job.continues, *job.after]) if job_id]
    inputs |= {f"earlier/{number:02}.patch": patch for number, patch in enumerate(filter(None, patches), 1)}
    last_round = files.get(f"earlier/{job.continues}.json")
    if not job.continues or (last_round and Result.model_validate_json(last_round).status == "done"):
        inputs[ACCEPTED] = b""
    outputs = outputs_of(job.continues)
    inputs |= {f"output/{name.removeprefix(outputs)}": data for name, data in files.items() if name.startswith(outputs)}
    return prompt, inputs


def outputs_of(job_id: str | None) -> str:
    """Where a job that only checks an earlier one has that job's output files."""
    return f"earlier/{job_id}.output/"
