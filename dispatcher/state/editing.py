"""Changing a branch that other homes may change at the same time."""

import random
from collections.abc import Callable

from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_random_exponential

from dispatcher.config.disk import locked
from dispatcher.state.substrates.base import Substrate
from runner.errors import Unreachable
from runner.store.branches import Conflict, Update


def until_no_conflict(
    conflict: type[Exception] = Conflict, *, crowd_seconds: Callable[[], float] = lambda: 0
) -> Retrying:
    """Return attempts that are repeated for as long as they lose a race, each after up to `crowd_seconds` more."""
    usual = wait_random_exponential(multiplier=0.05, max=3)

    def give_up(_: object) -> None:
        raise Unreachable("The state repo kept changing for two minutes, and nothing was written. Try again.")

    return Retrying(
        retry=retry_if_exception_type(conflict),
        stop=stop_after_delay(120),
        wait=lambda state: usual(state) + random.uniform(0, crowd_seconds()),
        retry_error_callback=give_up,
    )


def edit_branch(
    substrate: Substrate, branch: str, edit: Callable[[str | None], Update | None], *, is_fetched: bool = False
) -> bool:
    """Commit what `edit` makes of the branch's tip, and return whether that was anything.

    `edit` runs under the substrate's lock, and again if the branch has moved. `is_fetched` saves the first fetch.
    """
    branches = substrate.store.branches
    for attempt in until_no_conflict():
        with attempt, locked(substrate.lock):
            if attempt.retry_state.attempt_number > 1 or not is_fetched:
                branches.refresh(branch)
            if update := edit(branches.tips(branch).get(branch)):
                branches.write([update])
    return update is not None
