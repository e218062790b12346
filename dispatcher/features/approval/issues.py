"""The issues that ask about held gha jobs: one for each job or group, open until all of it is decided."""

import hashlib
import re
import secrets
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any

from dispatcher.config.disk import locked
from dispatcher.features.approval import wording
from dispatcher.features.approval.announced import Announced, AnnouncedBranch, Ask
from dispatcher.jobs.approvers import listed_in
from dispatcher.state.github.errors import Paused, Refused
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from dispatcher.state.substrates.gha import CLOCK_SKEW
from runner.contract.files import TASKS, task_in
from runner.contract.record import Record
from runner.errors import CredentialsError

# How long the home that recorded an ask has to make its issue, before another may.
GRACE = timedelta(minutes=2)
PERMISSION = "Issues: write"


def _hash(mark: str) -> str:
    return hashlib.sha256(mark.encode()).hexdigest()


class Issues:
    def __init__(self, service: Service, state_repo: str) -> None:
        self._service = service
        self._gha = service.gha(state_repo)
        self._branch = AnnouncedBranch(self._gha)
        self._path = f"/repos/{state_repo}/issues"

    def tend(self) -> None:
        """Make the issues agree with the ledger. It costs no request when they already do."""
        for key, ask in self._branch.read().asks.items():
            if ask.issue is None:
                self._recover(key, ask)
        asks = self._branch.read().asks
        for key, ask in asks.items():
            known = self._service.ledger.get_many(ask.jobs).values()
            if ask.issue and len(known) == len(ask.jobs) and all(entry.reason != "approval" for entry in known):
                self._close(key, ask)
        asked = {job_id for ask in asks.values() for job_id in ask.jobs}
        groups: defaultdict[tuple[bool, str], list[Entry]] = defaultdict(list)
        for entry in self._service.ledger.open():
            if entry.reason == "approval" and entry.state_repo == self._gha.repo and entry.id not in asked:
                groups[bool(entry.group), entry.group or entry.id].append(entry)
        for entries in groups.values():
            self._open([entry.id for entry in entries])

    def _open(self, ids: Sequence[str]) -> None:
        service, store = self._service, self._gha.store
        with locked(self._gha.lock):  # A spawn does not fetch, so the ledger may list holds that have been decided.
            store.refresh(ids)
        found = store.records(ids)
        records = [found[i] for i in ids if i in found and found[i].reason == "approval"]
        if not records:
            return
        mark = secrets.token_hex(16)
        key, ask = _hash(mark), Ask(jobs=tuple(record.id for record in records), at=service.now(self._gha.repo))
        text = wording.question(records, self._task_of, listed_in(service, self._gha.repo), str(store.web_url))

        def is_free(announced: Announced) -> bool:
            return all(set(ask.jobs).isdisjoint(other.jobs) for other in announced.asks.values())

        def add_ask(announced: Announced) -> None:
            if is_free(announced):
                announced.asks[key] = ask

        if not is_free(self._branch.edit("Ask for approval", add_ask)):
            return
        fields = {"title": wording.title(records), "body": f"{text}\n\n<!-- branchrun {mark} -->"}
        try:
            issue = service.rest.request(
                "POST", self._path, f"open issues in {self._gha.repo}", PERMISSION, json=fields
            )
        except (CredentialsError, Paused, Refused):  # There is no issue, so a home with a better token need not wait.
            self._forget(key, "Give up asking")
            raise
        self._bind(key, issue["number"])
        service.tell(f"A comment `/approve` or `/reject` decides: {issue['html_url']}")

    def _task_of(self, record: Record) -> str:
        """Return the whole task. The job's excerpt may be a description of the task or only a part of it."""
        return task_in(self._gha.store.files(record, *TASKS))

    def _recover(self, key: str, ask: Ask) -> None:
        """Find the issue of an ask whose maker is still at work, or was cut short.

        A mark in two issues was copied, so it proves nothing.
        """
        marked = {
            issue["number"]
            for issue in self._issues_since(ask)
            if key in map(_hash, re.findall(r"<!-- branchrun (\w+) -->", issue.get("body") or ""))
        }
        if len(marked) == 1:
            self._bind(key, marked.pop())
        elif self._service.now(self._gha.repo) - ask.at > GRACE:
            self._forget(key, "Drop an ask that has no issue")

    def _issues_since(self, ask: Ask) -> Iterator[dict[str, Any]]:
        query = {"state": "all", "direction": "asc", "since": f"{ask.at - CLOCK_SKEW:%Y-%m-%dT%H:%M:%SZ}"}
        return self._service.rest.items(self._path, f"read issues in {self._gha.repo}", PERMISSION, **query)

    def _close(self, key: str, ask: Ask) -> None:
        rest, path, action = self._service.rest, f"{self._path}/{ask.issue}", f"close issues in {self._gha.repo}"
        try:
            rest.request("PATCH", path, action, PERMISSION, json={"state": "closed"})
        except Refused as refusal:
            if refusal.status not in (404, 410):
                raise
            self._forget(key, f"Forget deleted issue {ask.issue}")
            return
        if self._forget(key, f"Close issue {ask.issue}"):
            text = wording.outcome(list(self._gha.store.records(ask.jobs).values()))
            rest.request("POST", f"{path}/comments", action, PERMISSION, json={"body": text})

    def _bind(self, key: str, number: int) -> None:
        def bind(announced: Announced) -> None:
            if key in announced.asks:
                announced.asks[key] = announced.asks[key].model_copy(update={"issue": number})

        self._branch.edit(f"Ask in issue {number}", bind)

    def _forget(self, key: str, message: str) -> bool:
        """Remove an ask, and return whether it was this home that did it."""
        return key in self._branch.edit(message, lambda announced: announced.asks.pop(key, None)).asks
