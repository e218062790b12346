"""Runners as runs of branchrun-job.yml in the state repo."""

import random
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path

from dispatcher.config.disk import replace_file
from dispatcher.config.home import Home
from dispatcher.state.github.errors import Refused
from dispatcher.state.github.rest import Paused, Rest
from dispatcher.state.github.runs import JOB_WORKFLOW, Run, Runs
from dispatcher.state.substrates.base import RunnerState
from dispatcher.state.substrates.tickets import Ticket, look_up
from runner.contract.record import Record
from runner.errors import CredentialsError
from runner.store.jobs import JobStore
from runner.store.remote import RemoteBranches

# Up to this many runs are asked for one by one. More are looked for in the list, a hundred to a request.
FEW = 3
MOST_PAGES = 30
CLOCK_SKEW = timedelta(minutes=10)
UNDER_WAY = ("requested", "queued", "pending", "in_progress")


class Gha:
    state_repo: str | None

    def __init__(self, home: Home, rest: Rest, repo: str) -> None:
        access = rest.access
        self.state_repo = self.repo = repo
        self.runs = Runs(rest, repo)
        clone = home.remotes / access.host / f"{repo}.git"
        self.branches = RemoteBranches(clone, access.server_url, repo, access.token)
        self.store = JobStore(self.branches, f"{access.server_url}/{repo}")
        self.lock = home.locks / repo.replace("/", "+")
        self._tickets = home.tickets
        self._default_branch = clone / "default-branch"

    def default_branch(self) -> str:
        if not self._default_branch.exists():
            repo = self.runs.rest.repo(self.repo)
            self.set_default_branch(repo["default_branch"])
        return self._default_branch.read_text()

    def set_default_branch(self, name: str) -> None:
        replace_file(self._default_branch, name.encode())

    def start(self, ticket: Ticket, ids: Sequence[str]) -> None:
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
            if "No ref found" in str(refusal) and self.default_branch() != ref:
                return self.start(ticket, ids)
            cause = "is disabled" if "disabled" in str(refusal) else "is missing or out of date"
            message = f"The workflow {JOB_WORKFLOW} {cause}. Run `branchrun init {self.repo}`. {refusal}"
            raise Refused(message, refusal.status) from refusal
        return None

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
                wanted[record.id] = record.ticket or ""
        runs = self._find(set(wanted.values()), records)
        for record in records:
            if (key := wanted.get(record.id)) in runs:
                runners[record.id] = _runner_state(record, runs[key])
        return runners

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
