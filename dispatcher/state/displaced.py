"""Ids that were printed for a push in doubt, and that another machine's job then took."""

from collections.abc import Iterable

from dispatcher.state.service import Service
from runner.errors import BranchrunError


def why_displaced(service: Service, job_id: str) -> str:
    return (
        f"Another machine's job took the id {job_id} first, and yours never started. Its task is in "
        f"{service.home.unsent / job_id}: spawn it again, and delete that file to read the other job here."
    )


def refuse_displaced(service: Service, ids: Iterable[str]) -> None:
    """Keep the other job's answer from being taken for the answer to the user's task."""
    if service.home.unsent.is_dir() and (taken := {path.name for path in service.home.unsent.iterdir()} & set(ids)):
        raise BranchrunError(why_displaced(service, min(taken)))
