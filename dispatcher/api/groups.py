"""`Dispatcher.groups`."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial as with_options
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

from dispatcher.jobs import picks
from dispatcher.jobs.find import in_group, listed, records_of
from dispatcher.jobs.groups import items_of
from dispatcher.jobs.picks import Outcome as Outcome
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.errors import BadInput, BranchrunError

if TYPE_CHECKING:
    from dispatcher.features.pulls.deliver import PullRequest
    from dispatcher.spawn.request import SpawnOptions
    from dispatcher.spawn.submit import OnDurable

T = TypeVar("T")


@dataclass(frozen=True)
class Groups:
    """Each method acts on those of a group's items that it is for. Trouble with one is returned, and not raised."""

    _service: Service

    def retry(
        self,
        group: str,
        /,
        *,
        latest: bool = False,
        on_durable: OnDurable | None = None,
        **options: Unpack[SpawnOptions],
    ) -> Outcome[Entry]:
        """Start the failed items again, in one spawn. Rejected jobs and questions stay as they are."""
        return self._start_again("retry", group, options, on_durable, latest=latest)

    def resume(
        self, group: str, /, *, on_durable: OnDurable | None = None, **options: Unpack[SpawnOptions]
    ) -> Outcome[Entry]:
        """Finish the items that were cut short, in one spawn, with the steps that failed for want of them."""
        return self._start_again("resume", group, options, on_durable)

    def verify(
        self, group: str, /, *, on_durable: OnDurable | None = None, **options: Unpack[SpawnOptions]
    ) -> Outcome[Entry]:
        """Check each whole patch again, in one spawn."""
        from dispatcher.spawn.for_groups import check_items
        from dispatcher.spawn.request import given_to
        from dispatcher.spawn.submit import require_trusted_project

        require_trusted_project(self._service)
        given, outcome = given_to("verify", options), Outcome[Entry]()
        rule = with_options(picks.why_not_verify, has_new_check="verify" in given)
        check_items(self._service, self._pick(group, rule, outcome), given, outcome, on_durable)
        return outcome

    def pr(
        self,
        group: str,
        /,
        *,
        base: str | None = None,
        ready: bool = False,
        partial: bool = False,
        on_delivered: Callable[[PullRequest], None] | None = None,
        **options: Unpack[SpawnOptions],
    ) -> Outcome[PullRequest]:
        """Deliver each item that is done with changes, and whose pull request lacks them."""
        from dispatcher.features.pulls.deliver import open_pull_request
        from dispatcher.spawn.request import PullText, given_to

        self._service.refuse_inside_job()
        wishes, outcome = PullText(**given_to("pr", options)), Outcome["PullRequest"]()
        items = self._pick(group, with_options(picks.why_not_pr, partial=partial), outcome)
        has_number = any(re.search(r"(^|[\s,])#?\d+($|[\s,])", text) for text in wishes.closes)
        if has_number and len({each.job.repo for each in items}) > 1:
            raise BadInput("--closes N would close another issue in each repo. Write OWNER/NAME#N, or leave it out.")

        def deliver(each: picks.Standing) -> PullRequest:
            pull = open_pull_request(self._service, each.holder.id, wishes, base, ready=ready, partial=partial)
            if on_delivered:
                on_delivered(pull)
            return pull

        return _for_each(items, deliver, outcome)

    def diff(self, group: str, /, *, stat: bool = False) -> Outcome[bytes]:
        """Return the changes of each item that has any, whether it is done or has failed."""
        from dispatcher.jobs.code.diff import diff_of

        outcome = Outcome[bytes]()
        items = self._pick(group, picks.why_not_diff, outcome)
        return _for_each(items, lambda each: diff_of(self._service, each.job, stat=stat), outcome)

    def _start_again(
        self, command: str, group: str, options: Mapping[str, Any], on_durable: OnDurable | None, latest: bool = False
    ) -> Outcome[Entry]:
        from dispatcher.spawn.for_groups import retry_items
        from dispatcher.spawn.request import SpawnRequest, given_to
        from dispatcher.spawn.submit import require_trusted_project

        require_trusted_project(self._service)
        changes, outcome = SpawnRequest(**given_to(command, options)), Outcome[Entry]()
        resumes = command == "resume"
        items = self._pick(group, picks.why_not_resume if resumes else picks.why_not_retry, outcome)
        retry_items(self._service, items, changes, outcome, on_durable, resumes=resumes, latest=latest)
        if not outcome.results and (changes.group_budget_usd or changes.group_budget_tokens):
            self._service.tell("No job has started, so the group's cap stays as it was. Its `spawn` sets it too.")
        return outcome

    def _pick(self, group: str, rule: picks.Rule, outcome: Outcome[T]) -> list[picks.Standing]:
        if not (isinstance(group, str) and group and group.isprintable()):
            raise BadInput("That is no group's name. `branchrun list` shows the groups.")
        in_group(self._service, group)  # Takes a fresh look, and refuses a group that does not exist.
        entries = listed(self._service, group=group)
        records = records_of(self._service, [item.latest for item in items_of(entries)])
        return picks.picked(picks.standings(group, entries, records), rule, outcome)


def _for_each(items: Sequence[picks.Standing], act: Callable[[picks.Standing], T], outcome: Outcome[T]) -> Outcome[T]:
    for each in items:
        try:
            outcome.results[each.job.id] = act(each)
        except BranchrunError as error:
            outcome.errors[each.job.id] = str(error)
    return outcome
