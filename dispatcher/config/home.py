"""Where the dispatcher keeps things."""

import os
from pathlib import Path

import platformdirs

from dispatcher.config.disk import expand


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
        self.budget = self.path / "budget.json"
        self.scratch = self.path / "run"  # The workspaces and spools of running jobs.
        self.tickets = self.path / "tickets"
        self.locks = self.path / "locks"
        # Caches, which may be deleted while nothing runs.
        self.cache = self.path / "cache"
        self.tools = self.path / "tools"
        self.remotes = self.path / "remotes"
        # Prompts, answers and logs are nobody else's business.
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
