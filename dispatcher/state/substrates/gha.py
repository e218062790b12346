"""Runners as runs of branchrun-job.yml in the state repo."""

import random
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import cached_property, partial
from pathlib import Path

from dispatcher.config.disk import locked, replace_file
from dispatcher.config.home import Home
from dispatcher.state.github.errors import Paused, Refused
from dispatcher.state.github.rest import Rest
from dispatcher.state.github.runs import JOB_WORKFLOW, Run, Runs
from dispatcher.state.ledger.file import Ledger
from dispatcher.state.ledger.relatives import relatives
from dispatcher.state.substrates.base import RunnerState
from dispatcher.state.substrates.tickets import Ticket, look_up
from runner.contract.record import Record
from runner.errors import BranchrunError, CredentialsError, Unreachable
from runner.store.jobs import JobStore
from runner.store.remote import RemoteBranches

# Up to this many runs are asked for one by one, which is free until one changes. More are looked for in the list, a
# hundred to a request, whose pages change with every new run.
FEW = 8
MOST_PAGES = 30
CLOCK_SKEW = timedelta(minutes=10)
UNDER_WAY = ("requested", "queued", "pending", "in_progress")
# A dispatch that fails may still make a run, and each run is billed. A claim keeps a second one from doing harm.
MOST_SENDS = 3
LISTED_SECONDS = 5  # How long a new run usually takes to be listed.


class Unregistered(Unreachable):
    """The workflow has been pushed, and GitHub's API does not know it yet."""


class Gha:
    state_repo: str | None

    def __init__(self, home: Home, rest: Rest, ledger: Ledger, repo: str) -> None:
        access = rest.access
        self.state_repo = self.repo = repo
        self.runs = Runs(rest, repo)
        clone = home.remotes / access.host / f"{repo}.git"
        self.branches = RemoteBranches(clone, access.server_url, repo, access.token, rest.time)
        self.store = JobStore(self.branches, f"{access.server_url}/{repo}", partial(relatives, ledger, repo))
        self.lock = home.locks / repo.replace("/", "+")
        self._tickets = home.tickets
        self._run_ids: dict[str, int] = {}  # Of the tickets that have been found in the list.
        self._default_branch = clone / "default-branch"

    def default_branch(self) -> str:
        if not self._default_branch.exists():
            repo = self.runs.rest.repo(self.repo)
            self.set_default_branch(repo["default_branch"])
        return self._default_branch.read_text()

    def set_default_branch(self, name: str) -> None:
        replace_file(self._default_branch, name.encode())

    @cached_property
    def repo_id(self) -> int | None:
        """What stays the same when the repo is renamed. None if it is gone."""
        try:
            return int(self.runs.rest.repo(self.repo)["id"])
        except Refused:
            return None

    def start(self, ticket: Ticket, ids: Sequence[str]) -> None:
        """Ask for a run. With no answer, look for it and ask again, since no poll may come for an hour."""
        for sends_left in reversed(range(MOST_SENDS)):
            try:
                return self._send(ticket, ids)
            except Unreachable as error:
                if isinstance(error, Paused | Unregistered) or not sends_left:
                    raise
            time.sleep(min(LISTED_SECONDS, self.runs.rest.access.settings.poll_interval))
            with suppress(BranchrunError):
                if run := next((run for run in self.runs.newest_first(1) if run.ticket == ticket.name), None):
                    return ticket.note(str(run.id))
        return None

    def _send(self, ticket: Ticket, ids: Sequence[str]) -> None:
        ref = self.default_branch()
        ticket.note("sent")
        try:
            ticket.note(str(self.runs.dispatch(ref, ticket.name, ids) or "sent"))
        except (Paused, CredentialsError):
            ticket.note("")
            raise
        except Refused as refusal:
            ticket.note("")
            self._default_branch.unlink(missing_ok=True)
            if "No ref found" in refusal.said and self.default_branch() != ref:
                return self._send(ticket, ids)
            if refusal.status == 404 and self._has_workflow(ref):
                raise Unregistered(f"GitHub has not registered {JOB_WORKFLOW} in {self.repo} yet.") from refusal
            raise
        return None

    def _has_workflow(self, branch: str) -> bool:
        with locked(self.lock):
            self.branches.refresh(branch)
        tip = self.branches.tips(branch).get(branch)
        return bool(tip and self.branches.listing(tip, f".github/workflows/{JOB_WORKFLOW}"))

    def observe(self, records: Sequence[Record]) -> Mapping[str, RunnerState]:
        runners: dict[str, RunnerState] = {}
        wanted: dict[str, int | str] = {}  # A run's id where we know it, else its ticket.
        for record in records:
            held, note = (False, None) if record.claim else look_up(self._tickets, record.ticket or "")
            if held or note == "":
                runners[record.id] = RunnerState("alive" if held else "unsent")
            elif record.claim:
                wanted[record.id] = record.claim.run_id or record.ticket or ""
            elif note and note.isdigit():
                wanted[record.id] = int(note)
            else:
                ticket, sent = record.ticket or "", record.last("dispatch")
                wanted[record.id] = (sent and sent.run_id) or self._run_ids.get(ticket) or ticket
        runs = self._find(set(wanted.values()), records)
        self._run_ids |= {key: run.id for key, run in runs.items() if run and isinstance(key, str)}
        for record in records:
            if (key := wanted.get(record.id)) in runs:
                runners[record.id] = _runner_state(record, runs[key])
        return runners

    def why_ended(self, runner: RunnerState) -> str:
        cause = runner.run_id and self.runs.why_failed(runner.run_id)
        return f"{cause} See {runner.url}" if cause else f"See {runner.url} and `branchrun doctor`."

    def stop(self, record: Record, runner: RunnerState, *, force: bool) -> None:
        if runner.run_id:
            self.runs.cancel(runner.run_id, force=force)

    def scratch(self, job_id: str) -> Path | None:
        return None

    def _find(self, keys: set[int | str], records: Sequence[Record]) -> dict[int | str | None, Run | None]:
        """Look up runs by id or ticket.

        One that GitHub does not show is None, and one that we did not get round to is left out.
        """
        found: dict[int | str | None, Run | None] = {}
        if len(keys) > FEW or any(isinstance(key, str) for key in keys):
            since = min((record.last("dispatch") or record.events[0]).ts for record in records) - CLOCK_SKEW
            for run in self.runs.newest_first(MOST_PAGES):
                found |= {key: run for key in (run.id, run.ticket) if key in keys and key not in found}
                if len(found) == len(keys) or run.created < since:
                    break
        found |= {key: None for key in keys if isinstance(key, str) and key not in found}
        missing = [key for key in keys if isinstance(key, int) and key not in found]
        # At random, so that a list that stays stale still lets every run have its turn.
        return found | {run_id: self.runs.get(run_id) for run_id in random.sample(missing, min(FEW, len(missing)))}


def _runner_state(record: Record, run: Run | None) -> RunnerState:
    if run is None:
        return RunnerState("absent")
    if record.claim and run.attempt > (record.claim.run_attempt or 1):  # Only a run that has ended can be re-run.
        return RunnerState("ended", None, run.id, run.url)
    if "action_required" in (run.status, run.conclusion) or run.status == "waiting":
        return RunnerState("blocked", None, run.id, run.url)
    if run.status == "completed":
        return RunnerState("ended", run.conclusion, run.id, run.url)
    return RunnerState("alive" if run.status in UNDER_WAY else "unknown", None, run.id, run.url)
