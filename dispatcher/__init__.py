"""branchrun's dispatcher: hand a task to an agent, and get the result back.

from dispatcher import Dispatcher

jobs = Dispatcher()
job = jobs.spawn("echo hello", kind="shell")
jobs.wait(job)
print(jobs.result(job).output)
"""

from dispatcher.api import Dispatcher
from dispatcher.state.ledger.entry import Entry
from runner.errors import (
    BadInput,
    BranchrunError,
    CredentialsError,
    OverBudget,
    RecursionRefused,
    StillPending,
    Unconfirmed,
)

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
