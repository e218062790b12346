"""Backing a home up to the state repo, and restoring it.

A backup is the embedded repo's branches under `backup/<home-id>/`, where no poller looks. One of them, `home`, holds
the files that no job branch can rebuild.
"""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from dispatcher.config.disk import locked, replace_file
from dispatcher.features.upkeep.staging import clear_staging, publish, staging
from dispatcher.reconcile.poll import poll
from dispatcher.reconcile.workdir import write_files
from dispatcher.state.editing import edit_branch
from dispatcher.state.installation import require_installed
from dispatcher.state.ledger.index import parse_line
from dispatcher.state.service import Service
from runner.contract.base import Model
from runner.contract.job import new_id
from runner.contract.result import Result
from runner.contract.secrets import Redactor
from runner.errors import BadInput, BranchrunError
from runner.store.branches import Branches, Update, blob_id
from runner.store.git_errors import explain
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


class Receipt(Model):
    """What `restore` notes in the embedded repo before it changes the home, so that it knows its own work again."""

    home_id: str
    tip: str  # Of the backup's `home` branch. Once that is in the home, so is everything else.
    files: int
    jobs_at_end: str | None = None  # A digest of the local jobs' ids when the command ended.

    @staticmethod
    def path(local: Branches) -> Path:
        return local.git_dir / "restored.json"

    @classmethod
    def of(cls, local: Branches) -> "Receipt | None":
        return cls.model_validate_json(cls.path(local).read_bytes()) if cls.path(local).exists() else None

    def save(self, local: Branches) -> None:
        replace_file(self.path(local), self.to_bytes(), sync=True)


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
    if b"[remote rejected]" in done.stdout:
        raise explain((done.stdout + done.stderr).decode(errors="replace"), "write to", gha.repo, is_state_repo=True)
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
    """Fill an empty home from a backup, or finish doing so.

    The home takes over the backup's id, so its next backup carries on from there.
    """
    service.refuse_inside_job()
    store = service.local.store
    local = store.branches
    with locked(service.local.lock):
        receipt = Receipt.of(local)
        is_same_backup = not receipt or home_id in (None, receipt.home_id)
        if not local.tips(""):
            if receipt and not is_same_backup:
                raise BadInput(
                    f"{service.home.path} holds a part of backup {receipt.home_id}. "
                    "Finish that with `branchrun restore`, or point BRANCHRUN_HOME at an empty folder."
                )
            receipt = _fill(service, _choose(service, receipt.home_id if receipt else home_id))
        elif receipt and is_same_backup and _holds_only(store, receipt):
            service.tell(f"An earlier `restore` has filled {service.home.path}, so the backup is not fetched again.")
            clear_staging(local)
        else:
            raise BadInput(f"{service.home.path} already has local jobs. Point BRANCHRUN_HOME at an empty folder.")
    poll(service)
    receipt.model_copy(update={"jobs_at_end": _digest_of_ids(store)}).save(local)
    return Backup(service.gha().repo, receipt.home_id, len(store.tips()), receipt.files)


def _holds_only(store: JobStore, receipt: Receipt) -> bool:
    """Return whether the home's branches came from this restore, and no job has come or gone since it ended.

    Until then new jobs prove nothing, since its own poll may start a heartbeat's next round.
    """
    has_arrived = store.branches.tips(BRANCH).get(BRANCH) == receipt.tip
    return has_arrived and receipt.jobs_at_end in (None, _digest_of_ids(store))


def _digest_of_ids(store: JobStore) -> str:
    return hashlib.sha256(" ".join(sorted(store.tips())).encode()).hexdigest()


def _fill(service: Service, home_id: str) -> Receipt:
    """Bring a backup into a home that has no branch. They come last, and every step before that can be repeated."""
    remote, local = service.gha().branches, service.local.store.branches
    with staging(local) as staged:
        refspec = f"+refs/heads/backup/{home_id}/*:refs/heads/*"
        remote.exchange(staged.git_dir, "fetch", "--quiet", "--no-tags", remote.url, refspec)
        _end_open_jobs(service, JobStore(staged))

        tip = staged.tips(BRANCH)[BRANCH]
        files = {name.removeprefix(FOLDER): data for name, data in staged.read([tip])[0].items()}
        receipt = Receipt(home_id=home_id, tip=tip, files=len(files))
        receipt.save(local)
        entries = [entry for line in files.pop(LEDGER).splitlines() if (entry := parse_line(line))]
        known = service.ledger.ids()
        service.ledger.append([entry for entry in entries if entry.id not in known])
        write_files(service.home.path, {n: data for n, data in files.items() if not n.startswith("state.git/")})
        replace_file(local.git_dir / "home-id", home_id.encode(), sync=True)
        publish(staged, local)
    return receipt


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
