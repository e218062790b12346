"""Giving a job what its repo asks for. The job's options and its kind win."""

from typing import Any

from runner.admit.confinement import has_no_box, stands_apart
from runner.admit.description import Description, Rules
from runner.agents.choice import can_edit, can_run_commands
from runner.contract.environment import AUTO, Environment
from runner.contract.job import Job
from runner.contract.kind import Kind
from runner.errors import BadInput

_COMMANDS = ("setup", "services", "verify")


def with_environment(wanted: Description, rules: Rules) -> Description:
    """Return the description with its repo's environment filled in. Doing that again changes nothing."""
    kind, found = wanted.kind, wanted.repo and wanted.repo.environment
    if not found or wanted.checks_only or stands_apart(kind, wanted.policy):
        return wanted
    if not (can_edit(kind) or kind.verify or wanted.caps.max_depth):  # It only reads.
        return wanted
    taken = _taken(kind, found)
    hosts = [host for host in found.allow if host not in wanted.policy.hosts]
    _require_trust(wanted, rules, found, {name for name, value in (taken | {"allow": hosts}).items() if value})

    changes = taken | {"env": taken["env"] | kind.env}
    changes |= {name: (*taken[name], *getattr(kind, name)) for name in ("secrets", "protect", "tests")}
    kind = kind.model_copy(update=changes)
    is_agent = kind.uses_model and not kind.is_script
    if kind.setup is None and found.inferred_setup and is_agent and (can_run_commands(kind) or kind.verify):
        kind = kind.model_copy(update={"setup": AUTO})
    policy = wanted.policy.model_copy(update={"hosts": (*wanted.policy.hosts, *hosts)})
    return wanted.model_copy(update={"kind": kind, "policy": policy})


def without_environment(job: Job) -> tuple[Kind, tuple[str, ...]]:
    """Return the job's kind without what its repo gave it, for other code. Also return the repo's hosts."""
    kind, found = job.kind, job.repo and job.repo.environment
    if not found:
        return kind, ()
    changes: dict[str, Any] = {name: None for name in _COMMANDS if getattr(kind, name) == getattr(found, name)}
    changes |= {"setup": None} if kind.setup == AUTO and kind.uses_model else {}
    changes["env"] = dict(pair for pair in kind.env.items() if pair not in found.env.items())
    for name in ("secrets", "protect", "tests"):
        changes[name] = tuple(item for item in getattr(kind, name) if item not in getattr(found, name))
    return kind.model_copy(update=changes), found.allow


def _taken(kind: Kind, found: Environment) -> dict[str, Any]:
    """Return what the repo has and the kind lacks."""
    has_check = found.verify if kind.verify is None else kind.verify
    commands = _COMMANDS if has_check or can_run_commands(kind) else ()  # Otherwise nothing would use them.
    taken = {name: getattr(found, name) for name in commands if getattr(kind, name) is None}
    named = {*kind.env, *kind.secrets}
    return taken | {
        "env": {name: value for name, value in found.env.items() if name not in named},
        "secrets": [name for name in found.secrets if name not in named],
        **{name: [x for x in getattr(found, name) if x not in getattr(kind, name)] for name in ("protect", "tests")},
    }


def _require_trust(wanted: Description, rules: Rules, found: Environment, used: set[str]) -> None:
    repo = wanted.repo
    assert repo
    where = f"in {repo.path}/{repo.folder}".rstrip("/")
    how = f"`branchrun kinds trust` {where}" if repo.path else f"`branchrun kinds trust --repo {repo.name}@{repo.base}`"
    source = f"The .branchrun/config.yaml of {repo.name or repo.path}"
    if not found.trusted and used & {"allow", "secrets"}:
        asked = [*(f"the host {host}" for host in found.allow), *(f"the secret {name}" for name in found.secrets)]
        raise BadInput(
            f"{source} asks for {', '.join(asked[:10])}, which a project gets only once you trust it. "
            f"Read the file, then run {how}."
        )
    in_the_box = sorted(used & {*_COMMANDS, "env"} - ({"setup"} if found.setup == AUTO else set()))
    if in_the_box and not found.trusted_unboxed and has_no_box(wanted, rules):
        raise BadInput(
            f"{source} sets {', '.join(f'`{name}`' for name in in_the_box)}, which would run here with no sandbox. "
            f"Read the file, then run {how}."
        )
