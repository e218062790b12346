"""Running a job that is kept from its repo's code, while the changes of earlier steps pass by it.

The agent works in an empty folder. Afterwards a checkout that no command sees joins the earlier changes and its files.
"""

from dataclasses import replace

from runner.box.layout import Layout
from runner.contract.files import EARLIER, OUTPUT, PATCH, RESULT, earlier_patch, is_code, under
from runner.contract.job import Repo
from runner.contract.result import Result
from runner.contract.secrets import Redactor
from runner.errors import BranchrunError
from runner.stop import JobFailure
from runner.work.checkout import Checkout
from runner.work.execute import Assignment, execute
from runner.work.harvest import Harvest, harvest
from runner.work.spool import Spool

NOTE = "It has the open network, so it got none of the repo's code. --repo gives it to such a job."
OWN_FILES = "workspace.patch"
_OF_THE_PATCH = ("files_changed", "lines_added", "lines_removed")


def execute_without_code(assignment: Assignment) -> Result:
    job, spool = assignment.job, Spool(assignment.folder / "spool")
    code = {name: data for name, data in assignment.files.items() if is_code(name)}
    others = {name: data for name, data in assignment.files.items() if name not in code}
    empty = Repo(folder=job.repo.folder if job.repo else "")
    result = execute(replace(assignment, job=job.model_copy(update={"repo": empty}), files=others))
    result = result.model_copy(update={"notes": (NOTE, *result.notes)})

    own = spool.log(PATCH)
    if own:  # Patches are applied in the order of their names.
        code[earlier_patch("9999")] = own
    try:
        if under(code, EARLIER):
            joined = _join(assignment, code, spool)
            result = result.model_copy(update={name: getattr(joined, name) for name in _OF_THE_PATCH})
    except (JobFailure, BranchrunError, OSError) as error:
        result = _with_own_files_apart(result, own, spool, Redactor.for_job(job, assignment.environ).text(str(error)))
    result = Result.model_validate(dict(result))
    spool.write(RESULT, result.to_bytes())
    return result


def _join(assignment: Assignment, code: dict[str, bytes], spool: Spool) -> Harvest:
    layout = Layout(assignment.folder.resolve() / "passing")
    layout.create()
    checkout = Checkout(assignment.job, layout)
    checkout.fetch(code, assignment.environ, assignment.stop)
    checkout.fill_for_agent()
    (spool.folder / PATCH).unlink(missing_ok=True)
    joined = harvest(layout, spool, Redactor(()))  # Each of the patches has been searched for secrets.
    if joined.losses:
        raise BranchrunError(" ".join(joined.losses))
    return joined


def _with_own_files_apart(result: Result, own: bytes, spool: Spool, why: str) -> Result:
    """Fail the job, and keep what it wrote as an output file. A job with no patch hands on those it was given."""
    (spool.folder / PATCH).unlink(missing_ok=True)
    summary, outputs = f"The changes of earlier steps could not be passed on. {why}", result.output_files
    if own:
        Spool(spool.folder / OUTPUT).write(OWN_FILES, own)
        summary, outputs = f"{summary} The job's own files are in {OUTPUT}{OWN_FILES}.", (*outputs, OWN_FILES)
    fields = {"status": "failed", "reason": result.reason or "checkout", "output_files": outputs}
    fields |= {"summary": f"{result.summary} {summary}" if result.reason else summary}
    return result.model_copy(update=fields | {name: Result.model_fields[name].default for name in _OF_THE_PATCH})
