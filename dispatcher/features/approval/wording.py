"""What an approval issue says. Whatever a user or an agent wrote is shown as code."""

from collections import Counter
from collections.abc import Callable, Sequence

from runner.contract.files import PROMPT
from runner.contract.job import EXCERPT_LENGTH
from runner.contract.record import Record
from runner.pages.markdown import block, code, prose

# GitHub refuses a body of more than 65,536 characters.
ROOM = 50_000
COMMAND_LENGTH = 1000


def title(records: Sequence[Record]) -> str:
    job = records[0].job
    if len(records) > 1:
        return f"Approve {len(records)} jobs of group {code(job.group or '')}"
    return f"Approve job {job.id}: {code(job.title)}"[:250]


def question(
    records: Sequence[Record], task_of: Callable[[Record], str], approvers: Sequence[str], web_url: str
) -> str:
    who = ", ".join(f"@{name.lstrip('@')}" for name in approvers) or "The owner of this repo"
    what = "this job" if len(records) == 1 else f"all {len(records)} jobs"
    parts = [f"{who}: comment `/approve` to start {what}, or `/reject`. A note may follow the word."]
    for shown, record in enumerate(records):
        section = _section(record, task_of(record).strip(), web_url)
        if sum(map(len, parts)) + len(section) > ROOM:
            parts.append(
                f"**{len(records) - shown} more did not fit here, and your comment decides them too.** "
                f"They are on the [job branches]({web_url}/branches/all?query=job/)."
            )
            break
        parts.append(section)
    return "\n\n".join(parts)


def _section(record: Record, task: str, web_url: str) -> str:
    job, hold = record.job, record.last("held")
    limits = [f"{job.limits.budget_tokens:,} tokens", f"{job.limits.timeout:,} s"]
    limits += [f"${job.limits.budget_usd:.2f}"] if job.limits.budget_usd else []
    facts = {
        "Held": code(_short(hold.detail or "")) if hold else "",
        "Kind": code(job.kind.kind),
        "Caps": ", ".join(limits),
        "Levels of children": str(job.limits.max_depth or ""),
        "Repo": code(job.repo.name or "") if job.repo else "",
        "Hosts": code(_short(" ".join(job.policy.hosts))),
        "Hosts with rules": code(_short(" ".join(job.policy.ruled_hosts))),
        "Secrets": code(_short(" ".join(job.kind.secrets))),
        "Variables": code(_short(" ".join(map("=".join, job.kind.env.items())))),
        "Setup": code(_short(job.shown_setup or "")),
        "Services": code(_short(" & ".join(job.kind.services or ()))),
        "Verify": code(_short(job.kind.verify or "")),
    }
    parts = [
        f"### [{code(job.id)}]({web_url}/tree/job/{job.id})",
        "\n".join(f"- {name}: {value}" for name, value in facts.items() if value),
        block(task[:EXCERPT_LENGTH]),
    ]
    rest = task[EXCERPT_LENGTH:]
    if rest and job.round > 1:  # What a later round is asked to do comes after its history.
        parts += ["It ends with:", block(rest[-EXCERPT_LENGTH:])]
    warning = "**The task goes on.** " if rest else ""
    parts.append(f"{warning}Read [the whole prompt]({web_url}/blob/job/{job.id}/{PROMPT}).")
    return "\n\n".join(parts)


def _short(text: str) -> str:
    return text if len(text) <= COMMAND_LENGTH else f"{text[:COMMAND_LENGTH]}… (cut)"


def outcome(records: Sequence[Record]) -> str:
    """Return the comment that an issue is closed with."""
    counts = Counter(map(_decision, records))
    lines = [f"{line} ({count} of {len(records)})" if len(counts) > 1 else line for line, count in counts.items()]
    return "\n\n".join(lines)[:ROOM] or "Nothing waits for approval here any more."


def no_approver(login: str) -> str:
    return f"{code(login)} is no approver, so nothing was decided. `approvers` in branchrun/config.yaml lists them."


def nothing_held(issue: int) -> str:
    return f"No held job belongs to issue {issue}, so nothing was decided. `branchrun list` shows which jobs are held."


def trouble(cause: str) -> str:
    """Return the reply to a comment that met an error, whether before or after the decision was recorded."""
    return (
        f"That comment met an error:\n\n{prose(_short(cause))}\n\n"
        "Once that has passed or is mended, comment again, or use `branchrun approve` or `branchrun reject`. "
        "A decision that was already recorded stands."
    )


def not_sent(job_id: str, cause: str) -> str:
    return (
        f"The approval is recorded, but no run could be asked for yet:\n\n{prose(_short(cause))}\n\n"
        f"Job {code(job_id)} stays queued. Once that is mended, the next poll starts it."
    )


def not_started(job_id: str, cause: str) -> str:
    return (
        f"The approval is recorded, but job {code(job_id)} could not be started:\n\n{prose(_short(cause))}\n\n"
        f"Once that is mended, {code(f'branchrun retry {job_id}')} starts it again."
    )


def _decision(record: Record) -> str:
    if not (event := record.last("approved", "rejected") or record.cancel):
        return "Ended before anyone decided."
    verb = "Cancelled" if event.type == "cancel" else event.type.capitalize()
    return f"{verb} by {code(event.by or 'nobody known')}" + (
        f": {code(_short(event.detail))}" if event.detail else "."
    )
