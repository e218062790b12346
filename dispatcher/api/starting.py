"""The `Dispatcher`'s methods that start jobs."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Unpack

from dispatcher.api.following import Following, id_of
from dispatcher.jobs.find import find
from dispatcher.state.ledger.entry import Entry

if TYPE_CHECKING:
    from dispatcher.features.chains.files import Chain
    from dispatcher.features.intake.connections import Connected
    from dispatcher.spawn.request import SpawnOptions, SpawnRequest
    from dispatcher.spawn.submit import OnDurable


def given_options(command: str, options: Mapping[str, Any]) -> dict[str, Any]:
    from dispatcher.spawn.request import given_to

    return given_to(command, options, "kind", "task_file", "name")


class Starting(Following):
    def spawn(
        self, task: str | dict[str, Any] | builtins.list[Any] | None = None, **options: Unpack[SpawnOptions]
    ) -> Entry:
        """Start a job, and return as soon as it is durable and its runner has been asked for."""
        return self.spawn_many([{"task": task, **options}], batch=False)[0]

    def spawn_many(
        self,
        requests: Iterable[SpawnRequest | Mapping[str, Any]],
        *,
        repos: Iterable[str | Path] | None = None,
        batch: bool = True,
        on_durable: OnDurable | None = None,
    ) -> builtins.list[Entry]:
        """Check all, then start all in one push. A batch shares a group, and its jobs wait for budget and slots.

        With `repos`, each request that names no repo itself makes a job in each of them.
        """
        from dispatcher.spawn.ahead import ask_the_time
        from dispatcher.spawn.request import as_request

        wanted = [as_request(request) for request in requests]
        if repos is not None:
            from dispatcher.spawn.campaign import for_each_repo

            wanted = for_each_repo(wanted, repos)
        ask_the_time(self.service, wanted)
        from dispatcher.spawn.submit import spawn

        if self.service.for_agent:
            from dispatcher.api.for_agent import in_own_project

            wanted = in_own_project(self.service, wanted)
        return spawn(self.service, wanted, on_durable, batch=batch)

    def read_batch(self, path: Path, **options: Unpack[SpawnOptions]) -> Sequence[SpawnRequest]:
        """Return the requests of a batch file, for `spawn_many`. An item's own fields win over the options."""
        from dispatcher.spawn.batch import read_batch

        return read_batch(path, given_options("spawn", options))

    def read_repos(self, file: str | Path | BinaryIO) -> builtins.list[str]:
        """Return the repos of a list, for `spawn_many`. It has one to a line, or is what `gh repo list` prints."""
        from dispatcher.spawn.repo_list import read_repos

        return read_repos(self.service, file)

    def read_issues(
        self, *issues: str, instruction: str | None = None, **options: Unpack[SpawnOptions]
    ) -> Sequence[SpawnRequest]:
        """Return a request for each issue, for `spawn_many`. A repo stands for its open issues with the `label`."""
        from dispatcher.features.intake.many_issues import issue_requests
        from dispatcher.spawn.request import as_request

        return issue_requests(self.service, issues, instruction, as_request(given_options("intake", options)))

    def retry(
        self,
        job: str | Entry,
        *,
        latest: bool = False,
        on_durable: OnDurable | None = None,
        **options: Unpack[SpawnOptions],
    ) -> builtins.list[Entry]:
        """Start a new job with the same input, and new jobs for the steps that failed with it.

        With `latest`, they start from the newest commit of the branch that the job was spawned from.
        """
        from dispatcher.spawn.request import SpawnRequest, given_to
        from dispatcher.spawn.retry import retry

        changes = SpawnRequest(**given_to("retry", options))
        return retry(self.service, self._with_relatives(job), changes, on_durable, latest=latest)

    def resume(
        self, job: str | Entry, *, on_durable: OnDurable | None = None, **options: Unpack[SpawnOptions]
    ) -> builtins.list[Entry]:
        """Finish a job that was cut short, from its work and its session, and retry the steps that failed with it."""
        from dispatcher.spawn.request import SpawnRequest, given_to
        from dispatcher.spawn.resume import resume

        return resume(self.service, self._with_relatives(job), SpawnRequest(**given_to("resume", options)), on_durable)

    def continue_(
        self,
        job: str | Entry,
        task: str | None = None,
        *,
        from_review: bool = False,
        rebase: bool = False,
        on_durable: OnDurable | None = None,
        **options: Unpack[SpawnOptions],
    ) -> Entry:
        """Start the next round of the job's thread, with its history and its code. Options default to the last's.

        `from_review` adds the pull request's open comments and failed checks to the task. `rebase` starts from the
        base's tip. With either, the task may be left out.
        """
        from dispatcher.spawn.rounds import continue_thread

        entry = find(self.service, id_of(job))
        if self.service.for_agent:
            from dispatcher.api.for_agent import require_own_thread

            require_own_thread(self.service, entry)
        given = given_options("spawn", options)
        return continue_thread(self.service, entry, task, given, on_durable, from_review=from_review, rebase=rebase)

    def verify(
        self,
        job: str | Entry,
        *,
        on_durable: OnDurable | None = None,
        **options: Unpack[SpawnOptions],
    ) -> Entry:
        """Start a job that checks this one's patch again, with no agent. Options default to the job's own."""
        from dispatcher.spawn.recheck import recheck
        from dispatcher.spawn.request import given_to

        return recheck(self.service, self._with_relatives(job), given_to("verify", options), on_durable)

    def chains(self) -> builtins.list[Chain]:
        from dispatcher.features.chains.files import all_chains

        return all_chains(self.service)

    def chain(
        self,
        name: str,
        /,
        text: str | None = None,
        *,
        on_durable: OnDurable | None = None,
        **options: Unpack[SpawnOptions],
    ) -> builtins.list[Entry]:
        """Start a job for each step of a chain. `text` is its $ORIGINAL, and the last job has its answer."""
        from dispatcher.features.chains.steps import requests_for

        return self.spawn_many(requests_for(self.service, name, text, options), on_durable=on_durable)

    def ask(self, name: str, /, question: str, caller: str | None = None, **options: Unpack[SpawnOptions]) -> str:
        """Return the answer of a kind, or of a lasting thread, which the first question with a `kind` opens."""
        from dispatcher.features.ask import answer_of

        return answer_of(self.service, self.put_question(name, question, caller, **options))

    def put_question(
        self,
        name: str,
        /,
        question: str | None,
        caller: str | None = None,
        *,
        wait_for: Callable[[Sequence[Entry]], object] | None = None,
        **options: Unpack[SpawnOptions],
    ) -> Entry:
        """Start the job that `ask` waits for. `wait_for` waits out a question that came first."""
        from dispatcher.features.ask import put_question

        return put_question(self.service, name, question, caller, given_options("spawn", options), wait_for)

    def intake(
        self,
        source: str,
        given: str | None = None,
        *,
        message_id: str | None = None,
        instruction: str | None = None,
        on_durable: OnDurable | None = None,
        **options: Unpack[SpawnOptions],
    ) -> Entry:
        """Start a job for a chat's text, an issue's name or an email's file."""
        from dispatcher.features.intake.sources import intake_request
        from dispatcher.spawn.request import as_request

        asked = as_request(given_options("intake", options))
        request = intake_request(self.service, source, given, asked, message_id=message_id, instruction=instruction)
        return self.spawn_many([request], batch=False, on_durable=on_durable)[0]

    def connect(self, name: str, /, **options: Unpack[SpawnOptions]) -> Connected:
        """Have polls turn each issue of OWNER/NAME that a writer labels `branchrun` into a job with a pull request."""
        from dispatcher.features.intake.connections import connect
        from dispatcher.spawn.request import given_to

        return connect(self.service, name, given_to("connect", options, "kind"))

    def disconnect(self, name: str, /) -> str:
        from dispatcher.features.intake.connections import disconnect

        return disconnect(self.service, name)
