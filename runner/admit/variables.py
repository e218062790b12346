"""Keeping a local job to the values of its variables, which any later command's environment could replace.

The job stores a salted, slow hash of each value. An empty mark stands for a variable that was not set.
"""

import hashlib
import os
from collections.abc import Iterable, Mapping
from functools import lru_cache

from runner.agents.choice import key_names
from runner.contract.job import Job, JobBasics
from runner.contract.kind import Kind
from runner.contract.providers import PROVIDERS


def marks_for(job: JobBasics, kinds: Iterable[Kind], environ: Mapping[str, str]) -> dict[str, str]:
    """Return the marks of a new job, whose runner may need the variables of all these kinds."""
    names = {name for kind in kinds for name in (*kind.secrets, *_of_provider(kind, environ))}
    if job.repo and job.repo.secret:
        names.add(job.repo.secret)
    salt = hashlib.sha256(f"{job.created:%F %R} {job.project}".encode(errors="replace")).hexdigest()[:16]
    return {name: _mark(salt, environ.get(name, "")) for name in sorted(names)}


def _of_provider(kind: Kind, environ: Mapping[str, str]) -> list[str]:
    """Return the variables that decide who serves the kind's model. With no key yet, any will do."""
    keys = key_names(kind)
    if not (winner := next((name for name in keys if environ.get(name, "").strip()), None)):
        return []
    deciding = keys[: keys.index(winner) + 1]
    return [*deciding, *(p.url_variable for p in PROVIDERS.values() if p.url_variable and p.secret in deciding)]


@lru_cache(maxsize=256)  # The jobs of a batch share their values.
def _mark(salt: str, value: str) -> str:
    if not value.strip():
        return ""
    return f"{salt}:{hashlib.scrypt(os.fsencode(value), salt=salt.encode(), n=2**12, r=8, p=1, dklen=8).hex()}"


def with_other_values(job: Job, environ: Mapping[str, str]) -> list[str]:
    """Return the variables that do not have the values which the job was spawned with."""
    marked = {name: mark for name, mark in job.variables.items() if mark}
    return [name for name, mark in marked.items() if mark != _mark(mark.partition(":")[0], environ.get(name, ""))]


def as_spawned(job: Job, environ: Mapping[str, str]) -> dict[str, str]:
    """Return the environment without the variables that were not set at the spawn."""
    return {name: value for name, value in environ.items() if job.variables.get(name) != ""}
