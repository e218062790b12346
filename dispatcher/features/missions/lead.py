"""`mission run`: a lead agent that briefs the children and decides about them by itself."""

import shutil
from collections.abc import Mapping, Sequence
from typing import Any

from dispatcher.config.userfiles import validate
from dispatcher.features.missions.runs import new_run
from dispatcher.features.missions.steer import DEFAULT_KIND
from dispatcher.spawn.lead_config import lead_kind, member_of
from dispatcher.spawn.overrides import substrate_for
from dispatcher.spawn.request import Request
from dispatcher.spawn.submit import OnDurable, spawn
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.missions import folder_of, keep_at_home
from dispatcher.state.service import Service
from runner.contract.job import LONGEST_TIMEOUT
from runner.contract.lead import LeadConfig
from runner.contract.mission_run import RunState
from runner.errors import BadInput, BranchrunError, Unreachable

PROMPT = """\
You lead a mission for its owner, who is away. You can read the code, but all work is done by children.

1. Split the mission into parts that can be checked. `spawn` a child for each, with a brief that stands on its own. \
Each child has its own copy of the code, and its changes come back as its own patch.
2. `wait` for them, and judge each answer against the mission.
3. `decide` about every child, quoting the mission's own words. A message continues the child from its work so far. \
Leave it out to record a keep, discard or merge at no cost.
4. Escalate in four cases only: a hard limit is breached, a checkpoint matches, an action is irreversible, or the \
mission does not settle a conflict. Give the evidence, options and your recommendation. No answer will come while you \
run, so go on with the rest.

A brief or directive that matches a checkpoint, or speaks of deploying, paying, sending, force-pushing or deleting, \
is held until the owner approves it. Never reword one to avoid that, and wait for a held child only with a timeout. \
You and your children share the hard limits, and `list` shows what is left. Children that are still open when you end \
are stopped.

End with what was achieved, whose work to take and what is open, and then one line of JSON: \
{"status": "done" or "failed", "summary": "one or two sentences"}.
"""


def start_lead(
    service: Service,
    mission: str | None,
    kinds: Sequence[str],
    lead: str | None,
    options: Mapping[str, Any],
    on_durable: OnDurable | None = None,
) -> Entry:
    """Start a new run and its lead. The children may be of these `kinds`."""
    run, given = new_run(service, mission), validate(Request, options, None)
    terms = run.terms
    if (given.budget_tokens or 0) > terms.tokens_hard:
        raise BadInput(f"--budget-tokens is above the mission's hard limit of {terms.tokens_hard:,}. Lower it.")
    if (given.budget_usd or 0) > terms.usd_hard:
        raise BadInput(f"--budget-usd is above the mission's hard limit of {terms.usd_hard:g}. Lower it.")
    workers = [service.kinds.get(name) for name in kinds or [DEFAULT_KIND]]
    kind = lead_kind(
        service,
        "mission-lead",
        lead,
        tools=("Read", "Grep", "Glob"),
        system_prompt=PROMPT,
        **dict.fromkeys(("setup", "services", "verify"), "none"),  # The project's are for the children.
        uses_repo=any(worker.uses_repo for worker in workers),
        default_timeout=LONGEST_TIMEOUT["gha"],
    )
    substrate = substrate_for(service, given, kind)
    members = {worker.kind.casefold(): member_of(service, worker, substrate) for worker in workers}
    own = {
        "task": _task(run.state),
        "excerpt": terms.goal,
        "kind": kind,
        "substrate": substrate,
        "name": "lead",
        "group": run.id,
        "max_depth": 1,
        "budget_tokens": given.budget_tokens or terms.tokens_hard,
        "budget_usd": given.budget_usd or terms.usd_hard,
        "lead_config": LeadConfig(role="mission", members=members, offered=tuple(members), mission=terms),
    }
    keep_at_home(service, run)  # From there, it goes to a branch in one push with its lead.
    try:
        return spawn(service, [given.model_copy(update=own)], on_durable)[0]
    except BranchrunError as error:
        if not (isinstance(error, Unreachable) or service.ledger.select(group=run.id)):  # Nobody has been told its id.
            shutil.rmtree(folder_of(service, run.id))
        raise


def _task(state: RunState) -> str:
    task = f"## The mission\n\n{state.terms.text.strip()}"
    profile = state.profile.as_markdown()
    return f"{task}\n\n## The owner's profile\n\n{profile}" if profile else task
