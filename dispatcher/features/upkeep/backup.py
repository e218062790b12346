"""Backing a home up to the state repo, and restoring it.

A backup is the embedded repo's branches under `backup/<home-id>/`, where no poller looks. One of them, `home`, holds
the files that no job branch can rebuild.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from dispatcher.config.disk import locked, replace_file
from dispatcher.reconcile.poll import poll
from dispatcher.reconcile.workdir import write_files
from dispatcher.state.editing import edit_branch
from dispatcher.state.installation import require_installed
from dispatcher.state.ledger.index import parse_line
from dispatcher.state.service import Service
from runner.contract.job import new_id
from runner.contract.result import Result
from runner.contract.secrets import Redactor
from runner.errors import BadInput, BranchrunError
from runner.store.branches import Branches, Update, blob_id
from runner.store.jobs import Change, JobStore

BRANCH = "home"
# Under this folder, a user's `.github/workflows` is only a file.
FOLDER = "files/"
LEDGER = "queue/tasks.jsonl"
LARGEST_FILE = 95_000_000  # GitHub refuses 100 MB.


@dataclass(frozen=True)
class Backup:
    state_repo: str
    home_id: str
    jobs: int
    files: int


class Staged(Branches):
    """Fetched into the embedded repo, but not yet where its reconciler would see them."""

    namespace = "refs/restore/"


def backup(service: Service) -> Backup:
    service.refuse_inside_job()
    gha, branches = service.gha(), service.local.store.branches
    require_installed(gha)
    if not service.rest.repo(gha.repo)["private"]:
        raise BadInput(f"{gha.repo} is public, and a backup holds every local prompt and answer. Use a private repo.")
    poll(service, remote=False)
    # It lives inside the repo, so a repo that was lost and made anew cannot prune the old one's backup.
    id_file = branches.git_dir / "home-id"
    files: dict[str, bytes] = {}

    def snapshot(tip: str | None) -> Update | None:
        nonlocal files
        if not id_file.exists():
            replace_file(id_file, new_id()[:8].encode(), sync=True)
        files = {FOLDER + name: data for name, data in _durable_files(service)}
        there = branches.listing(tip) if tip else {}
        changed = {name: data for name, data in files.items() if there.get(name) != blob_id(data)}
        changes = dict.fromkeys(there.keys() - files.keys()) | changed
        return Update(BRANCH, tip, "Back up the home", changes) if changes else None

    edit_branch(service.local, BRANCH, snapshot)
    home_id = id_file.read_text()
    refspec = f"refs/heads/*:refs/heads/backup/{home_id}/*"
    done = gha.branches.exchange(
        branches.git_dir, "push", "--atomic", "--prune", "--porcelain", gha.branches.url, refspec
    )
    if done.returncode:
        raise BranchrunError(
            f"{gha.repo} refused backup {home_id}, most likely because a home restored from it has backed up since. "
            f"Nothing was overwritten. To back up under a new id, delete {id_file}."
        )
    return Backup(gha.repo, home_id, len(service.local.store.tips()), len(files))


def _durable_files(service: Service) -> Iterator[tuple[str, bytes]]:
    home = service.home
    rebuilt = {home.state_repo, home.scratch, home.tickets, home.locks, home.cache, home.tools, home.remotes}
    rebuilt |= {home.ledger, home.ledger.with_suffix(".index"), home.ledger.with_suffix(".lock")}
    ours = service.ledger.get_many(folder.name for folder in home.subagents.glob("*")).values()
    rebuilt |= {home.subagents / entry.id for entry in ours if not entry.is_foreign}
    redactor = Redactor.for_keys(os.environ)

    def walk(folder: Path) -> Iterator[Path]:
        for path in sorted(folder.iterdir()):
            # Hidden files are drafts of ours, or such as another tool's .env.
            if path in rebuilt or path.is_symlink() or path.name.startswith("."):
                continue
            if path.is_dir():
                yield from walk(path)
            elif path.is_file():
                yield path

    yield LEDGER, b"".join(entry.to_line() for entry in service.ledger.without_branch())
    for path in walk(home.path):
        if path.stat().st_size > LARGEST_FILE or redactor.holds_secret(data := path.read_bytes()):
            service.tell(f"{path} is left out: it holds a key, or is too large for GitHub.")
        else:
            yield path.relative_to(home.path).as_posix(), data


def restore(service: Service, home_id: str | None = None) -> Backup:
    """Fill an empty home from a backup.

    The home takes over the backup's id, so its next backup carries on from there.
    """
    service.refuse_inside_job()
    gha, local = service.gha(), service.local.store.branches
    with locked(service.local.lock):
        if local.tips(""):
            raise BadInput(f"{service.home.path} already has local jobs. Point BRANCHRUN_HOME at an empty folder.")
        home_id = _choose(service, home_id)
        staged = JobStore(Staged(local.git_dir))
        refspec = f"+refs/heads/backup/{home_id}/*:{Staged.namespace}*"
        gha.branches.exchange(local.git_dir, "fetch", "--quiet", "--no-tags", "--prune", gha.branches.url, refspec)
        _end_open_jobs(service, staged)

        tips = staged.branches.tips("")
        files = {name.removeprefix(FOLDER): data for name, data in local.read([tips[BRANCH]])[0].items()}
        entries = [entry for line in files.pop(LEDGER).splitlines() if (entry := parse_line(line))]
        known = service.ledger.ids()
        service.ledger.append([entry for entry in entries if entry.id not in known])
        write_files(service.home.path, {n: data for n, data in files.items() if not n.startswith("state.git/")})
        replace_file(local.git_dir / "home-id", home_id.encode(), sync=True)
        # Last, so that a restore that was cut short can simply be run again.
        local.move({name: (None, commit) for name, commit in tips.items()})
        staged.branches.move({name: (commit, None) for name, commit in tips.items()})
    poll(service)
    return Backup(gha.repo, home_id, len(service.local.store.tips()), len(files) + 1)


def _choose(service: Service, home_id: str | None) -> str:
    gha = service.gha()
    listed = gha.branches.exchange(gha.branches.git_dir, "ls-remote", gha.branches.url, f"refs/heads/backup/*/{BRANCH}")
    ids = [parts[3] for line in listed.stdout.decode().splitlines() if len(parts := line.split("/")) == 5]
    if not ids:
        raise BadInput(f"{gha.repo} holds no backup. Jobs on gha need none: `branchrun list` finds them.")
    if home_id not in ids and (home_id or len(ids) > 1):
        raise BadInput(f"{gha.repo} holds backups of these homes: {', '.join(ids)}. Choose one with --home.")
    return home_id or ids[0]


def _end_open_jobs(service: Service, store: JobStore) -> None:
    """End a backup's open jobs as lost.

    The old home may have run them after the backup, and an agent starts at most once. Held ones stay, since they need a
    new yes.
    """
    summary = (
        "It was still open when its home was backed up, and may have run there. `branchrun retry` starts it again."
    )
    records = store.load(store.tips(), on_unreadable=lambda error: service.tell(str(error))).values()
    open_ones = [record for record in records if not (record.result or record.held)]
    store.write([Change(replace(record, result=Result.of(record.job, "lost", summary))) for record in open_ones])
