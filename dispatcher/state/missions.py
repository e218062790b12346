"""Reading and writing the copies of a mission's run: a branch in each of its state repos, and plain files at home."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from dispatcher.config.disk import locked, replace_file
from dispatcher.state.editing import edit_branch
from dispatcher.state.service import Service
from dispatcher.state.substrates.base import Substrate
from runner.contract.files import MISSION_BRANCHES
from runner.contract.mission import Decision
from runner.contract.mission_run import DECISIONS, STATE, Run, parse_decisions
from runner.contract.secrets import Redactor
from runner.contract.upgrade import TYPED
from runner.errors import BadInput
from runner.store.branches import Update


class MissionMoved(Exception):
    """The run has changed since a job was admitted to it, and nothing was written. Admit the job again."""


@dataclass(frozen=True)
class Copies:
    """A run as last fetched."""

    run: Run  # All copies, merged.
    tips: Mapping[str | None, str]  # Of its branch, by state repo.
    keepers: tuple[str | None, ...]  # The state repos that have a copy, or should have one.
    behind: tuple[str | None, ...]  # Those whose copy is missing, or lacks something.


def folder_of(service: Service, run_id: str) -> Path:
    return service.home.path / "missions" / run_id


def missions_lock(service: Service) -> AbstractContextManager[None]:
    """Return the home's lock for changing runs. No single push can guard a run with jobs in two state repos."""
    return locked(service.home.locks / "missions")


def run_ids(service: Service, state_repos: Iterable[str]) -> set[str]:
    ids = {path.parent.name for path in folder_of(service, "").glob(f"*/{STATE}")}
    for repo in (None, *state_repos):
        ids.update(
            name.removeprefix(MISSION_BRANCHES)
            for name in service.substrate(repo).store.branches.tips(MISSION_BRANCHES)
        )
    return ids


def read_run(service: Service, run_id: str, state_repos: Iterable[str] = ()) -> Copies | None:
    """Look in this home, in the state repos that are known to have the run, and in these."""
    with_jobs = {entry.state_repo for entry in service.ledger.select(group=run_id) if not entry.dry_run}
    found: dict[str | None, tuple[str, Run]] = {}

    def look_in(repo: str | None) -> None:
        substrate = service.substrate(repo)
        if tip := substrate.store.branches.tips(MISSION_BRANCHES + run_id).get(MISSION_BRANCHES + run_id):
            found[repo] = tip, _parse(substrate, run_id, tip)

    for repo in dict.fromkeys((None, *with_jobs, *state_repos)):
        look_in(repo)
    runs = [run for _, run in found.values()] or _from_home(service, run_id)
    if not runs:
        return None
    if (named := runs[0].state.state_repo) and named not in found:
        look_in(named)
    merged = runs[0].with_decisions(_on_older_branches(service, run_id))
    for _, run in found.values():
        merged = merged.merged(run)
    merged = merged.changed(state_repo=merged.state.state_repo or next(filter(None, with_jobs), None))
    keepers = sorted({*found, *with_jobs} or {merged.state.state_repo}, key=lambda repo: repo is None)  # GitHub first.
    behind = (repo for repo in keepers if repo not in found or found[repo][1].merged(merged) != found[repo][1])
    return Copies(merged, {repo: tip for repo, (tip, _) in found.items()}, tuple(keepers), tuple(behind))


def write_run(service: Service, run: Run, state_repos: Iterable[str | None], message: str) -> None:
    """Add to the branch in each of these state repos whatever it lacks of this run."""
    for repo in state_repos:
        if Redactor.for_keys(os.environ).holds_secret(b"".join(run.to_files().values())):
            raise BadInput("The mission or your profile holds a key or a token, which must not reach git. Take it out.")
        substrate = service.substrate(repo)
        edit_branch(substrate, run.branch, _merging(substrate, run, message))
    keep_at_home(service, run)


def keep_at_home(service: Service, run: Run) -> None:
    for name, data in run.to_files().items():
        path = folder_of(service, run.id) / name
        if not (path.exists() and path.read_bytes() == data):
            replace_file(path, data)


def joining(substrate: Substrate, run: Run, tips: Mapping[str | None, str], job_ids: Iterable[str]) -> Update:
    """Return what must be pushed with the run's new jobs, so that the push fails if the run has moved on meanwhile."""
    tip = substrate.store.branches.tips(run.branch).get(run.branch)
    if tip != tips.get(substrate.state_repo):
        raise MissionMoved
    run = run.changed(state_repo=run.state.state_repo or substrate.state_repo)
    return Update(run.branch, tip, f"Add {' '.join(job_ids)}", run.to_files())


def _merging(substrate: Substrate, run: Run, message: str) -> Callable[[str | None], Update | None]:
    def edit(tip: str | None) -> Update | None:
        theirs = _parse(substrate, run.id, tip) if tip else None
        merged = theirs.merged(run) if theirs else run
        return None if merged == theirs else Update(run.branch, tip, message, merged.to_files())

    return edit


def _parse(substrate: Substrate, run_id: str, tip: str) -> Run:
    branches = substrate.store.branches
    where = f"branch {MISSION_BRANCHES}{run_id} of {substrate.state_repo or branches.git_dir}"
    return Run.parse(run_id, branches.read([tip])[0], where)


def _from_home(service: Service, run_id: str) -> list[Run]:
    """Read the plain files, which before format 3 were all there was of a run."""
    folder = folder_of(service, run_id)
    files = {name: (folder / name).read_bytes() for name in (STATE, DECISIONS) if (folder / name).exists()}
    return [Run.parse(run_id, files, str(folder))] if STATE in files else []


def _on_older_branches(service: Service, run_id: str) -> list[Decision]:
    """Read the decisions that were kept on a lead's or a round's own branch before format 3."""
    found: list[Decision] = []
    entries = [entry for entry in service.ledger.select(group=run_id) if entry.commit and entry.format < TYPED]
    for repo in {entry.state_repo for entry in entries}:
        store = service.substrate(repo).store
        tips = store.tips(entry.id for entry in entries if entry.state_repo == repo)
        for files in store.branches.read(list(tips.values()), [DECISIONS]):
            found += filter(None, parse_decisions(files.get(DECISIONS, b"")).values())
    return found
