"""Keeping the approval issues in step with the news, as far as this token may."""

import hashlib
import time
from collections.abc import Sequence

from dispatcher.config.disk import replace_file
from dispatcher.features.approval.announced import AnnouncedBranch
from dispatcher.state.hooks import News
from dispatcher.state.service import Service
from runner.errors import BranchrunError, Unreachable

# How long polls leave the issues alone after GitHub has refused this token.
REFUSED_SECONDS = 3600


def announce(service: Service, news: Sequence[News]) -> None:
    for state_repo in {item.entry.state_repo for item in news if item.entry.state_repo}:
        has_changed = any(item.has_changed for item in news if item.entry.state_repo == state_repo)
        _tend_issues(service, state_repo, has_changed=has_changed)


def _tend_issues(service: Service, state_repo: str, *, has_changed: bool) -> None:
    from dispatcher.features.approval.issues import Issues

    digest = hashlib.sha256(f"{state_repo} {service.rest.access.token()}".encode()).hexdigest()[:16]
    refused = service.home.cache / f"issues-refused-{digest}"
    if has_changed:
        AnnouncedBranch(service.substrate(state_repo)).refresh()
    elif refused.exists() and time.time() - refused.stat().st_mtime < REFUSED_SECONDS:
        return
    try:
        Issues(service, state_repo).tend()
    except BranchrunError as error:
        if not isinstance(error, Unreachable):
            replace_file(refused, b"")
        service.tell(
            f"The approval issues are not up to date. {str(error).rstrip('.')}. "
            "The poll workflow tries again, and `branchrun approve` works without them."
        )
