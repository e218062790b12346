"""What follows from a job's change, beyond its own record. It runs with no lock held."""

from collections.abc import Sequence

from dispatcher.state.hooks import News
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.errors import BranchrunError


def react(service: Service, polled_repos: Sequence[str | None] = (), ended: Sequence[Entry] = ()) -> None:
    """Give each hook the news that concerns it.

    `polled_repos` have just been reconciled, and None among them is the embedded one. `ended` are jobs that the
    caller has waited for: the process that saw them end may not have got as far as this.
    """
    changes, service.news = service.news, []
    news = [News(before, entry, entry.state_repo in polled_repos) for before, entry in changes]
    news += [News(entry, entry) for entry in ended]
    if polled_repos:
        ongoing = (*service.ledger.open(), *service.ledger.heartbeats(), *service.ledger.due())
        news += [News(entry, entry, True) for entry in ongoing if entry.state_repo in polled_repos]
    for concerns, act in service.hooks.reactions:
        if relevant := [item for item in news if concerns(item)]:
            try:
                act(service, relevant)
            except (BranchrunError, OSError) as error:  # The jobs are in order, so the command must not fail.
                service.tell(str(error))
