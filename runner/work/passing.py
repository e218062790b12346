"""Running a job that is kept from its repo's code, while the changes of earlier steps pass by it.

The agent works in an empty folder. Afterwards a checkout that no command sees joins the earlier changes and its files.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from runner.admit.handover import OWN_WORK
from runner.box.layout import Layout
from runner.contract.files import EARLIER, INPUT_PATCH, OUTPUT, PATCH, is_code, under
from runner.contract.job import Job, Repo
from runner.contract.patches import file_of, split_patch
from runner.contract.result import Result
from runner.contract.secrets import Redactor
from runner.errors import BranchrunError
from runner.git import GitError
from runner.pages.words import some
from runner.stop import JobFailure, Stop
from runner.work.checkout import Checkout
from runner.work.harvest import Harvest, harvest
from runner.work.spool import Spool

NOTE = "It has the open network, so it got none of the repo's code. --repo gives it to such a job."
OWN_FILES = "workspace.patch"


def without_code(job: Job, files: Mapping[str, bytes]) -> tuple[Job, dict[str, bytes]]:
    """Return the job and its input as its box is to see them."""
    empty = Repo(folder=job.repo.folder if job.repo else "")
    inputs = {name: data for name, data in files.items() if not is_code(name)}
    return job.model_copy(update={"repo": empty}), inputs | {INPUT_PATCH: files.get(OWN_WORK, b"")}


def pass_on(job: Job, files: Mapping[str, bytes], folder: Path, environ: Mapping[str, str], result: Result) -> Result:
    """Put the earlier changes into the spool's patch, and return the result that says so."""
    spool, fields = Spool(folder / "spool"), dict(result) | {"notes": (NOTE, *result.notes)}
    code = {name: data for name, data in files.items() if is_code(name)}
    own, before = spool.log(PATCH), map(file_of, split_patch(files.get(OWN_WORK, b"")))
    try:
        if own or under(code, EARLIER):
            fields |= _of_the_patch(_join(job, code, own, folder, environ))
            fields["own_files"] = sorted({*before, *result.files_changed} & {*fields["files_changed"]})
    except (JobFailure, BranchrunError, OSError) as error:
        why = Redactor.for_job(job, environ).text(f"Its files could not be joined with the code. {error}")
        fields |= {"status": "failed", "reason": result.reason or "checkout"}
        fields["summary"] = f"{result.summary} {why}" if result.reason else why
        fields |= set_apart(spool, own, fields)
    return Result.model_validate(fields)


def set_apart(spool: Spool, own: bytes, fields: Mapping[str, Any]) -> dict[str, Any]:
    """Keep a failed job's own patch as an output file, and return the fields of its result that this changes.

    With no patch, a failed job hands on those that it was given.
    """
    (spool.folder / PATCH).unlink(missing_ok=True)
    if not own:
        return _of_the_patch(Harvest())
    Spool(spool.folder / OUTPUT).write(OWN_FILES, own)
    note = f"The files that the job wrote are in {OUTPUT}{OWN_FILES}."
    listed = {"output_files": (*fields["output_files"], OWN_FILES), "notes": (*fields["notes"], note)}
    return _of_the_patch(Harvest()) | listed


def _join(job: Job, code: Mapping[str, bytes], own: bytes, folder: Path, environ: Mapping[str, str]) -> Harvest:
    layout, spool = Layout(folder.resolve() / "passing"), Spool(folder / "spool")
    layout.create()
    checkout = Checkout(job, layout)
    checkout.fetch(code, environ, Stop())
    try:
        checkout.latest = checkout.mirror.patched(checkout.latest, own)
    except GitError as error:
        taken = some([line.removeprefix("error: ").rpartition(": ")[0] for line in error.stderr.splitlines()])
        raise BranchrunError(f"It wrote {taken}, which the repo has too. Have it choose another name.") from error
    checkout.fill_for_agent()
    (spool.folder / PATCH).unlink(missing_ok=True)
    joined = harvest(layout, spool, Redactor(()))  # Each of the patches has been searched for secrets.
    if joined.losses:
        raise BranchrunError(" ".join(joined.losses))
    return joined


def _of_the_patch(found: Harvest) -> dict[str, Any]:
    return {name: found.fields(Redactor(()))[name] for name in ("files_changed", "lines_added", "lines_removed")}
