"""The rounds that a pull request leads to: from its review, onto its base's tip, and by a poll."""

from collections.abc import Mapping
from typing import Any

from dispatcher.config.userfiles import validate
from dispatcher.jobs.pulls.feedback import Feedback
from dispatcher.jobs.pulls.reviews import read_feedback
from dispatcher.spawn.going_on import GoingOn
from dispatcher.spawn.inputs import read_task
from dispatcher.spawn.kit import Kit
from dispatcher.spawn.recheck import checking_kind
from dispatcher.spawn.request import Request
from dispatcher.spawn.review import Review, review_of
from dispatcher.spawn.rounds import last_round, last_with_agent, next_round
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.contract.kind import Kind
from runner.errors import BadInput

REBASE = "Bring the thread's changes onto the tip of {branch}"


def asked_round(
    service: Service, entry: Entry, task: str | None, options: Mapping[str, Any], *, from_review: bool, rebase: bool
) -> Request:
    """Return the request for `continue` with --from-review, --rebase or both. A task comes first, as the user's."""
    given, last = validate(Request, {**options, "task": task}, None), last_round(service, entry)
    if given.repo:
        raise BadInput("--from-review and --rebase choose the code themselves. Leave out --repo.")
    own = read_task(given, service.folder)[0] if task is not None or given.task_file else ""
    going_on, fields = GoingOn(service, last), {**options, "task_file": None}
    texts = [own]
    if from_review:
        pull, answered = going_on.open_pull("--from-review"), going_on.thread.answered
        if not (feedback := read_feedback(going_on.api, pull).for_user(answered)).keys:
            raise BadInput(
                f"{pull.url} has no open review comment and no failed check. Give `continue` a task instead."
            )
        review = review_of(going_on.api, going_on.earlier.job, pull.number, feedback, answered)
        texts, fields = [own, review.task], fields | _fields_of(review)
    if going_on.pull and going_on.pull.state == "open":
        going_on.leave_failures(but_questions=not rebase)
    elif going_on.plan and not own and last.reason not in (None, "verify"):  # Its check alone would publish it.
        raise BadInput(f"Job {last.id} has failed, so its work is not ready to be moved. Resume or continue it first.")
    start = going_on.start(given, given.substrate or last.substrate, lambda: (None, {}), rebase=rebase)
    assert start.moved and start.moved.repo
    moving = REBASE.format(branch=start.moved.repo.branch)
    is_only_move = not any(texts)
    if is_only_move:
        texts = [
            f"{moving}: resolve the conflicts, and change nothing else." if start.moved.conflicts else f"{moving}."
        ]
    request = next_round(service, last, "\n\n".join(filter(None, texts)), **fields, start=start)
    assert isinstance(request.kind, Kind)
    if from_review and request.kind.is_script:
        raise BadInput(f"Kind {request.kind.kind} would run the comments as a script. Choose an agent with --kind.")
    if not is_only_move or start.moved.conflicts:
        return request
    no_agent = dict.fromkeys(("budget_tokens", "budget_usd", "model", "stake", "binary_override", "lead_config"))
    no_agent |= {"fix_rounds": 0, "max_depth": 0, "input_at": (), "checks_only": True, "task": texts[0]}
    kind = checking_kind(request.kind, going_on.earlier.record)
    return request.model_copy(update=no_agent | {"kind": kind})


def automatic_round(service: Service, going_on: GoingOn, feedback: Feedback) -> Request:
    """Return the request for what is new in the feedback. It needs nothing of the machine that spawned the thread."""
    last, plan, pull = going_on.entry, going_on.plan, going_on.open_pull("--follow-up")
    assert plan
    going_on.leave_failures(but_questions=True)
    if (delivery := going_on.earlier.record.delivery) and delivery.changes_workflows:
        raise BadInput(f"It would hold the last round's change, and be refused too. {delivery.error}")
    record = last_with_agent(service, going_on.last)
    job = record.job
    files = service.substrate(last.state_repo).store.files(record) if job.kind.skills else {}
    review = review_of(going_on.api, job, pull.number, feedback.for_poll(plan.answered), plan.answered)
    fields = _fields_of(review) | {
        "kit": Kit.of(job, files, plan.holds),
        "automatic": True,
        "follow_up": plan.follow_up - 1,
        "unconfined": job.unconfined == "chosen",
        # What the thread has read so far was approved, or it would not have run.
        "vouched": None if review.outside_text == "review" else "--follow-up",
    }
    start = going_on.start(Request(), last.substrate, lambda: (None, {}))
    return next_round(service, last, review.task, **fields, start=start)


def _fields_of(review: Review) -> dict[str, Any]:
    return {"excerpt": review.excerpt, "answers": review.keys, "outside_text": review.outside_text}
