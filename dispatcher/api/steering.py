"""The `Dispatcher`'s methods that stop and release jobs, and take their work."""

from __future__ import annotations

import builtins
from typing import TYPE_CHECKING, Unpack

from dispatcher.api.following import Following, Ids, id_of, ids_of
from dispatcher.jobs.find import chosen, listed
from dispatcher.state.ledger.entry import Entry

if TYPE_CHECKING:
    from dispatcher.features.pulls.deliver import PullRequest
    from dispatcher.features.take.apply import Applied
    from dispatcher.jobs.picks import Outcome
    from dispatcher.spawn.request import SpawnOptions


class Steering(Following):
    def cancel(self, jobs: Ids = (), *, group: str | None = None, force: bool = False) -> builtins.list[Entry]:
        """Stop the jobs, keep their logs and work, and return them once they have stopped."""
        from dispatcher.jobs.steer import cancel

        return cancel(self.service, chosen(self.service, ids_of(jobs), group), force=force)

    def remove(self, jobs: Ids = (), *, group: str | None = None, force: bool = False) -> builtins.list[Entry]:
        """Cancel the jobs and remove their branches and folders. Their results stay readable."""
        from dispatcher.features.upkeep.clearing import remove_group
        from dispatcher.features.upkeep.removal import remove

        entries = self.cancel(jobs, group=group, force=force)
        if group:
            return remove_group(self.service, [*entries, *listed(self.service, group=group)])
        return remove(self.service, entries)

    def remove_finished(self, *, force: bool = False) -> Outcome[Entry]:
        """Remove the finished jobs that nothing waits for. Work that nobody has taken goes only with `force`."""
        from dispatcher.features.upkeep.clearing import remove_finished

        return remove_finished(self.service, force=force)

    def approve(self, jobs: Ids = (), *, group: str | None = None, note: str | None = None) -> builtins.list[Entry]:
        from dispatcher.jobs.steer import decide_holds

        return decide_holds(self.service, self.jobs(jobs, group=group), approve=True, note=note)

    def reject(self, jobs: Ids = (), *, group: str | None = None, note: str | None = None) -> builtins.list[Entry]:
        from dispatcher.jobs.steer import decide_holds

        return decide_holds(self.service, self.jobs(jobs, group=group), approve=False, note=note)

    def diff(self, job: str | Entry, *, stat: bool = False) -> bytes:
        """Return the job's changes as a patch, or with `stat` git's summary of them."""
        from dispatcher.jobs.code.diff import diff_of

        return diff_of(self.service, self._with_relatives(job), stat=stat)

    def apply(self, jobs: Ids = (), *, group: str | None = None, force: bool = False, partial: bool = False) -> Applied:
        """Merge the jobs' changes into the project's files. On a conflict nothing changes.

        `force` allows the loss of work that git has no copy of, and `partial` a patch that is not whole.
        """
        from dispatcher.features.take.apply import apply

        return apply(self.service, ids_of(jobs), group, force=force, partial=partial)

    def pr(
        self,
        job: str | Entry,
        *,
        base: str | None = None,
        ready: bool = False,
        partial: bool = False,
        **options: Unpack[SpawnOptions],
    ) -> PullRequest:
        """Put the job's changes into its thread's pull request. A new one is a draft unless it is `ready`."""
        from dispatcher.features.pulls.deliver import open_pull_request
        from dispatcher.spawn.request import PullText, given_to

        wishes = PullText(**given_to("pr", options))
        return open_pull_request(self.service, id_of(job), wishes, base, ready=ready, partial=partial)
