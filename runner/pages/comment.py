"""The one comment that a job leaves on an issue or a pull request.

It starts with our own words, so it is never a `/branchrun` command.
"""

from runner.contract.pull import Delivery
from runner.contract.record import Record
from runner.pages.inert import inert
from runner.pages.markdown import clip, code, page, prose
from runner.pages.pull import answer_in_words
from runner.pages.words import count, dollars, job_link, state, verdict

ANSWER_BYTES = 20_000  # With what makes it inert, it stays below GitHub's 65,536 characters.
REPLY_BYTES = 1_000


def comment(record: Record, delivery: Delivery, web_url: str | None) -> str | None:
    """Render it, unless the pull request that the job has opened says it all."""
    job, result = record.job, record.result
    assert result
    if job.post == "outcome" and delivery.commit:
        return None
    facts = [state(result.status, result.reason), *([verdict(result.verdict)] if result.verdict else [])]
    facts += [dollars(record.usage.cost_usd)] if record.usage.cost_usd else []
    head = f"branchrun job {job_link(job.id, web_url)} of kind {code(job.kind.kind)}: {', '.join(facts)}."
    trouble = delivery.error and page("Its changes were not delivered:", prose(clip(delivery.error, 2000)))
    if job.post and not result.reason:
        return page(head, inert(clip(answer_in_words(result), ANSWER_BYTES)), trouble)
    summary = inert(clip(result.summary, REPLY_BYTES))
    if not (job.pull and job.pull.automatic):
        return page(head, summary)
    left = f"{count(record.rounds_left, 'more round')} may follow."
    if not record.rounds_left or delivery.state in ("closed", "merged"):
        left = f"That was the last automatic round. {code(f'branchrun continue {job.id} --from-review')} goes on."
    has_pushed = delivery.commit and delivery.commit != job.pull.head
    pushed = f"Pushed {delivery.commit}." if has_pushed else "Nothing was pushed."
    return page(head, summary, None if delivery.commit else trouble, f"{pushed} {left}")


def refusal(what: str, why: str) -> str:
    """Render the comment for a job that a poll could not start."""
    return page(f"branchrun could not {what}. Each poll tries again.", prose(clip(why, 2000)))
