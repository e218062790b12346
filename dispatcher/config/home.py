"""Where the dispatcher keeps things."""

import os
import stat
from contextlib import suppress
from pathlib import Path

import platformdirs

from dispatcher.config.disk import expand
from runner.errors import BranchrunError

_OTHERS = stat.S_IRWXG | stat.S_IRWXO
_FOLDERS = (
    *("queue", "subagents", "run", "tickets", "locks", "cache", "tools", "remotes"),
    *("memory", "collected", "brain", "threads", "missions", "contexts", "unsent"),
)


def config_folder() -> Path:
    """Return the folder of the user's own settings and kinds."""
    return platformdirs.user_config_path("branchrun")


class Home:
    def __init__(self, path: str | Path | None = None) -> None:
        chosen = path or os.environ.get("BRANCHRUN_HOME") or platformdirs.user_state_path("branchrun")
        self.path = expand(chosen).absolute()
        self.state_repo = self.path / "state.git"
        self.ledger = self.path / "queue/tasks.jsonl"
        self.subagents = self.path / "subagents"
        self.checklist = self.path / "HEARTBEAT.md"
        self.budget = self.path / "budget.json"
        self.scratch = self.path / "run"  # The workspaces and spools of running jobs.
        self.tickets = self.path / "tickets"
        self.unsent = self.path / "unsent"  # The tasks of jobs that lost their ids before they reached the state repo.
        self.locks = self.path / "locks"
        # Caches, which may be deleted while nothing runs.
        self.cache = self.path / "cache"
        self.brain_index, self.brain_lock = self.cache / "brain.sqlite", self.locks / "brain"
        self.tools = self.path / "tools"
        self.remotes = self.path / "remotes"
        # Prompts, answers and logs are nobody else's business.
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self.path.stat().st_mode & _OTHERS:
            self._close()

    def _close(self) -> None:
        """Make the home owner-only. If it is not ours alone, as /tmp is not, do that with what we keep in it."""
        found = self.path.stat()
        is_shared = found.st_uid != os.geteuid() or found.st_mode & stat.S_ISVTX
        if not (is_shared or self.path.resolve() == expand("~").resolve()):
            _make_private(self.path)
            return
        folders = [self.path / name for name in _FOLDERS]
        for folder in folders:
            folder.mkdir(mode=0o700, exist_ok=True)
        for path in filter(Path.exists, (*folders, self.state_repo, self.checklist)):
            _make_private(path)


def _make_private(path: Path) -> None:
    if (mode := path.stat().st_mode) & _OTHERS:
        with suppress(OSError):
            path.chmod(stat.S_IMODE(mode) & ~_OTHERS)
    if path.stat().st_mode & _OTHERS:  # Some file systems take the call and ignore it.
        raise BranchrunError(
            f"Other users can read {path}, which would hold your prompts and answers, and its mode cannot be changed. "
            "Point BRANCHRUN_HOME at a folder of your own, on a file system that has modes."
        )
