"""branchrun's dispatcher: hand a task to an agent, and get the result back.

from dispatcher import Dispatcher

jobs = Dispatcher()
job = jobs.spawn("echo hello", kind="shell")
jobs.wait(job)
print(jobs.result(job).output)
"""

from importlib import import_module
from typing import TYPE_CHECKING

from runner.errors import (
    BadInput,
    BranchrunError,
    CredentialsError,
    OverBudget,
    RecursionRefused,
    StillPending,
    Unconfirmed,
)

if TYPE_CHECKING:
    from dispatcher.api import Dispatcher
    from dispatcher.state.ledger.entry import Entry
else:

    def __getattr__(name: str) -> object:
        """Load the API on first use, so that our own programs can choose how, and a runner need not."""
        if name not in ("Dispatcher", "Entry"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("dispatcher.api"), name)


__all__ = [
    "BadInput",
    "BranchrunError",
    "CredentialsError",
    "Dispatcher",
    "Entry",
    "OverBudget",
    "RecursionRefused",
    "StillPending",
    "Unconfirmed",
]
