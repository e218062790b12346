"""What a workflow run shows of the jobs that it was asked to run: its colour, and advice after a re-run.

A lead's children are not among them. The lead answers for those, and may well succeed where one has failed.
"""

from collections.abc import Mapping

from runner.contract.record import Record
from runner.pages.markdown import code, page
from runner.pages.words import job_link, state


def makes_red(record: Record | None, *, is_passed_over: bool) -> bool:
    """Return whether a job fails its run. `is_passed_over` says that the run is a re-run, and did not take the job."""
    if is_passed_over:  # A re-run replaces the run's colour, so it needs proof of success.
        return not (record and record.status == "done")
    # Whoever has cancelled a job needs no mail about that.
    return bool(record and record.status == "failed" and not (record.reason == "cancelled" and record.cancel))


def rerun_page(passed_over: Mapping[str, Record | None], web_url: str | None) -> str:
    lines = [f"- {job_link(job_id, web_url)} {_advice(job_id, record)}" for job_id, record in passed_over.items()]
    return page("# A re-run does not start a job again", "Each job runs at most once.", "\n".join(lines))


def _advice(job_id: str, record: Record | None) -> str:
    def command(verb: str) -> str:
        return code(f"branchrun {verb} {job_id}")

    if not record:
        return f"has no branch that this run can read. {command('status')} says what became of it."
    situation, retry = f"is {state(record.status, record.reason)}.", f"{command('retry')} starts it over."
    if not record.result:
        return f"{situation} {command('status')} brings that up to date. If it has failed, {retry}"
    if record.result.reason == "question":
        return f"{situation} {command('continue')} takes your answer."
    if record.result.resumable:
        return f"{situation} {command('resume')} goes on from its work, and {retry}"
    return f"{situation} {retry}"
