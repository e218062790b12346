"""A running lead and its children. Its methods are called from one thread for each request of the lead's."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

from runner.admit.description import Earlier, LeadRules, Machine, Purse, Rules
from runner.admit.first_commit import first_commit
from runner.admit.team import latest_work
from runner.agents.choice import has_login
from runner.box.availability import sandbox_problem
from runner.box.base import Box
from runner.contract.files import LEAD_CONFIG, task_in
from runner.contract.job import Job
from runner.contract.kind import McpServer
from runner.contract.lead import LeadConfig, Member
from runner.contract.record import Record
from runner.contract.result import Usage
from runner.contract.secrets import secret_names
from runner.errors import BadInput, BranchrunError, OverBudget
from runner.gateway.meter import Meter
from runner.lead.children import Child, Children
from runner.lead.mission import LedMission
from runner.lead.resolve import Order, describe_child
from runner.store.branches import Branches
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
        self.turn = threading.Lock()  # Held by whichever request must not overlap with another of its sort.
        self._files = files
        self._runner = runner
        self._closed = False

    @cached_property
    def config(self) -> LeadConfig:
        if not (config := LeadConfig.among(self._files)):
            raise BranchrunError(f"the lead's branch has no {LEAD_CONFIG}")
        return config

    @cached_property
    def mission(self) -> LedMission | None:
        terms = self.config.mission if self.job.mission else None
        return LedMission(self.job, terms) if terms else None

    @property
    def team_patch(self) -> bytes | None:
        work = latest_work(self.jobs()) if self.config.role == "team" else None
        return work.patch if work else None

    def with_tools(self, box: Box) -> Job:
        """Return the job as its agent is to see it: with the lead's calls as one more MCP server."""
        server = McpServer(command=str(box.inputs.inside / "bin/branchrun"), args=("mcp",))
        kind = self.job.kind.model_copy(update={"mcp_servers": {**self.job.kind.mcp_servers, "branchrun": server}})
        return self.job.model_copy(update={"kind": kind})

    def open(self, meter: Meter, journal: Journal, environ: Mapping[str, str]) -> None:
        """Take what the lead needs before its first request."""
        self.meter, self.journal, self._environ = meter, journal, environ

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
        """The use of the children that have ended, with their own trees."""
        return sum((child.record.usage for child in self.children if child.result), Usage.nothing())

    def obey_stops(self, branches: Branches) -> None:
        """Stop the children that the mission's owner has stopped. The main loop calls this before it starts any."""
        if not self.mission:
            return
        self.mission.read(branches)
        for child in list(self.children):
            if not child.result and self.mission.run.has_stopped(child.job.child):
                child.stop.request("cancelled", "Stopped by `mission stop`.")

    def jobs(self) -> list[tuple[Child, Record]]:
        return [(child, child.record) for child in self.children]

    def task_of(self, job: Child) -> str:
        return task_in(job.first.files)

    def wait_for(self, jobs: Sequence[Child]) -> None:
        self.wait(jobs)

    def start(self, name: str, member: Member, task: str, after: Child | None) -> Child:
        return self.spawn(Order(task=task, kind=name, name=name), after)

    def spawn(self, order: Order, after: Child | None = None, before: Child | None = None) -> Child:
        """Return a new child once its branch exists. With `before`, it is the next round of that one."""
        with self.tree.lock:
            if self._closed:
                raise BranchrunError("The lead has ended.")
            self.tree.check_room()
            wanted = describe_child(self.job, self.config, self._files, order, after, before)
            first = first_commit(wanted, self._rules(), self._earlier(after, before))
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
        """Return a child by id, by a unique start of one, or by name. A name means the latest child that has it."""
        wanted = wanted.strip()
        named = [child for child in self.children if child.job.name == wanted]
        matches = named[-1:] or [child for child in self.children if wanted and child.job.id.startswith(wanted)]
        if len(matches) != 1:
            raise BadInput(f"`{wanted[:100]}` is not the id or name of one child of this lead. `list` shows them.")
        return matches[0]

    def wait(self, children: Sequence[Child], timeout: float | None = None, *, first: bool = False) -> None:
        """Wait until all of them have ended, or the first has, or the time is up."""
        enough = any if first and children else all
        self._until(lambda: enough(child.result for child in children), timeout)

    def cancel(self, children: Sequence[Child]) -> None:
        for child in children:
            self._runner.cancel(child, f"Cancelled by its lead, {self.job.id}. `branchrun retry` starts it again.")
        self.wait(children)

    def _rules(self) -> Rules:
        return Rules(
            holds=self.config.holds,
            environ=self._environ,
            more_secrets=self.journal.redactor.values,
            sandbox_problem=partial(sandbox_problem, self._environ),
            machine=Machine(),
            has_login=partial(has_login, environ=self._environ),
            purse=Purse(self.meter.tokens_left, self.meter.usd_left),
            lead=LeadRules(self.job, int(self.meter.seconds_left())),
            mission=self.mission.rules(self.children) if self.mission else None,
        )

    def _earlier(self, after: Child | None, before: Child | None) -> Earlier:
        # The door searched the lead's code for every member's secrets, and a runner searches what its agent changes.
        searched = frozenset(secret_names(self.job.kind, self.job.repo, self._environ) | self.config.secret_names)
        return Earlier(
            after=[after.as_earlier()] if after else [],
            continued=before.as_earlier() if before else None,
            round_before=before.record if before else None,
            searched=searched,
        )

    def _until(self, condition: Callable[[], bool], timeout: float | None = None) -> None:
        with self._runner.changed:
            self._runner.changed.wait_for(lambda: self._closed or condition(), timeout)
