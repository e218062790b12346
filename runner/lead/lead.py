"""A running lead and its children. Its methods are called from one thread for each request of the lead's."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

from runner.box.base import Box
from runner.contract.files import LEAD_CONFIG
from runner.contract.job import Job
from runner.contract.kind import McpServer
from runner.contract.lead import LeadConfig
from runner.contract.mission import DECISIONS, Decision
from runner.contract.record import Record
from runner.contract.result import Usage
from runner.errors import BadInput, BranchrunError, OverBudget, StillPending
from runner.gateway.meter import Meter
from runner.lead.children import Child, Children
from runner.lead.resolve import Drafter, Order, Placing
from runner.store.jobs import JobStore
from runner.work.journal import Journal

# Children that use no model cost no budget, so only these bound a lead that spawns in a loop.
MOST_OPEN = 32
MOST_IN_TREE = 500


@dataclass
class Tree:
    """All that a first lead has spawned, at any depth."""

    children: list[Child] = field(default_factory=list)
    lock: threading.RLock = field(default_factory=threading.RLock)

    def check_room(self) -> None:
        if len(self.children) >= MOST_IN_TREE:
            raise OverBudget(
                f"One lead's tree may have {MOST_IN_TREE} jobs, and has them all. Finish with what it has."
            )
        if sum(not child.result for child in self.children) >= MOST_OPEN:
            raise OverBudget(f"One lead's tree may have {MOST_OPEN} jobs open. Wait for one, then spawn again.")


class Lead:
    def __init__(self, job: Job, files: Mapping[str, bytes], runner: Children, tree: Tree | None) -> None:
        self.job = job
        self.tree = tree or Tree()
        self.children: list[Child] = []
        self.reported: set[Child] = set()  # Those whose end a `wait` has returned.
        self.decisions: list[Decision] = []  # A mission's.
        self.work: Child | None = None  # In a team: the member whose patch holds all the changes so far.
        self.turn = threading.Lock()  # Held by whichever request must not overlap with another of its sort.
        self._files = files
        self._runner = runner
        self._deadline = time.monotonic() + job.limits.timeout
        self._closed = False
        self._published = b""

    @cached_property
    def config(self) -> LeadConfig:
        if LEAD_CONFIG not in self._files:
            raise BranchrunError(f"the lead's branch has no {LEAD_CONFIG}")
        return LeadConfig.model_validate_json(self._files[LEAD_CONFIG])

    @property
    def team_patch(self) -> bytes | None:
        return self.work.patch if self.work else None

    def with_tools(self, box: Box) -> Job:
        """The job as its agent is to see it: with the lead's calls as one more MCP server."""
        server = McpServer(command=str(box.inputs.inside / "bin/branchrun"), args=("mcp",))
        kind = self.job.kind.model_copy(update={"mcp_servers": {**self.job.kind.mcp_servers, "branchrun": server}})
        return self.job.model_copy(update={"kind": kind})

    def open(self, meter: Meter, journal: Journal) -> None:
        """Before the first request."""
        self.meter, self.journal = meter, journal
        self.drafter = Drafter(self.job, self.config, self._files, meter)

    def close(self) -> None:
        """End the tree, and wait for every child that could still use something."""
        with self.tree.lock:
            self._closed = True
        for child in self.children:
            self._runner.cancel(child, f"Its lead, {self.job.id}, ended first. `branchrun retry` starts it again.")
        with self._runner.changed:
            self._runner.changed.notify_all()
            self._runner.changed.wait_for(lambda: all(child.result or not child.started for child in self.children))

    @property
    def children_usage(self) -> Usage:
        """Of the children that have ended, with their own trees."""
        return sum((child.record.usage for child in self.children if child.result), Usage.nothing())

    def unpublished(self, record: Record, store: JobStore) -> dict[str, bytes]:
        """For the main loop: the file of decisions, if the lead's branch does not have all of them yet."""
        lines = b"".join(decision.to_line() for decision in self.decisions)
        if lines != self._published:
            self._published = store.files(record, DECISIONS).get(DECISIONS, b"")
        return {} if lines == self._published else {DECISIONS: lines}

    def spawn(self, order: Order, placing: Placing, after: Child | None = None) -> Child:
        """Returns once the child's branch exists."""
        if after and after.record.status != "done":
            error = BadInput if after.result else StillPending
            raise error(f"Child {after.job.id} is {after.record.status}. A child can only come after one that is done.")
        if (before := placing.continues) and before.result and before.result.partial:
            raise BadInput(
                f"Not all changes of {before.job.id} came back, so nothing can build on it. Spawn a new child."
            )
        if self.journal.redactor.holds_secret(order.model_dump_json().encode()):
            raise BadInput("The task holds the value of a secret, which must not reach git. Take it out.")
        with self.tree.lock:
            if self._closed:
                raise BranchrunError("The lead has ended.")
            self.tree.check_room()
            first = self.drafter.draft(order, placing, after, int(self._deadline - time.monotonic()))
            job = first.record.job
            tokens, usd = job.limits.budget_tokens, job.limits.budget_usd
            if tokens and not self.meter.carve(tokens, usd):
                raise OverBudget("The lead has just used what it would have given this child. Ask for a lower cap.")
            child = Child(first, partial(self.meter.hand_back, tokens, usd))
            self.children.append(child)
            self.tree.children.append(child)
            self._runner.add(child)
        self._until(lambda: bool(child.seen))
        if not child.seen:
            raise BranchrunError("The lead has ended.")
        held = f" It waits for `branchrun approve {job.id}`." if child.record.held else ""
        self.journal.step(f"Spawned {job.name or job.kind.kind} as {job.id}.{held} {job.title}")
        return child

    def find(self, wanted: str) -> Child:
        """By id, by a unique start of one, or by name. A name means the latest child that has it."""
        wanted = wanted.strip()
        named = [child for child in self.children if child.job.name == wanted]
        matches = named[-1:] or [child for child in self.children if wanted and child.job.id.startswith(wanted)]
        if len(matches) != 1:
            raise BadInput(f"`{wanted[:100]}` is not the id or name of one child of this lead. `list` shows them.")
        return matches[0]

    def wait(self, children: Sequence[Child], timeout: float | None = None, *, first: bool = False) -> None:
        """Until all of them have ended, or the first has, or the time is up."""
        enough = any if first and children else all
        self._until(lambda: enough(child.result for child in children), timeout)

    def cancel(self, children: Sequence[Child]) -> None:
        for child in children:
            self._runner.cancel(child, f"Cancelled by its lead, {self.job.id}. `branchrun retry` starts it again.")
        self.wait(children)

    def _until(self, condition: Callable[[], bool], timeout: float | None = None) -> None:
        with self._runner.changed:
            self._runner.changed.wait_for(lambda: self._closed or condition(), timeout)
