"""What the door asks of a job that is to write to its repo on GitHub."""

from dataclasses import replace

from runner.admit.description import Description, Rules
from runner.errors import BadInput


def with_pull(wanted: Description, rules: Rules) -> tuple[Description, Rules]:
    """Check the plan, and carry the hold settings along for the rounds that a poll starts on another machine."""
    plan, kind = wanted.pull, wanted.kind
    if wanted.holds:
        rules = replace(rules, holds=rules.holds.joined(wanted.holds))
    if wanted.write_secret and wanted.write_secret.upper() in map(str.upper, kind.secrets):
        raise BadInput(
            f"{wanted.write_secret} can write to the repo, so the job's own commands must not get it. "
            "Give them another secret, or name another with --repo-secret."
        )
    if wanted.post and not wanted.subject:
        raise BadInput("--post needs an issue or a pull request: use `intake --from issue`, or --repo OWNER/NAME#N.")
    if not plan:
        return wanted, rules
    if not (wanted.repo and wanted.repo.name):
        raise BadInput("A pull request needs a repo on GitHub. Add --repo OWNER/NAME, or `--repo .` in a clone of one.")
    if wanted.repo.from_fork:
        raise BadInput("That pull request comes from a fork, so none can be opened on top of it. Use `apply` instead.")
    if not plan.follow_up:
        return wanted, rules
    if kind.is_script and not wanted.checks_only:
        raise BadInput(f"Kind {kind.kind} would run comments as a script. Choose an agent, or use --follow-up 0.")
    if wanted.caps.max_depth:
        raise BadInput("A poll cannot start a lead's next round. Leave out --max-depth or --follow-up.")
    return wanted.model_copy(update={"pull": plan.model_copy(update={"holds": rules.holds})}), rules
