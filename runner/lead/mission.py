"""A lead's view of its mission's branch."""

from collections.abc import Sequence

from runner.admit.description import MissionRules
from runner.contract.job import Job
from runner.contract.mission import Decision, Terms, in_force, open_question
from runner.contract.mission_run import Run, RunState
from runner.lead.children import Child
from runner.store.branches import Branches, Update


class LedMission:
    def __init__(self, lead: Job, terms: Terms) -> None:
        self.run = Run(RunState(terms=terms, created=lead.created))  # As last read.
        self.decisions: list[Decision] = []  # The lead's own.
        self._lead = lead
        self._tip: str | None = None

    def read(self, branches: Branches) -> None:
        """Learn the owner's stops and decisions from the branch, which the main loop has just fetched."""
        branch = self.run.branch
        tip = branches.tips(branch).get(branch)
        if tip and tip != self._tip:
            self.run = Run.parse(self.run.id, branches.read([tip])[0], f"branch {branch}")
        self._tip = tip

    def publish(self, branches: Branches) -> None:
        """Add those of the lead's decisions that the branch lacks."""
        run = self.run.with_decisions(list(self.decisions))
        if run != self.run:
            branches.write([Update(run.branch, self._tip, "Record the lead's decisions", run.to_files())])

    def rules(self, children: Sequence[Child]) -> MissionRules:
        latest = {str(child.job.child): child for child in children}
        decided = self.run.with_decisions(self.decisions).decisions
        decisions = in_force(decided, (child.record for child in children))
        return MissionRules(
            self.run,
            children={name: not child.result for name, child in latest.items()},
            lead=self._lead.id,
            questioned=frozenset(name for name in latest if open_question(name, decisions)),
            paused=frozenset(name for name, child in latest.items() if child.stopped_from_outside),
        )
