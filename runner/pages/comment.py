"""What a job or a poll writes on an issue or a pull request.

It is posted as the token's owner, so it is signed, and a signed comment is never a `/branchrun` command.
"""

from runner.contract.pull import Delivery
from runner.contract.record import Record
from runner.pages.inert import inert
from runner.pages.markdown import clip, code, page, prose
from runner.pages.pull import answer_in_words
from runner.pages.words import count, dollars, job_link, state, verdict

ANSWER_BYTES = 20_000  # With what makes it inert, it stays below GitHub's 65,536 characters.
REPLY_BYTES = 1_000


def signed(text: str, mark: str) -> str:
    return f"{text.rstrip()}\n\n<!-- branchrun {mark} -->"


def is_ours(text: str) -> bool:
    """Return whether a comment is signed. A reply that quotes one has `>` in front of the mark."""
    return "\n<!-- branchrun " in text


def opening(job_id: str, web_url: str | None) -> str:
    return f"branchrun job {job_link(job_id, web_url)} of kind"


def comment(record: Record, delivery: Delivery, web_url: str | None) -> str | None:
    """Render it, unless the pull request that the job has opened says it all."""
    job, result = record.job, record.result
    assert result
    if job.post == "outcome" and delivery.commit:
        return None
    asks = result.reason == "question"
    facts = ["❓ it has a question" if asks else state(result.status, result.reason)]
    facts += [verdict(result.verdict)] if result.verdict else []
    facts += [dollars(record.usage.cost_usd)] if record.usage.cost_usd else []
    head = f"{opening(job.id, web_url)} {code(job.kind.kind)}: {', '.join(facts)}."
    has_pushed = delivery.commit and delivery.commit != (job.pull and job.pull.head)
    if result.reason and not asks:
        said = prose(clip(result.summary, REPLY_BYTES))
    elif has_pushed and not job.post:
        said = inert(clip(result.summary, REPLY_BYTES))
    else:  # The answer is all that there is.
        words = answer_in_words(result)
        question = result.summary if asks and result.summary not in words else None
        said = inert(page(clip(words, ANSWER_BYTES if job.post else 4 * REPLY_BYTES), question))
    trouble = None
    if delivery.error and not delivery.commit:
        trouble = page("Its changes were not delivered:", prose(clip(delivery.error, 2000)))
    if not (job.pull and job.pull.automatic):
        return page(head, said, trouble)
    left = f"{count(record.rounds_left, 'more round')} may follow."
    if not record.rounds_left or delivery.state in ("closed", "merged"):
        left = f"That was the last automatic round. {code(f'branchrun continue {job.id} --from-review')} goes on."
    elif asks:
        left = f"Answer with a comment that starts with {code('/branchrun')}. {left}"
    return page(head, said, trouble, f"{f'Pushed {delivery.commit}' if has_pushed else 'Nothing was pushed'}. {left}")


def waits(job_id: str, why: str | None) -> str:
    """Render the comment for a job that a poll has started, and that is held."""
    return page(f"The next job waits for {code(f'branchrun approve {job_id}')}.", why and prose(clip(why, 500)))


def refusal(what: str, why: str) -> str:
    """Render the comment for a job that a poll could not start."""
    return page(f"branchrun could not {what}. Each poll tries again.", prose(clip(why, 2000)))
