"""Turning a chain and the user's text into requests."""

import re
import shlex
from collections.abc import Mapping
from typing import Any

from dispatcher.config import trust
from dispatcher.config.userfiles import validate
from dispatcher.features.chains.files import Chain, Step, find_chain, is_wider, risky_in
from dispatcher.spawn.inputs import read_task
from dispatcher.spawn.overrides import substrate_for
from dispatcher.spawn.request import MAX_PACK, NOT_SHARED, Request, SpawnRequest
from dispatcher.state.service import Service
from runner.admit.confinement import stands_apart
from runner.admit.handover import INPUT
from runner.agents.abilities import can_edit
from runner.contract.job import new_id
from runner.contract.kind import Kind
from runner.errors import BadInput

VARIABLE = re.compile(r"\$(INPUT|ORIGINAL)(?![A-Za-z0-9_])")
# There the task may stand inside quotes, which would undo those around a variable's value.
AMID_A_LINE = re.compile(r"\S[ \t]*\{\{\s*task\s*\}\}|\{\{\s*task\s*\}\}[ \t]*\S", re.IGNORECASE)
# An option that is in none of these applies to every step.
FOR_FIRST = ("hold", "after")
FOR_CHECKED = ("verify", "may_edit_tests", "fix_rounds")  # For the last step that has the code.
FOR_LAST = ("workdir", "result_file")
FOR_NONE = ("kind", "id", "name")


def requests_for(service: Service, name: str, text: str | None, options: Mapping[str, Any]) -> list[Request]:
    service.refuse_inside_job()
    chain = find_chain(service, name)
    given = validate(SpawnRequest, {**options, "task": text or None}, None)
    if refused := [option for option in FOR_NONE if getattr(given, option)]:
        raise BadInput(f"A chain's steps get their `{refused[0]}` from the chain. Leave it out.")
    original = read_task(given, service.folder)[0] if given.task or given.task_file else None
    kinds = _kinds(service, chain)
    on_gha = all(substrate_for(service, given, kind) == "gha" for kind in kinds)
    shared = given.model_dump(exclude={"task", "task_file", *FOR_FIRST, *FOR_CHECKED, *FOR_LAST}, exclude_defaults=True)
    shared |= {"group": given.group or f"chain-{new_id()[:8]}", "pack": min(len(kinds), MAX_PACK) if on_gha else 1}
    apart = [stands_apart(kind, service.kinds.policy(kind.network_policy_preset)) for kind in kinds]
    if all(apart):  # Then the options can be meant for no other step.
        apart = [False] * len(kinds)
    # Changes pass only between jobs of one repo, so a step that would have none must carry them too.
    has_repo = bool(given.repo) or any(kind.uses_repo for kind in kinds)
    with_code = [number for number, is_apart in enumerate(apart, 1) if not is_apart]
    # The project's check does not reach a step that only reads.
    editing = [number for number in with_code if can_edit(kinds[number - 1]) or kinds[number - 1].verify]
    checked = max(with_code if given.verify or not editing else editing)

    requests: list[Request] = []
    for number, (step, line, kind) in enumerate(zip(chain.steps, chain.lines, kinds, strict=True), 1):
        source = f"{chain.path}, line {line}"
        try:
            task, marks = (_script if kind.is_script else _prompt)(step, kind, original, not requests)
        except BadInput as error:
            raise BadInput(f"{source}: {error}") from error
        fields = shared | {"task": task, "input_at": marks, "name": f"{number}-{kind.kind}"}
        fields["kind"] = kind if number == checked else kind.without_projects_check()
        fields |= {"after": requests[-1].name} if requests else given.model_dump(include=set(FOR_FIRST))
        fields |= given.model_dump(include=set(FOR_CHECKED)) if number == checked else {}
        fields |= given.model_dump(include=set(FOR_LAST)) if number == len(kinds) else {}
        if apart[number - 1]:
            fields = {option: value for option, value in fields.items() if option not in NOT_SHARED}
        fields["shares_repo"] = has_repo and (apart[number - 1] or not given.repo)
        excerpt = f"{step.description or chain.name}: {original}" if original else step.description or None
        requests.append(validate(Request, fields | {"source": source, "excerpt": excerpt}, source))
    return requests


def _kinds(service: Service, chain: Chain) -> list[Kind]:
    kinds = []
    for step, line in zip(chain.steps, chain.lines, strict=True):
        try:
            kinds.append(service.kinds.get(step.agent))
        except BadInput as error:
            raise BadInput(f"{chain.path}, line {line}: {error}") from error
    if any(kind.is_script or kind.shuns_box for kind in kinds) or is_wider(chain):
        trust.require_trust(chain.path, risky_in(service, chain.path))
    return kinds


def _needed(original: str | None) -> str:
    if original is None:
        raise BadInput("this step needs your text. Give it after the chain's name, with --task-file, or - for stdin.")
    return original


def _prompt(step: Step, kind: Kind, original: str | None, is_first: bool) -> tuple[str, list[int]]:
    """Return the task, filled in one pass, and where its own $INPUTs are left for the runner."""
    task, marks = "", []
    for position, part in enumerate(VARIABLE.split(step.template or INPUT)):
        if position % 2 == 0:
            task += part
        elif part == "INPUT" and not is_first:
            marks.append(len(task))
            task += INPUT
        else:
            task += _needed(original)
    return task, marks


def _script(step: Step, kind: Kind, original: str | None, is_first: bool) -> tuple[str, list[int]]:
    """Give a script variables, since text pasted into it would be run. The runner sets a later step's INPUT."""
    if not step.template:
        raise BadInput(f"kind {kind.kind} runs its task as a script, so the step needs a `template`.")
    names = ["ORIGINAL", "INPUT"] if is_first else ["ORIGINAL"]
    used = [name for name in names if re.search(rf"\$\{{?#?{name}\b", step.template)]
    if used and AMID_A_LINE.search(kind.prompt_template):
        raise BadInput(f"kind {kind.kind} must have {{{{task}}}} on a line of its own to be given ${used[0]}.")
    return "".join(f"{name}={shlex.quote(_needed(original))}; " for name in used) + step.template, []
