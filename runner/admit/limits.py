"""Settling a new job's limits."""

import math

from runner.admit.description import Description, Purse, Rules
from runner.contract.job import LONGEST_TIMEOUT, Limits
from runner.contract.kind import Kind
from runner.errors import BadInput, OverBudget, RecursionRefused

# A lead that is an agent keeps this part of what is left, or it could not even read its children's answers.
KEPT_BY_AGENT = 0.1


def settle_limits(wanted: Description, rules: Rules) -> Limits:
    caps = wanted.caps
    _require_check(wanted.kind, caps.fix_rounds)
    found = wanted.repo and wanted.repo.environment
    if wanted.lead_config and not (found and (found.verify or found.protect)):
        for member in wanted.lead_config.members.values():
            _require_check(member.kind, member.fix_rounds)
    if caps.max_parallel and not wanted.group:
        raise BadInput("--max-parallel bounds the jobs of a group. Give --group or --batch too.")
    if (caps.group_budget_usd or caps.group_budget_tokens) and not wanted.group:
        raise BadInput("A group's budget caps the jobs of a group, and this job is in none. Give --group too.")
    if rules.lead and caps.max_depth > (deepest := rules.lead.job.limits.max_depth - 1):
        raise RecursionRefused(
            f"refusing to recurse: a child of job {rules.lead.job.id} may have a --max-depth of at most {deepest}."
        )
    tokens, usd = _budget(wanted, rules)
    settled = {"timeout": _timeout(wanted, rules), "budget_tokens": tokens, "budget_usd": usd}
    if wanted.substrate == "local":
        settled["pack"] = 1
    if wanted.substrate == "local" or not tokens:  # Only pollers of a state repo need to be told a home's limit.
        settled |= {"daily_tokens": None, "daily_usd": None}
    return Limits.model_validate(dict(caps) | settled)


def _require_check(kind: Kind, fix_rounds: int) -> None:
    if fix_rounds and not (kind.verify or kind.protect):
        raise BadInput("--fix-rounds hands a failed verification back to the agent, so it needs --verify.")


def _timeout(wanted: Description, rules: Rules) -> int:
    timeout, longest = wanted.caps.timeout or wanted.kind.default_timeout, LONGEST_TIMEOUT[wanted.substrate]
    if rules.lead:
        return max(1, min(timeout, rules.lead.seconds_left))
    if timeout > longest:
        limit = "a workflow run may last" if wanted.substrate == "gha" else "a job may last"
        raise BadInput(f"A timeout of {timeout:,} s is longer than {limit}. Use at most {longest:,}.")
    return timeout


def _budget(wanted: Description, rules: Rules) -> tuple[int, float | None]:
    caps, kind = wanted.caps, wanted.kind
    has_cap_for_children = caps.max_depth and caps.budget_tokens
    if not (kind.uses_model or has_cap_for_children):
        return 0, None
    if rules.purse:
        return _share_of(rules.purse, wanted, rules)
    if not (tokens := caps.budget_tokens or kind.default_budget_tokens):
        raise BadInput(f"Kind {kind.kind} uses a model, so it needs a cap. Give --budget-tokens.")
    return tokens, caps.budget_usd


def _share_of(purse: Purse, wanted: Description, rules: Rules) -> tuple[int, float | None]:
    """Return caps that fit into the purse. Unless they are given, they are a fair part of it."""
    lead_spends = bool(rules.lead and rules.lead.job.kind.uses_model)
    shares = 1 + lead_spends
    if mission := rules.mission:  # One for each child that could still run beside the open ones.
        shares = max(1, mission.run.terms.children_max - sum(mission.children.values())) + lead_spends
    left = max(0, purse.tokens)
    tokens = wanted.caps.budget_tokens or min(wanted.kind.default_budget_tokens or left, left // shares)
    usd = wanted.caps.budget_usd
    if usd is None and purse.usd is not None:
        part = tokens / max(1, left)
        if mission:  # Its two limits were chosen apart, so a low cap in tokens does not lower that in dollars.
            part = max(part, 1 / shares)
        usd = math.floor(purse.usd * part * 1e6) / 1e6

    spare = 1 - KEPT_BY_AGENT * lead_spends
    if 0 < tokens <= left * spare and (purse.usd is None or 0 < (usd or 0) <= purse.usd * spare):
        return tokens, usd
    whose = "The mission's hard limits" if mission else "The lead's caps"
    dollars = "" if purse.usd is None else f" and ${max(0, purse.usd * spare):.2f}"
    raise OverBudget(
        f"{whose} leave {int(left * spare):,} tokens{dollars}, too little for this job. "
        "Give it lower caps, or wait for a child: what it has not used comes back."
    )
