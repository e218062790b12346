"""`mission run`: a lead agent that briefs the children and decides about them by itself."""

import shutil
from collections.abc import Sequence
from typing import Any

from dispatcher.config.userfiles import validate
from dispatcher.features.missions.runs import Run, State, create_run, new_state
from dispatcher.features.missions.status import LEAD
from dispatcher.features.missions.steer import DEFAULT_KIND
from dispatcher.spawn.lead_config import config_files, lead_kind, member_of
from dispatcher.spawn.request import Request
from dispatcher.spawn.resolve import LONGEST_TIMEOUT
from dispatcher.spawn.submit import OnDurable, spawn
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.errors import BadInput, OverBudget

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

A brief or directive that matches a checkpoint is held until the owner approves it. Never reword one to avoid that, \
and wait for a held child only with a timeout. You and your children share the hard limits, and `list` shows what is \
left. Children that are still open when you end are stopped.

End with what was achieved, whose work to take and what is open, and then one line of JSON: \
{"status": "done" or "failed", "summary": "one or two sentences"}.
"""


def start_lead(
    service: Service,
    mission: str | None,
    on_durable: OnDurable | None = None,
    *,
    kinds: Sequence[str] = (),
    lead: str | None = None,
    **options: Any,
) -> tuple[Run, Entry]:
    """A new run and its lead. The children may be of these `kinds`. `options` are fields of the lead's Request."""
    state = new_state(service, mission)
    terms, given = state.terms, validate(Request, options, None)
    if (given.budget_tokens or 0) > terms.tokens_hard:
        raise BadInput(f"--budget-tokens is above the mission's hard limit of {terms.tokens_hard:,}. Lower it.")
    workers = [service.kinds.get(name) for name in kinds or [DEFAULT_KIND]]
    kind = lead_kind(
        service,
        "mission-lead",
        lead,
        tools=("Read", "Grep", "Glob"),
        system_prompt=PROMPT,
        uses_repo=any(worker.uses_repo for worker in workers),
        default_timeout=LONGEST_TIMEOUT["gha"],
    )
    substrate = given.substrate or service.settings.substrate or kind.substrate
    members = {worker.kind.casefold(): member_of(service, worker, substrate) for worker in workers}
    own = {
        "task": _task(state),
        "excerpt": terms.goal,
        "kind": kind,
        "substrate": substrate,
        "name": LEAD,
        "group": terms.run,
        "max_depth": 1,
        "budget_tokens": given.budget_tokens or terms.tokens_hard,
        "budget_usd": terms.usd_hard,
        "files": config_files(service, "mission", members, list(members), terms),
    }
    request = validate(Request, options | own, None)
    run = create_run(service, state)
    try:
        return run, spawn(service, [request], on_durable)[0]
    except (BadInput, OverBudget):  # Nothing was started, and nobody has been told the id.
        shutil.rmtree(run.folder)
        raise


def _task(state: State) -> str:
    profile = state.profile.as_markdown()
    return f"## The mission\n\n{state.terms.text.strip()}" + (
        f"\n\n## The owner's profile\n\n{profile}" if profile else ""
    )
