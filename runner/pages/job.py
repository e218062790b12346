"""A job branch's README.md and commit subjects. They are made for every commit, from the record alone."""

import shlex
from pathlib import PurePath
from urllib.parse import quote

from runner.contract.files import LATE_RESULT, OUTPUT, PATCH, PROMPT, RESULT, STDERR, STDOUT, TRANSCRIPT
from runner.contract.record import Record
from runner.contract.result import Result
from runner.pages import sections
from runner.pages.markdown import block, clip, code, page, plain, prose
from runner.pages.words import SIGNS, clock, commands_of, count, job_link, moment, verdict

WAITS_FOR = {
    "approval": "approval",
    "dependency": "the jobs that it comes after",
    "slot": "a free slot in its group",
    "budget": "room in the day's budget",
    "rate_limit": "a provider's usage limit to reset",
    "variables": "the values of its variables",
    "runner": "a runner",
}
LINKED_JOBS = 8
LISTED_COMMANDS = 10


def commit_subject(record: Record) -> str:
    return f"{_news(record)} · {record.job.kind.kind}: {plain(record.job.title)}"


def _news(record: Record) -> str:
    if record.late_result:
        return "Keep a late result"
    if delivery := record.delivery:
        return "Note a failed delivery" if delivery.problem else "Note the delivery"
    if result := record.result:
        files = len(result.files_changed)
        return ", ".join([_outcome(result), *([f"{count(files, 'file')} changed"] if files else [])])
    if record.cancel:
        return "Cancel requested"
    if record.claim:
        steps = record.progress.timeline if record.progress else ()
        return f"Running, at {clock(steps[-1].seconds)}" if steps else "Running"
    if record.reason != "runner":
        return f"Waiting for {record.reason}"
    return "Approved and queued" if record.last("approved") else "Queued"


def _outcome(result: Result) -> str:
    if result.dry_run:
        return "Dry run"
    ending = f"Failed ({result.reason})" if result.reason else "Done"
    return f"{ending}, {verdict(result.verdict)}" if result.verdict else ending


def job_page(record: Record, patch: bytes | None, web_url: str | None) -> str:
    """Render a job's page. Links are absolute where the repo has a page, since a run's summary shows the same text."""
    job, result = record.job, record.result

    def file(name: str, label: str | None = None) -> str:
        folder = f"{web_url}/blob/job/{job.id}/" if web_url else ""
        return f"[{label or code(name)}]({folder}{quote(name)})"

    links = [file(PROMPT, "Prompt")]
    if record.progress or (result and result.timeline):
        links += [file(TRANSCRIPT, "Transcript")] if job.has_transcript else []
        links += [file(STDOUT, "Log"), file(STDERR, "Error log")]
    links += [file(RESULT, "Result")] if result else []
    links += [file(LATE_RESULT, "Late result")] if record.late_result else []
    links += [f"[Workflow run]({record.claim.run_url})"] if record.claim and record.claim.run_url else []
    links += [f"[All jobs]({web_url}/tree/ledger)"] if web_url else []

    outcome: list[str | None] = []
    if result:
        paths = (OUTPUT + name for name in result.output_files[: sections.LISTED_FILES])
        outputs = [file(path if len(path) < 200 else OUTPUT.removesuffix("/"), code(clip(path, 200))) for path in paths]
        outcome = [
            sections.answer(result, file(RESULT)),
            sections.changes(result, patch, file(PATCH)),
            sections.verification(result),
            sections.to_review(result, job.kind.tests),
            sections.section("Output files", sections.listed(outputs, len(result.output_files))) if outputs else None,
            sections.notes(result),
        ]
    heading = _outcome(result) if result else record.status.capitalize()
    return page(
        f"# {SIGNS[record.status]} {heading} · {code(job.id)}",
        _situation(record),
        _undelivered(record),
        "\n".join(f"- {fact}" for fact in _facts(record, web_url)),
        " · ".join(links),
        sections.task(record),
        *outcome,
        sections.cost(record),
        sections.timeline(record),
        sections.section("Next", block("\n".join(_commands(record)), "sh")),
    )


def _situation(record: Record) -> str | None:
    """Return why the job is not simply done."""
    if result := record.result:
        if result.would_invoke:
            return f"Nothing was started. It would run:\n\n{prose(clip(shlex.join(result.would_invoke), 2000))}"
        return prose(clip(result.summary, 2000)) if result.reason else None
    if record.cancel:
        return "**It was asked to stop.** The work so far will be kept."
    if record.claim:
        return None
    why = f" {code(clip(record.why_waiting, 400))}" if record.why_waiting else ""
    return f"**It waits for {WAITS_FOR[str(record.reason)]}.**{why}"


def _undelivered(record: Record) -> str | None:
    error = record.delivery and record.delivery.problem
    return f"**Not everything has reached GitHub.**\n\n{prose(clip(error, 2000))}" if error else None


def _facts(record: Record, web_url: str | None) -> list[str]:
    job, result = record.job, record.result
    who = [f"**Kind** {code(job.kind.kind)}"]
    if model := (result and result.model) or job.kind.model:
        who.append(f"with {code(clip(model, 100))}")
    who.append("on GitHub Actions" if job.substrate == "gha" else "run locally")
    who += ["**without a sandbox**"] if result and result.sandbox == "none" else []
    facts = [", ".join(who)]

    if repo := job.repo:
        name = code(clip(repo.name or PurePath(repo.path or "").name, 150))
        at = f" at {code(repo.base[:12])}" if repo.base else ""
        branch = f", branch {code(clip(repo.branch, 100))}" if repo.branch else ""
        folder = f", in {code(clip(repo.folder, 150))}" if repo.folder else ""
        facts.append(f"**Code** {name}{at}{branch}{folder}")

    if (plan := record.pull) and plan.url:
        ending = (
            f", {record.delivery.state}" if record.delivery and record.delivery.state in ("closed", "merged") else ""
        )
        facts.append(f"**Pull request** [#{plan.number}]({quote(plan.url, safe=':/')}){ending}")
    facts += [f"**{what}** {code(clip(command, 600))}" for what, command in commands_of(job)[:LISTED_COMMANDS]]
    if result and result.started_at:
        took = clock((result.finished_at - result.started_at).total_seconds())
        facts.append(f"**Started** {moment(result.started_at)}, took {took}")
    elif record.claim and not result:
        facts.append(f"**Started** {moment(record.claim.started_at)}, may take {clock(job.limits.timeout)}")
    else:
        cap = f", with a cap of {record.limits.budget_tokens:,} tokens" if record.limits.budget_tokens else ""
        facts.append(f"**Spawned** {moment(job.created)}{cap}")
    if (approval := record.last("approved")) and approval.by:
        facts.append(f"**Approved** by {code(clip(approval.by, 100))}")

    elif job.vouched:
        facts.append(f"**Approved** beforehand, by {code(clip(job.vouched, 100))}")
    if job.group:
        facts.append(f"**Group** {code(job.group)}" + (f", as {code(job.name)}" if job.name else ""))
    if job.thread:
        facts.append(f"**Thread** {code(job.thread)}, round {job.round}")
    if job.after:
        more = f" and {len(job.after) - LINKED_JOBS:,} more" if len(job.after) > LINKED_JOBS else ""
        facts.append(f"**After** {', '.join(job_link(other, web_url) for other in job.after[:LINKED_JOBS])}{more}")
    related = {
        "Checks" if job.checks_only else "Continues": None if job.resumes else job.continues,
        "Resumes": job.resumes and job.continues,
        "Retries": None if job.retry_of == job.continues else job.retry_of,
        "Spawned by": job.lead,
    }
    return facts + [f"**{relation}** {job_link(other, web_url)}" for relation, other in related.items() if other]


def _commands(record: Record) -> list[str]:
    result, repo = record.result, record.job.repo
    if not result:
        verbs = ["approve {}", "reject {}"] if record.held else ["wait {}", "logs {} --follow", "cancel {}"]
    elif result.dry_run:
        verbs = ["result {} --json"]
    elif result.reason == "question" and not result.partial:
        verbs = ["continue {} 'Your answer'", "logs {}", *(["diff {}"] if result.files_changed else [])]
    else:
        verbs = ["resume {}"] if result.resumable else []
        verbs += ["logs {}", "retry {}"] if result.reason else ["result {}"]
        if result.partial:
            has_rest = result.files_changed and PATCH not in result.withheld
            verbs += ["diff {}", "apply {} --partial"] if has_rest else []
        else:
            verbs += ["diff {}", "apply {}"] if result.files_changed else []
            may_pull = result.files_changed and repo and repo.name and not (result.reason or record.is_delivered)
            verbs += ["pr {}"] if may_pull else []
            verbs += ["continue {} --from-review"] if record.is_delivered else []
            verbs += ["verify {} --may-edit-tests"] if result.reason and result.verdict == "tests_changed" else []
            verbs += [] if record.job.checks_only else ["continue {} 'What to do next'"]
    commands = [f"branchrun {verb.format(record.id)}" for verb in verbs]
    if result and result.files_changed and not result.partial and (check := record.job.suggested_check):
        commands.append(f"branchrun verify {record.id} --verify {shlex.quote(check)}")
    return commands
