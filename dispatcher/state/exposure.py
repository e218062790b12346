"""Keeping code out of a state repo that has become public."""

from dispatcher.state.installation import fetch_installation
from dispatcher.state.service import Service
from runner.pages.words import became_public


def exposure(service: Service, state_repo: str | None) -> str | None:
    """Return why no code may be pushed to this state repo, if so. The caller holds its lock."""
    if not state_repo or service.rest.repo(state_repo)["private"]:
        return None
    installation = fetch_installation(service.gha(state_repo))[1]
    return None if installation and installation.public else became_public(state_repo)
