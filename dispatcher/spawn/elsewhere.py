"""What to tell somebody whose machine cannot run a job that GitHub Actions might."""

from dispatcher.state.service import Service
from runner.errors import BranchrunError


def way_to_gha(service: Service) -> str:
    """Return how to run the job there. It may ask GitHub, so call it only for a job that is being refused."""
    if repo := service.settings.state_repo or _usual_state_repo(service):
        return f"Or add --substrate gha, to run it on GitHub Actions with the keys stored in {repo}."
    return "Or run it on GitHub Actions, which `branchrun init` sets up."


def _usual_state_repo(service: Service) -> str | None:
    """Return the state repo of the token's owner, if `init` has set that up."""
    from dispatcher.state.installation import installed

    try:
        return service.gha().repo if service.access.is_available and installed(service.gha())[1] else None
    except BranchrunError:
        return None
