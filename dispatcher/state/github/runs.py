"""Dispatching, reading and cancelling workflow runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from dispatcher.state.github.errors import Refused
from dispatcher.state.github.failures import Failure, failure_of
from dispatcher.state.github.rest import PAGE, Rest
from runner.errors import BranchrunError
from runner.store.remote import patiently

JOB_WORKFLOW = "branchrun-job.yml"
POLL_WORKFLOW = "branchrun-poll.yml"
APPROVE_WORKFLOW = "branchrun-approve.yml"


@dataclass(frozen=True)
class Run:
    id: int
    attempt: int
    status: str | None  # GitHub adds new values to both of these.
    conclusion: str | None
    ticket: str
    created: datetime
    url: str

    @classmethod
    def parse(cls, run: dict[str, Any]) -> Self:
        return cls(
            id=run["id"],
            attempt=run.get("run_attempt") or 1,
            status=run["status"],
            conclusion=run["conclusion"],
            ticket=run["display_title"].partition(":")[0],
            created=datetime.fromisoformat(run["created_at"]),
            url=run["html_url"],
        )


class Runs:
    def __init__(self, rest: Rest, repo: str) -> None:
        self.rest = rest
        self.repo = repo
        self._actions = f"/repos/{repo}/actions"
        self._reading = (f"read workflow runs in {repo}", "Actions: read")

    def dispatch(self, ref: str, ticket: str, ids: Sequence[str]) -> int | None:
        """Ask for a run, and return its id where the server tells.

        The request is sent once, since an error may still have made a run.
        """
        body: dict[str, object] = {"ref": ref, "inputs": {"jobs": " ".join(ids), "ticket": ticket}}
        call = (
            "POST",
            f"{self._actions}/workflows/{JOB_WORKFLOW}/dispatches",
            f"start workflows in {self.repo}",
            "Actions: write",
        )
        try:
            reply = self.rest.request(*call, json=body | {"return_run_details": True})
        except Refused as refusal:
            if "return_run_details" not in refusal.said:  # Enterprise Server does not know the flag.
                raise
            reply = self.rest.request(*call, json=body)
        return int(reply["workflow_run_id"]) if reply else None

    def get(self, run_id: int) -> Run | None:
        try:
            return Run.parse(self.rest.get_again(f"{self._actions}/runs/{run_id}", *self._reading))
        except Refused as refusal:
            if refusal.status != 404:
                raise
            return None

    def newest_first(self, pages: int) -> Iterator[Run]:
        """Yield the runs unfiltered, because filtered lists come from a search index that can lag by days."""
        path = f"{self._actions}/workflows/{JOB_WORKFLOW}/runs"
        for page in range(1, pages + 1):
            runs = self.rest.get_again(f"{path}?per_page={PAGE}&page={page}", *self._reading)["workflow_runs"]
            yield from map(Run.parse, runs)
            if len(runs) < PAGE:
                return

    def why_failed(self, run_id: int) -> str | None:
        """Return a sentence or two on why a run ended as `failure`, if GitHub tells."""
        failure = self.failure(run_id)
        return failure.why if failure else None

    def failure(self, run_id: int) -> Failure | None:
        try:
            jobs = self._read(f"/runs/{run_id}/jobs")["jobs"]
        except BranchrunError:
            return None
        job = next((job for job in jobs if job["conclusion"] == "failure"), None)
        return failure_of(job, self._annotations(job)) if job else None

    def cancel(self, run_id: int, *, force: bool) -> None:
        path = f"{self._actions}/runs/{run_id}/{'force-cancel' if force else 'cancel'}"
        try:
            patiently()(self.rest.request, "POST", path, f"cancel runs in {self.repo}", "Actions: write")
        except Refused as refusal:
            if refusal.status not in (404, 409):  # It has ended already.
                raise

    def workflow_states(self) -> dict[str, str | None]:
        """Return each workflow's state: `active`, some way of being disabled, or None if GitHub does not know it."""
        states: dict[str, str | None] = {}
        for name in (JOB_WORKFLOW, POLL_WORKFLOW, APPROVE_WORKFLOW):
            try:
                states[name] = self._read(f"/workflows/{name}")["state"]
            except Refused as refusal:
                if refusal.status != 404:
                    raise
                states[name] = None
        return states

    def _annotations(self, job: dict[str, Any]) -> Any:
        path = f"/repos/{self.repo}/check-runs/{job['check_run_url'].rpartition('/')[2]}/annotations"
        try:
            return self.rest.get(path, f"read checks in {self.repo}", "Checks: read")
        except BranchrunError:  # No fine-grained token may read them.
            return []

    def _read(self, path: str) -> Any:
        return self.rest.get(self._actions + path, *self._reading)
