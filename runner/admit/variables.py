"""Keeping a local job to the values of its variables, which any later command's environment could replace.

The job stores a salted, slow hash of each value. An empty mark stands for a variable that was not set.

The keys and addresses of the providers that only stand in at a usage limit are spare: the job does not wait for
them, and goes without them if any has changed. They share one mark.
"""

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from runner.admit.description import Rules
from runner.agents.choice import key_names
from runner.agents.logins import LOGIN_FOLDERS
from runner.contract.job import Job, JobBasics
from runner.contract.kind import Kind
from runner.contract.providers import PROVIDERS

SPARE = "spare:"


def marks_for(job: JobBasics, kinds: Sequence[Kind], rules: Rules) -> dict[str, str]:
    """Return the marks of a new job, whose runner may need the variables of all these kinds."""
    names = {name for kind in kinds for name in (*kind.secrets, *_of_provider(kind, rules))}
    if job.repo and job.repo.secret:
        names.add(job.repo.secret)
    salt = hashlib.sha256(f"{job.created:%F %R} {job.project}".encode(errors="replace")).hexdigest()[:16]
    marks = {name: _mark(salt, rules.environ.get(name, "")) for name in sorted(names)}
    keys = [key for kind in kinds if names.intersection(key_names(kind)) for key in key_names(kind)]
    spare = sorted({*keys, *_addresses(keys)} - names)
    shared = _mark(salt, _joined(spare, rules.environ))
    return marks | dict.fromkeys(spare, shared and SPARE + shared)


def _of_provider(kind: Kind, rules: Rules) -> list[str]:
    """Return the variables that decide who serves the kind's model. With no key or login yet, any will do."""
    keys = key_names(kind)
    winner = next((name for name in keys if rules.environ.get(name, "").strip()), None)
    if not (winner or (keys and rules.has_login(kind))):
        return []
    deciding = keys[: keys.index(winner) + 1] if winner else keys
    return [*deciding, *_addresses(deciding), *(() if winner else LOGIN_FOLDERS)]


def _addresses(keys: Sequence[str]) -> list[str]:
    return [each.url_variable for each in PROVIDERS.values() if each.url_variable and each.secret in keys]


def _joined(names: Iterable[str], environ: Mapping[str, str]) -> str:
    return "\n".join(environ.get(name, "") for name in sorted(names))


@lru_cache(maxsize=256)  # The jobs of a batch share their values.
def _mark(salt: str, value: str) -> str:
    if not value.strip():
        return ""
    return f"{salt}:{hashlib.scrypt(os.fsencode(value), salt=salt.encode(), n=2**12, r=8, p=1, dklen=8).hex()}"


def with_other_values(job: Job, environ: Mapping[str, str]) -> list[str]:
    """Return the variables that do not have the values which the job was spawned with."""
    marked = {name: mark for name, mark in job.variables.items() if mark and not mark.startswith(SPARE)}
    return [name for name, mark in marked.items() if mark != _mark(mark.partition(":")[0], environ.get(name, ""))]


def as_spawned(job: Job, environ: Mapping[str, str]) -> dict[str, str]:
    """Return the environment without the variables that were not set at the spawn, or that are spare and changed."""
    dropped = {name for name, mark in job.variables.items() if not mark}
    spare = {name: mark.removeprefix(SPARE) for name, mark in job.variables.items() if mark.startswith(SPARE)}
    if any(mark != _mark(mark.partition(":")[0], _joined(spare, environ)) for mark in set(spare.values())):
        dropped.update(spare)
    return {name: value for name, value in environ.items() if name not in dropped}
