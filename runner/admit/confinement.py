"""What a new job is kept from: this machine, and its repo's code if it has the open network."""

from runner.admit.description import Description, Earlier, Rules
from runner.agents.fence import is_fenced
from runner.contract.base import Unconfined
from runner.contract.job import Job, JobBasics
from runner.contract.kind import Kind
from runner.contract.policy import Policy
from runner.errors import BadInput


def leave_to_run_unconfined(wanted: Description, rules: Rules, earlier: Earlier) -> Unconfined | None:
    """Return why the job may run where no sandbox can be made, if it may."""
    kind = wanted.kind
    if wanted.substrate == "gha":
        return None
    if rules.unconfined or wanted.unconfined == "chosen" or (rules.lead and rules.lead.job.unconfined == "chosen"):
        return "chosen"
    # The kind `brain` only prints its prompt.
    if (kind.kind, kind.binary) == ("brain", "cat") and not (kind.args or kind.setup or kind.services or kind.verify):
        return "own_script"
    if earlier.repeated:  # A copy's script is by whoever wrote the original's.
        return wanted.unconfined
    if rules.lead or rules.for_agent:
        return None
    if wanted.checks_only:  # A check runs what the job that it checks has written.
        return "own_script" if earlier.continued and earlier.continued.record.job.unconfined == "own_script" else None
    return "own_script" if kind.kind == "shell" and kind.is_script else None


def lack_of_sandbox(job: JobBasics, rules: Rules) -> str | None:
    """Return why the job cannot run on this machine, if it needs a sandbox and none can be made."""
    if rules.for_agent and job.kind.shuns_box and not job.needs_sandbox and job.unconfined != "chosen":
        return (
            f"Kind {job.kind.kind} runs without a sandbox, which a parent agent may not ask for. "
            "Use another kind. Only the machine's owner can allow it, with the setting `unconfined`."
        )
    needs_sandbox = job.needs_sandbox or is_fenced(job.kind)
    if job.substrate == "gha" or not needs_sandbox or not (problem := rules.sandbox_problem()):
        return None
    if is_fenced(job.kind):
        keeps = f"Only a sandbox keeps {job.kind.adapter} to the tools of kind {job.kind.kind}"
        return f"{keeps}, and this machine has none. {problem}"
    if job.kind.sandbox == "required":
        return f"Kind {job.kind.kind} requires a sandbox, and this machine has none. {problem}"
    opt_out = "If this machine already is a sandbox, add --unconfined."
    if rules.lead or rules.for_agent:
        opt_out = "Only the machine's owner can mend that, so tell them."
    return f"A job of kind {job.kind.kind} runs only in a sandbox, and this machine has none. {problem} {opt_out}"


def has_no_box(job: JobBasics, rules: Rules) -> bool:
    """Return whether the job's commands would run as the user, if it is let run at all."""
    if job.substrate == "gha" or job.kind.sandbox == "required":
        return False
    return job.kind.shuns_box or bool(rules.sandbox_problem())


def stands_apart(kind: Kind, policy: Policy) -> bool:
    """Return whether a job could send out whatever it is given, so that it shares nothing with the jobs around it."""
    return policy.is_open and not kind.uses_repo


def is_kept_from_code(wanted: Description, rules: Rules, earlier: Earlier) -> bool:
    """Return whether the job only carries its repo, from the jobs before it to those after it."""
    if (
        not wanted.repo
        or wanted.checks_only
        or wanted.repo_option == "own"
        or not stands_apart(wanted.kind, wanted.policy)
    ):
        return False
    # What the user has named for a job with the open network holds for its rounds, its copies and its children.
    sources = [record.job for record in (earlier.round_before, earlier.repeated) if record]
    if any(map(_was_given_code, [*sources, *([rules.lead.job] if rules.lead else [])])):
        return False
    if wanted.kind.verify:
        raise BadInput(
            f"Kind {wanted.kind.kind} has the open network, so it gets no code, and --verify has nothing to check. "
            "Give it the code with --repo, or check the job afterwards with `branchrun verify`."
        )
    return True


def _was_given_code(job: Job) -> bool:
    return bool(job.repo) and job.policy.is_open and not job.kept_from_code
