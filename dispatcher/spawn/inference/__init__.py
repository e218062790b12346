"""Inferring a repo's set-up from its lock files and manifests, and suggesting its check."""

from collections.abc import Callable, Collection
from typing import NamedTuple


class Inferred(NamedTuple):
    setup: str | None = None
    check: str | None = None


def infer(paths: Collection[str], read: Callable[[str], bytes], folder: str) -> Inferred:
    """Return the commands for a job that starts in `folder`. All paths start at the repo's top."""
    raise NotImplementedError
