"""Which jobs a mission's run takes, whoever leads it and whichever command asks."""

from runner.admit.description import Description, Earlier, MissionRules
from runner.errors import BadInput, OverBudget, StillPending


def joined_to_mission(wanted: Description, mission: MissionRules | None, earlier: Earlier) -> Description:
    """Return the description as that of the run's lead, of a new child, or of a child's next round."""
    before = earlier.round_before
    if before and before.job.mission and not wanted.child:
        raise BadInput(
            f"Job {before.id} belongs to a mission, whose limits and checkpoints apply to every round. "
            f"Continue a child with `branchrun mission decide --run {before.job.mission}`."
        )
    if not mission:
        return wanted
    _require_open(mission, wanted)
    terms = mission.run.terms
    if wanted.lead_config and wanted.lead_config.mission:
        if mission.children:
            raise BadInput(f"The run has had its lead. `branchrun mission decide --run {terms.run}` continues a child.")
        return wanted
    if wanted.caps.max_depth:
        raise BadInput(
            "A mission's child cannot be a lead: the run would not count its children. Spawn each by itself."
        )
    if wanted.child:
        _require_idle(mission, wanted.child)
        if wanted.round < (latest := mission.rounds.get(wanted.child, 0)):
            raise BadInput(
                f"{wanted.child} has moved on to round {latest}. Retry that one, or continue it with `decide`."
            )
        return wanted
    if len(mission.children) >= terms.children_max:
        raise OverBudget(
            f"The mission allows {terms.children_max} children, and this would be one more. Continue one with `decide`."
        )
    child = f"child-{len(mission.children) + 1:02}"
    placed = {"child": child, "name": wanted.name or child, "thread": wanted.thread or f"{terms.run}-{child}"}
    return wanted.model_copy(update=placed)


def _require_open(mission: MissionRules, wanted: Description) -> None:
    if mission.run.state.stopped:
        raise BadInput(f"Run {mission.run.id} has been stopped. `branchrun mission init` starts a new one.")
    if mission.breach:
        raise OverBudget(mission.breach)
    if mission.lead and mission.lead != wanted.lead:
        raise StillPending(
            f"The run's lead, job {mission.lead}, is in charge until it ends. Wait for it, or cancel it."
        )


def _require_idle(mission: MissionRules, child: str) -> None:
    if mission.run.has_stopped(child):
        raise BadInput(f"{child} was stopped for good. Only one that is stopped with --soft can be continued.")
    if mission.children.get(child):
        raise still_open(mission.run.id, child)


def still_open(run_id: str, child: str) -> StillPending:
    return StillPending(
        f"{child} is still running or waiting to. Wait for it, or pause it with "
        f"`branchrun mission stop --run {run_id} --child {child} --soft`."
    )
