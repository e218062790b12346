"""Inferring a repo's set-up from its lock files and manifests, and suggesting its check."""

import shlex
from collections.abc import Callable, Collection
from typing import NamedTuple

from dispatcher.spawn.inference.compiled import cargo, go, maven
from dispatcher.spawn.inference.node import node
from dispatcher.spawn.inference.plan import Chore, Plan
from dispatcher.spawn.inference.python import python
from dispatcher.spawn.inference.tree import Folder

_ECOSYSTEMS: dict[Callable[[Folder], Plan | None], tuple[str, ...]] = {
    python: ("pyproject.toml", "setup.py", "requirements.txt"),
    node: ("package.json",),
    cargo: ("Cargo.toml",),
    go: ("go.mod",),
    maven: ("pom.xml",),
}


class Inferred(NamedTuple):
    setup: str | None = None
    check: str | None = None
    gist: str | None = None  # The set-up as people are shown it.


def infer(paths: Collection[str], read: Callable[[str], bytes], folder: str) -> Inferred:
    """Return the commands for a job that starts in `folder`. All paths start at the repo's top."""
    start = Folder.top(paths, read).at(folder)
    steps, checks, here = [], [], start
    for project, plan in _nearest(start) or _only_ones_below(start):
        if plan.steps:
            steps += _go_to(here, plan.root) + plan.steps
            here = plan.root
        if plan.check:
            moves = _go_to(start, project)
            checks.append(f"({moves[0]} && {plan.check})" if moves else plan.check)
    gist = filter(None, (step.gist if isinstance(step, Chore) else step for step in steps))
    return Inferred(" &&\n".join(steps) or None, " && ".join(checks) or None, " && ".join(gist) or None)


def _nearest(start: Folder) -> list[tuple[Folder, Plan]]:
    for folder in (start, *start.parents()):
        if found := [(folder, plan) for ecosystem in _ECOSYSTEMS if (plan := ecosystem(folder))]:
            return found
    return []


def _only_ones_below(start: Folder) -> list[tuple[Folder, Plan]]:
    """Return, as for `backend/` beside `frontend/`, each ecosystem's project if just one folder here has one."""
    names = {name.partition("/")[0] for name in start.files() if "/" in name}
    folders = [start.at(name) for name in names if name.isprintable() and not name.startswith(".")]
    found = []
    for ecosystem, manifests in _ECOSYSTEMS.items():
        candidates = [folder for folder in folders if folder.has(*manifests) and not folder.is_aside]
        if len(candidates) == 1 and (plan := ecosystem(candidates[0])):
            found.append((candidates[0], plan))
    return found


def _go_to(here: Folder, there: Folder) -> list[str]:
    way = here.way_to(there)
    if way == ".":
        return []
    return [f"cd {shlex.quote(way if way.startswith('..') else f'./{way}')}"]
