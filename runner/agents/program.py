"""Any program that has no adapter."""

from pathlib import Path

from runner.contract.job import Job
from runner.contract.kind import Api, Kind
from runner.stop import JobFailure

LONGEST_ARGUMENT = 128 * 1024 - 1  # Linux's limit for one argument.


def program_argv(job: Job, binary: str, prompt: str, prompt_file: Path) -> list[str]:
    argv = [binary, *job.kind.args]
    if job.kind.invocation == "prompt-stdin":
        return argv
    if job.kind.invocation == "prompt-file":
        return [*argv, str(prompt_file)]
    if problem := unfit_argument(job.kind, prompt):
        raise JobFailure("agent", problem)
    if job.kind.invocation == "prompt-arg":
        return [*argv, prompt]
    options = ["--agent", "main", "--timeout", str(job.limits.timeout), "--session-id", f"sub-{job.id}"]
    return [binary, "agent", *options, *job.kind.args, "--message", prompt]


def unfit_argument(kind: Kind, prompt: str) -> str | None:
    """Return why the prompt cannot be passed, if the kind passes it as an argument."""
    if kind.adapter or kind.invocation not in ("prompt-arg", "openclaw-agent"):
        return None
    if len(prompt.encode()) <= LONGEST_ARGUMENT and "\0" not in prompt:
        return None
    other = "`invocation: prompt-stdin` or `prompt-file`" if kind.invocation == "prompt-arg" else "`agent: openclaw`"
    return (
        f"Kind {kind.kind} passes its prompt as an argument, and this one is over 128 KB or holds a NUL. "
        f"Shorten the task, or give the kind {other} instead."
    )


def gateway_variables(api: Api, url: str, key: str) -> dict[str, str]:
    """Return the variables in which the providers' own SDKs look for an address and a key."""
    if api == "anthropic":
        return {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": key}
    if api == "gemini":
        return {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": key}
    return {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": key}
