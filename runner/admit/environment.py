"""Giving a job what its repo asks for. The job's options and its kind win."""

from typing import Any
from urllib.parse import quote

from runner.admit.confinement import has_no_box, stands_apart
from runner.admit.description import Description, Earlier, Rules
from runner.agents.abilities import can_edit, can_run_commands
from runner.contract.environment import AUTO, Environment
from runner.contract.job import Job, Repo
from runner.contract.kind import Kind
from runner.errors import BadInput

_COMMANDS = ("setup", "services", "verify")


def with_environment(wanted: Description, rules: Rules, earlier: Earlier) -> Description:
    """Return the description with its repo's environment filled in. Doing that again changes nothing."""
    kind, found = wanted.kind, wanted.repo and wanted.repo.environment
    if not found or (stands_apart(kind, wanted.policy) and not wanted.checks_only):
        return wanted
    if not (can_edit(kind) or kind.verify or wanted.caps.max_depth):  # It only reads.
        return wanted
    taken, author = _taken(kind, found), kind
    if wanted.checks_only:  # It has the check and the globs that were chosen for it.
        taken |= {"verify": kind.verify, "protect": ()}
        author = earlier.continued.record.job.kind if earlier.continued else kind
    hosts = [host for host in found.allow if host not in wanted.policy.hosts]

    changes = taken | {"env": taken["env"] | kind.env}
    changes |= {name: (*taken[name], *getattr(kind, name)) for name in ("secrets", "protect", "tests")}
    kind = kind.model_copy(update=changes)
    is_agent = author.uses_model and not author.is_script
    if kind.setup is None and found.inferred_setup and is_agent and (can_run_commands(kind) or kind.verify):
        kind = kind.model_copy(update={"setup": AUTO})
    policy = wanted.policy.model_copy(update={"hosts": (*wanted.policy.hosts, *hosts)})
    wanted = wanted.model_copy(update={"kind": kind, "policy": policy})
    _require_trust(wanted, rules, found, reaches_out=bool(hosts or taken["secrets"]), is_agent=is_agent)
    return wanted


def for_children(lead: Job) -> Repo | None:
    """Return a lead's repo, with what the lead was given in the place of the project's settings."""
    repo, kind = lead.repo, lead.kind
    if not (repo and (found := repo.environment)):
        return repo
    own = {name: value for name in _COMMANDS if (value := getattr(kind, name)) is not None}
    changes = {name: value for name, value in own.items() if getattr(found, name) or not value}
    changes["env"] = {name: value for name, value in kind.env.items() if name in (*found.env, *found.secrets)}
    changes["secrets"] = tuple(name for name in kind.secrets if name in (*found.env, *found.secrets))
    return repo.model_copy(update={"environment": found.model_copy(update=changes)})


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


def _require_trust(wanted: Description, rules: Rules, found: Environment, *, reaches_out: bool, is_agent: bool) -> None:
    repo, kind = wanted.repo, wanted.kind
    assert repo
    where = f"in {repo.path}/{repo.folder}".rstrip("/") + ", with the job's `--repo .@REF` if it has one"
    page = f"{repo.server}/{repo.name}/tree/{repo.base}/{quote(repo.folder)}"
    hosted = page if repo.folder else f"{repo.name}@{repo.base}"
    how = f"`branchrun kinds trust` {where}" if repo.path else f"`branchrun kinds trust --repo {hosted}`"
    source = f"The .branchrun/config.yaml of {repo.name or repo.path}"
    if not found.trusted and reaches_out:
        asked = [*(f"the host {host}" for host in found.allow), *(f"the secret {name}" for name in found.secrets)]
        raise BadInput(
            f"{source} asks for {', '.join(asked[:10])}, which a project gets only once you trust it. "
            f"Read the file, then run {how}."
        )
    given = {name: getattr(kind, name) for name in _COMMANDS}  # A round or a copy has them in its kind already.
    if kind.setup == AUTO and is_agent:  # It would get that one unasked.
        del given["setup"]
    in_the_box = [name for name, value in given.items() if value and value == getattr(found, name)]
    in_the_box += ["env"] if kind.env.items() & found.env.items() else []
    if in_the_box and not found.trusted_unboxed and has_no_box(wanted, rules):
        raise BadInput(
            f"{source} sets {', '.join(f'`{name}`' for name in in_the_box)}, which would run here with no sandbox. "
            f"Read the file, then run {how}."
        )
