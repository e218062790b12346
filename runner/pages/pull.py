"""What a pull request says: its title, its description, its commits' messages and the verdict's status."""

import re
from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import NamedTuple

from runner.contract.pull import PullPlan
from runner.contract.record import Record
from runner.contract.result import Result, Usage
from runner.pages import sections
from runner.pages.inert import closing_nothing, inert
from runner.pages.markdown import JOINER, clip, code, folded, page, plain, prose, table
from runner.pages.words import VERDICTS, dollars, job_link, state, tokens, verdict

STATUS_CONTEXT = "branchrun"
TITLE_LENGTH = 72
DESCRIPTION_BYTES = 12_000
LISTED_ROUNDS = 20
END = "<!-- branchrun end -->"
_REPORT = re.compile(r"""(?im)^[ \t>*`-]*(?:json\s*)?\{\s*["']?(?:status|summary|title|description)\b""")


class Status(NamedTuple):
    state: str
    description: str


def start_mark(thread: str) -> str:
    return f"<!-- branchrun {thread} -->"


def made_by(job_id: str) -> str:
    """Return the words by which a job's commit is known."""
    return f"Made by branchrun job {job_id},"


def stated(result: Result, name: str) -> str:
    """Return a text field of the object that closes the answer."""
    values = (value for key, value in (result.data or {}).items() if key.lower() == name)
    return next((value.strip() for value in values if isinstance(value, str)), "")


def answer_in_words(result: Result) -> str:
    """Return the answer without the report that closes it."""
    reports = list(_REPORT.finditer(result.output)) if result.data else []
    words = result.output[: reports[-1].start()] if reports else result.output
    return words.strip() or result.summary


def _authored(rounds: Sequence[Record]) -> list[Result]:
    """Return the results that an agent has written about its changes, oldest first."""
    by_agents = [each for each in rounds if each.job.kind.uses_model and not each.job.kind.is_script]
    # One that has added nothing to the pull request does not describe it.
    by_agents = [
        e for e in by_agents if not (e.delivery and e.job.pull and e.job.pull.head == (e.delivery.commit or ""))
    ]
    results = [each.result for each in by_agents if each.result and each.result.files_changed]
    return [result for result in results if result.status == "done"] or results[-1:]


def _line(text: str) -> str:
    line = " ".join(text.split()).rstrip(".")
    return plain(line if len(line) <= TITLE_LENGTH else line[: TITLE_LENGTH - 1].rpartition(" ")[0] + "…")


def _first_sentence(result: Result) -> str:
    return re.split(r"(?<=[.!?])\s", stated(result, "summary") or result.summary)[0]


def title(rounds: Sequence[Record], plan: PullPlan) -> str:
    if plan.title:
        return plan.title
    results = _authored(rounds)
    said = [*(stated(result, "title") for result in reversed(results)), *map(_first_sentence, results[:1])]
    return next(filter(None, map(_line, [*said, rounds[0].job.title])), f"Changes of job {rounds[-1].id}")


def commit_message(rounds: Sequence[Record], plan: PullPlan, *, is_first: bool) -> str:
    """Return the message for the last of these rounds."""
    job, subject = rounds[-1].job, title(rounds, plan)
    if not is_first:
        own = [*map(_first_sentence, _authored(rounds[-1:])), job.title]
        subject = f"Merge {plain(plan.base or '')}" if plan.merges else next(filter(None, map(_line, own)), subject)
    return f"{subject}\n\n{made_by(job.id)} of kind {job.kind.kind}.\n"


def commit_status(result: Result, *, same_files: bool) -> Status | None:
    """Return the verdict as a status. It is a success only for a commit with the very files that were checked."""
    if not (check := result.verification):
        return None
    name = check.verdict or ("passed" if check.passed else "failed")
    if not check.passed:
        return Status("failure", f"{name}: {VERDICTS.get(name, '')}")
    if not same_files:
        return Status("pending", f"{name}, but on other files. Run: branchrun continue {result.task_id} --rebase")
    return Status("success", f"{name}: {VERDICTS.get(name, '')}")


def _closes(rounds: Sequence[Record], plan: PullPlan) -> Sequence[str]:
    job = rounds[-1].job
    if plan.closes is not None or not job.subject or job.subject.is_pull:
        return plan.closes or ()
    is_here = job.repo and (job.repo.name or "").lower() == job.subject.repo.lower()
    return [f"#{job.subject.number}" if is_here else str(job.subject)]


def _description(rounds: Sequence[Record], result: Result) -> str:
    if not (results := _authored(rounds)):
        return prose(clip(result.summary, 4000))
    given = filter(None, (stated(each, "description") for each in reversed(results)))
    return inert(clip(next(given, None) or answer_in_words(results[0]), DESCRIPTION_BYTES))


def _rounds(rounds: Sequence[Record], links: Sequence[str]) -> str | None:
    if len(rounds) == 1:
        return None
    rows = [
        (link, state(each.status, each.result.reason), code(clip(each.result.summary, 300)), _cost(each.usage))
        for each, link in zip(rounds, links, strict=True)
        if each.result
    ]
    total = reduce(add, (each.usage for each in rounds if each.result))
    header = ("Job", "State", "Summary", "Cost")
    return sections.section("Rounds", table(header, rows[-LISTED_ROUNDS:]), f"In all: {_cost(total)}.")


def _cost(usage: Usage) -> str:
    return f"{dollars(usage.cost_usd)}, {tokens(usage.budget_tokens)} budget tokens"


def _between_marks(text: str) -> str:
    """Keep text from closing an issue, and from passing for a mark, at which a later round would cut its code block."""
    return closing_nothing(text).replace("<!-- branchrun", f"<!-- {JOINER}branchrun").rstrip("\n")


def description(rounds: Sequence[Record], plan: PullPlan, web_url: str | None, *, same_files: bool) -> str:
    """Render the text for the last of these rounds, between marks that let a later round replace it.

    `same_files` says that the pull request's head holds exactly what the check ran on.
    """
    record, result = rounds[-1], rounds[-1].result
    assert result
    links = [job_link(each.id, web_url if each.job.substrate == "gha" else None) for each in rounds]
    model = f", with {code(clip(result.model, 100))}" if result.model else ""
    proof = f", **{verdict(result.verdict)}**" if result.verdict and same_files else ""
    moved = (
        "⏳ **This commit has not been checked.** The check below ran on other files: with work that is not pushed, or "
        f"without commits that are here now. {code(f'branchrun continue {rounds[0].id} --rebase')} checks this one."
    )
    facts = page(
        "**Not all of the job's changes are here.** The notes say why." if result.partial else None,
        sections.verification(result, None if same_files else moved)
        or sections.section("Verification", "No check was run."),
        sections.to_review(result, record.job.kind.tests),
        _rounds(rounds, links) or sections.cost(record),
        sections.notes(result),
        folded("The task", prose(clip(rounds[0].job.excerpt, sections.TASK_BYTES))),
        f"Made by branchrun job {links[-1]} of kind {code(result.kind)}{model}: "
        f"{state(result.status, result.reason)}{proof}.",
    )
    return page(
        start_mark(rounds[0].id),
        _between_marks(_description(rounds, result)),
        "\n".join(f"Fixes {issue}" for issue in _closes(rounds, plan)),
        _between_marks(facts),
        END,
    )


def updated(body: str, ours: str) -> str:
    """Put our new text in place of the old, and keep what people have written around it."""
    before, start, rest = body.partition(ours.partition("\n")[0])
    _, end, after = rest.partition(END)
    if start and end:
        return before + ours.rstrip("\n") + after
    return page(body.rstrip(), ours.rstrip("\n"))
