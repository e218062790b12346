"""How states, amounts and other jobs are named on every page."""

import shlex
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import PurePosixPath

from runner.contract.environment import AUTO
from runner.contract.job import Job
from runner.contract.result import CheckRun
from runner.pages.markdown import code

SIGNS = {"queued": "⏳", "running": "🔄", "done": "✅", "failed": "❌"}
VERDICTS = {
    "proven": "It fails without the change, and passes with it.",
    "still_passes": "It passes, but no run shows that the change is needed. That shows no harm, and nothing more.",
    "no_change": "The patch is empty, and the check passes.",
    "tests_changed": "It passes only because the patch changes existing tests, or how they are run.",
    "failed": "The patch does not pass.",
}
RUNS = {
    "before": "before the change",
    "after": "with the patch, on a clean tree",
    "original_tests": "with the patch, and the tests as they were",
    "added_tests": "with the patch's new tests, and the others as they were",
    "new_tests": "with only the patch's tests",
    "agent_folder": "in the agent's own folder",
}


def state(status: str, reason: str | None) -> str:
    return f"{SIGNS[status]} {status}" + (f" ({reason})" if reason else "")


def verdict(name: str) -> str:
    return "verdict failed" if name == "failed" else name


def outcome(run: CheckRun) -> str:
    """Say how a run ended, to follow the check's name in a sentence."""
    return {
        "passed": "passed",
        "failed": f"failed with exit code {run.exit_code}",
        "setup_failed": f"could not run, since its set-up exited with code {run.exit_code}",
        "timed_out": f"was cut off after {run.seconds:.0f} s",
        "overran": "was stopped for taking too much of the machine",
    }[run.outcome]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str]) -> str:
    first = ", ".join(names[:5]).encode(errors="replace").decode()  # A file's name need not be UTF-8.
    return first + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")


def tokens(number: int | None) -> str:
    return "unknown" if number is None else f"{number:,}"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.4f}"


def clock(seconds: float) -> str:
    minutes, rest = divmod(max(0, round(seconds)), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"


def moment(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def running(binary: str, model: str | None, fix_round: int) -> str:
    """Say which program starts, for the timeline."""
    program = PurePosixPath(binary).name
    if fix_round:
        return f"Running {program} again, fix round {fix_round}"
    return f"Running {program} with {model}" if model else f"Running {program}"


def job_link(job_id: str, web_url: str | None) -> str:
    return f"[{code(job_id)}]({web_url}/tree/job/{job_id})" if web_url else code(job_id)


def became_public(state_repo: str) -> str:
    return (
        f"The state repo {state_repo} is public, so everybody could read the job's code. "
        f"Make it private, or accept that with `branchrun init {state_repo} --public`."
    )


def waits_for_values(names: Sequence[str]) -> str:
    return (
        f"It runs only with the {', '.join(names)} that it was spawned with. Run `branchrun poll` where that is set, "
        "or `cancel` and `retry` it to use another value."
    )


def terms_of(job: Job, model: str | None) -> str:
    """Say where a dry run's job would run, and within which limits."""
    limits = job.limits
    terms = [f"a timeout of {clock(limits.timeout)}"]
    if job.is_capped and limits.budget_tokens:
        in_dollars = f" or {dollars(limits.budget_usd)}" if limits.budget_usd else ""
        terms.append(f"a cap of {limits.budget_tokens:,} tokens{in_dollars}")
    terms += [f"the model {model}"] if model else []
    return f"It would run {'on gha' if job.substrate == 'gha' else 'here'}, with {', '.join(terms)}."


def commands_of(job: Job) -> list[tuple[str, str]]:
    """Return what runs around the job's agent, each after what it is."""
    kind = job.kind
    commands = [("Set-up, inferred" if kind.setup == AUTO else "Set-up", job.shown_setup)]
    commands.append(("Variables", shlex.join(map("=".join, kind.env.items()))))
    commands += [*(("Service", service) for service in kind.services or ()), ("Check", kind.verify)]
    return [(what, command) for what, command in commands if command]
