"""Refusing a job that is sure to fail. A dry run is refused for the same reasons."""

from runner.admit.confinement import lack_of_sandbox
from runner.admit.description import Machine, Rules
from runner.agents.choice import choose, first_choice, lack_of_credentials
from runner.agents.fence import beyond_fetching
from runner.agents.program import unfit_argument
from runner.contract.job import Job
from runner.errors import BadInput
from runner.stop import JobFailure


def refuse_hopeless(job: Job, prompt: str, rules: Rules, *, starts_later: bool) -> None:
    """Raise what would stop the job. One that `starts_later`, by another command, may get its key and program there."""
    if (
        problem := lack_of_sandbox(job, rules)
        or beyond_fetching(job.kind, job.policy)
        or unfit_argument(job.kind, prompt)
    ):
        raise BadInput(problem)
    if job.substrate == "gha" or not rules.machine:
        return
    if unset := [name for name in job.kind.secrets if not rules.environ.get(name)]:
        raise BadInput(f"The job needs the variable {unset[0]}, which is not set. Export it.")
    if not starts_later:
        _require_agent(job, rules, rules.machine)


def _require_agent(job: Job, rules: Rules, machine: Machine) -> None:
    from runner.agents.locate import lack_of_program

    if not (choice := first_choice(job, rules.environ)):
        raise BadInput(f"{lack_of_credentials(job, rules.environ)} {machine.way_to_gha()}".strip())
    if problem := lack_of_program(job.kind, choice, rules.environ, machine.tools):
        raise BadInput(problem)
    if job.dry_run:  # Prices are slow to load, so a real job leaves this to its runner, which does it first.
        try:
            choose(job, rules.environ)
        except JobFailure as failure:
            raise BadInput(failure.summary) from failure
