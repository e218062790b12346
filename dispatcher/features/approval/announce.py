"""Telling people what has become of jobs, each thing once, whichever homes see it."""

import hashlib
import time
from collections.abc import Sequence

from dispatcher.config.disk import replace_file
from dispatcher.features.approval.announced import AnnouncedBranch
from dispatcher.features.approval.notify import is_worth_telling, notify
from dispatcher.state.hooks import News
from dispatcher.state.service import Service
from runner.errors import BranchrunError, Unreachable

# How long polls leave the issues alone after GitHub has refused this token.
REFUSED_SECONDS = 3600


def announce(service: Service, news: Sequence[News]) -> None:
    for state_repo in {entry.state_repo for _, entry, _ in news}:
        ours = [(old, entry) for old, entry, _ in news if entry.state_repo == state_repo]
        announced_branch = AnnouncedBranch(service.substrate(state_repo))
        if state_repo:
            _tend_issues(service, announced_branch, state_repo, has_changed=any(old != entry for old, entry in ours))
        if service.settings.notify:
            first, latest = {entry.id: old for old, entry in reversed(ours)}, {entry.id: entry for _, entry in ours}
            if worth := [entry for entry in latest.values() if is_worth_telling(service, first[entry.id], entry)]:
                notify(service, announced_branch, worth)


def _tend_issues(service: Service, announced_branch: AnnouncedBranch, state_repo: str, *, has_changed: bool) -> None:
    from dispatcher.features.approval.issues import Issues

    digest = hashlib.sha256(f"{state_repo} {service.rest.access.token()}".encode()).hexdigest()[:16]
    refused = service.home.cache / f"issues-refused-{digest}"
    if has_changed:
        announced_branch.refresh()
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
