"""What must hold on GitHub before a spawn writes its jobs. A dry run is held to it too."""

from collections.abc import Sequence

from dispatcher.config.disk import locked
from dispatcher.spawn.admission import Draft
from dispatcher.spawn.obstacles import Obstacles
from dispatcher.state.service import Service
from runner.agents.choice import key_names, lack_of_credentials
from runner.contract.files import ATTACHMENTS, MEMBERS, SKILLS, is_code
from runner.contract.job import Job
from runner.errors import BadInput, CredentialsError

NO_REPO = "no repo"


def require_ready(service: Service, drafts: Sequence[Draft], obstacles: Obstacles | None = None) -> None:
    """Refuse jobs that could not run, or not deliver. `obstacles` have kept other jobs from being drafted."""
    obstacles = obstacles or Obstacles("repo", len({_repo_of(draft.job) for draft in drafts} - {NO_REPO}))
    new = [draft.job for draft in drafts if _is_to_write(draft.job) and not service.ledger.get(draft.job.id)]
    if new:
        from dispatcher.spawn.deliverable import find_undeliverable

        find_undeliverable(service, new, obstacles)
    if remote := [draft for draft in drafts if draft.job.substrate == "gha"]:
        _before_pushing(service, remote, obstacles)
    obstacles.raise_any()


def _repo_of(job: Job) -> str:
    about = job.subject.repo if job.subject else None
    return (job.repo and (job.repo.name or job.repo.path)) or about or NO_REPO


def _is_to_write(job: Job) -> bool:
    """Return whether a user's job will write to its repo. A poll's own round has been checked with its thread."""
    return bool(job.post or (job.pull and not job.pull.automatic))


def _before_pushing(service: Service, drafts: Sequence[Draft], obstacles: Obstacles) -> None:
    from dispatcher.state.exposure import exposure
    from dispatcher.state.installation import require_installed

    if not service.access.is_available:
        raise CredentialsError(
            f"Kind {drafts[0].job.kind.kind} would run on gha, which needs a GitHub token. "
            "Set GH_TOKEN, run `gh auth login`, or add --substrate local."
        )
    try:
        require_installed(service.gha())
    except CredentialsError as error:
        raise CredentialsError(f"{error} To run the job here instead, add --substrate local.") from error
    jobs = [draft.job for draft in drafts if not draft.change.record.cancel]
    if any(map(_brings_code, drafts)):
        with locked(service.gha().lock):
            if problem := exposure(service, service.gha().repo):
                raise BadInput(problem)
    wanted = [
        (_repo_of(job), name)
        for job in jobs
        for name in (*job.kind.secrets, job.repo and job.repo.secret, job.write_secret)
        if name
    ]
    if wanted:
        from dispatcher.state.secrets import lacking_secrets

        lacking = lacking_secrets(service, {name for _, name in wanted})
        for repo, name in wanted:
            if name in lacking:
                obstacles.add(repo, lacking[name])
    if dry_runs := [job for job in jobs if job.dry_run]:  # A real job saves the requests: its runner does this first.
        _require_keys(service, dry_runs)


def _require_keys(service: Service, jobs: Sequence[Job]) -> None:
    """Refuse a job for whose model the state repo has no key."""
    from dispatcher.state.secrets import lacking_secrets

    keys = {name for job in jobs for name in key_names(job.kind)}
    lacking = lacking_secrets(service, keys) if keys else {}
    for job in jobs:
        if (names := key_names(job.kind)) and lacking.keys() >= set(names):
            raise BadInput(lack_of_credentials(job, {}))


def _brings_code(draft: Draft) -> bool:
    """Return whether a job brings any of the user's files, or will push changes to their repo."""
    has_files = any(is_code(name) or name.startswith((ATTACHMENTS, SKILLS, MEMBERS)) for name in draft.change.files)
    return bool(draft.job.repo or has_files) and not draft.change.record.cancel
