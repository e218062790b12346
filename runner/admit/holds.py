"""The one ordered list of reasons for which a job waits for approval."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from runner.admit.deeds import deed_in
from runner.admit.description import Earlier, Rules
from runner.agents.abilities import can_change_things, can_run_commands, is_lent_a_shell
from runner.contract.events import HoldRule
from runner.contract.job import Job


class Hold(NamedTuple):
    rule: HoldRule | None
    detail: str
    match: str | None = None


@dataclass(frozen=True)
class Case:
    job: Job
    task: str
    words: str  # What the task's author wrote, without any history or preamble.
    asked: bool  # With --hold.
    rules: Rules
    earlier: Earlier
    routed: bool = False  # Keywords chose its kind, and not the user.

    def texts(self, task: str) -> dict[str, str]:
        """Return the task and the job's commands, by what a message calls them."""
        kind = self.job.kind
        texts = {"task": task, "setup command": kind.setup, "verify command": kind.verify}
        texts["service command"] = "\n".join(kind.services or ())
        return {name: text for name, text in texts.items() if text}


def _runs_code(job: Job) -> bool:
    has_shell = can_run_commands(job.kind) or is_lent_a_shell(job.kind)
    return bool(has_shell or job.kind.verify or job.kind.setup or job.limits.max_depth)


def _outside_text(case: Case) -> Hold | None:
    job = case.job
    has_forks_code = (job.repo and job.repo.from_fork) or (job.outside_text == "pull" and not job.checks_only)
    if has_forks_code and not job.lead and _runs_code(job):
        return Hold("outside_text", "Its code comes from a fork, and it would run that.")
    # A check has no agent to read the text. A lead has been approved with all that it may spawn.
    if not job.outside_text or job.checks_only or job.lead or job.vouched:
        return None
    # A fork's code is only read here, and the repo's own checks print what the agent's commands would.
    if job.outside_text in ("pull", "log"):
        return None
    what = f"Its task holds an untrusted {job.outside_text}"
    if job.outside_text == "earlier":
        what = "It builds on outside text"
    if can_change_things(job.kind) or job.limits.max_depth:
        return Hold("outside_text", f"{what}, and kind {job.kind.kind} can run commands or edit code.")
    if case.routed and job.policy.is_open:
        return Hold("outside_text", f"{what}, and was routed to {job.kind.kind}, which could send that anywhere.")
    return None


def _checkpoint(case: Case) -> Hold | None:
    mission = case.rules.mission
    if not (mission and case.job.child):
        return None
    for text in case.texts(case.words).values():  # The whole task quotes the mission, which may name its checkpoints.
        if point := mission.run.terms.checkpoint_in(text):
            return Hold("checkpoint", f'It matches the mission\'s checkpoint "{point}".', point)
    return None


def _unapproved_round(case: Case) -> Hold | None:
    """Hold a job that would read unapproved text among its earlier rounds."""
    before = case.earlier.round_before
    return Hold("unapproved_round", "Its last round was held, and never approved.") if before and before.held else None


def _owners_turn(case: Case) -> Hold | None:
    """Keep a lead from answering its own question, or undoing the owner's pause."""
    mission, job = case.rules.mission, case.job
    if mission and job.lead and job.child in mission.questioned:
        return Hold("owners_turn", "The lead has asked the owner about this child.")
    if mission and job.lead and job.child in mission.paused:
        return Hold("owners_turn", "Its last round was stopped, and not by the lead.")
    return None


def _held_before(case: Case) -> Hold | None:
    """Carry a hold over to a copy, which may be made where the settings that asked for it are unknown."""
    held = case.earlier.repeated and case.earlier.repeated.last("held")
    if not held or held.rule == "queue":
        return None
    return Hold(held.rule, held.detail or "Its first try was held.", held.match)


def _deed(case: Case) -> Hold | None:
    """Hold what nobody is there to stop: a queued task, and a brief or directive in a mission."""
    texts = case.texts(case.task) if case.job.queued else {}
    if case.job.child and not case.job.queued:
        texts = {"brief": case.words}
    for name, text in texts.items():
        if found := deed_in(text):
            return Hold("deed", f"The {name} speaks of {found.deed} ({found.words}).", found.words)
    return None


def _kind(case: Case) -> Hold | None:
    name = case.job.kind.kind
    is_listed = name.casefold() in map(str.casefold, case.rules.holds.hold_kinds)
    return Hold("setting", f"Jobs of kind {name} need approval.") if is_listed else None


def _pattern(case: Case) -> Hold | None:
    if not case.rules.holds.hold_patterns:
        return None
    for name, text in case.texts(case.task).items():
        # A pattern such as ^deploy must also find the start of words that follow a history.
        readings = {text, case.words if name == "task" else text}
        readings |= {" ".join(reading.split()) for reading in readings}
        for pattern in case.rules.holds.hold_patterns:
            if any(re.search(pattern, reading, re.IGNORECASE) for reading in readings):
                return Hold("setting", f"The {name} matches the pattern {pattern}.", pattern)
    return None


def _cost(case: Case) -> Hold | None:
    limits, tokens, usd = case.job.limits, case.rules.holds.hold_above_tokens, case.rules.holds.hold_above_usd
    if tokens is not None and limits.budget_tokens > tokens:
        return Hold("setting", f"Its cap of {limits.budget_tokens:,} tokens is above {tokens:,}.")
    if usd is None or not limits.budget_tokens:
        return None
    if limits.budget_usd is None:
        return Hold("setting", f"It has no --budget-usd, so it could cost more than ${usd:.2f}.")
    if limits.budget_usd > usd:
        return Hold("setting", f"Its cap of ${limits.budget_usd:.2f} is above ${usd:.2f}.")
    return None


def _queue_gate(case: Case) -> Hold | None:
    job, approvers = case.job, case.rules.approvers
    if job.queued and not job.reversible:
        return Hold("not_reversible", "The task was not declared --reversible.")
    if job.queued and approvers:
        return Hold("approvers", f"Only {', '.join(approvers)} may let a queued task start.")
    return None


def _asked(case: Case) -> Hold | None:
    return Hold("asked", "Spawned with --hold.") if case.asked else None


def _queue(case: Case) -> Hold | None:
    """Hold a queued task for `queue run`. That may lift only this hold, so it comes last."""
    is_waiting = case.job.queued and case.job.thread_type != "heartbeat"
    return Hold("queue", "It waits for `branchrun queue run`.") if is_waiting else None


RULES: tuple[Callable[[Case], Hold | None], ...] = (
    _outside_text,
    _checkpoint,
    _unapproved_round,
    _owners_turn,
    _held_before,
    _deed,
    _kind,
    _pattern,
    _cost,
    _queue_gate,
    _asked,
    _queue,
)


def first_hold(case: Case) -> Hold | None:
    return next(filter(None, (rule(case) for rule in RULES)), None)
