"""Starting a batch in front of a person."""

import shlex
from collections import Counter
from collections.abc import Sequence
from typing import Any

from dispatcher import Dispatcher, Entry
from dispatcher.cli.output import print_json, say
from dispatcher.cli.waiting import announce
from runner.errors import StillPending, Unconfirmed
from runner.pages.words import count


def start_batch(
    jobs: Dispatcher, requests: Sequence[Any], *, repos: Sequence[str] | None = None, as_json: bool
) -> list[Entry]:
    """Start the jobs, print their ids, and say how to find them again."""

    def on_durable(entries: list[Entry]) -> None:
        announce(entries, as_json)
        for group, size in Counter(entry.group for entry in entries if entry.group).items():
            say(f"{count(size, 'job')} in group {group}. `branchrun list --group {shlex.quote(group)}` is its table.")

    try:
        return jobs.spawn_many(requests, repos=repos, on_durable=on_durable)
    except Unconfirmed as error:  # A batch's JSON is a list, even of one job.
        if as_json:
            print_json(error.entries)
        raise StillPending(str(error)) from error
