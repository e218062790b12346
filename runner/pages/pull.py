"""The description of a job's pull request."""

from runner.contract.record import Record
from runner.pages import sections
from runner.pages.markdown import clip, code, page, prose
from runner.pages.words import job_link, state, verdict


def pull_request_body(record: Record, web_url: str | None, *, same_files: bool) -> str:
    """Render a pull request's text.

    `same_files` says that the branch that it targets holds exactly what the job started from.
    """
    result = record.result
    assert result
    model = f", with {code(clip(result.model, 100))}" if result.model else ""
    moved = "It ran on other files than these: the job started from another commit, or from work that is not pushed."
    return page(
        f"Made by branchrun job {job_link(record.id, web_url)} of kind {code(result.kind)}{model}: "
        f"{state(result.status, result.reason)}{f', **{verdict(result.verdict)}**' if result.verdict else ''}.",
        "**Not all of the job's changes are here.** The notes say why." if result.partial else None,
        sections.section("Summary", prose(clip(result.summary, 4000))),
        sections.task(record),
        sections.verification(result) or sections.section("Verification", "No check was run."),
        moved if result.verification and not same_files else None,
        sections.to_review(result),
        sections.cost(record),
        sections.notes(result),
    )
