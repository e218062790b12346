"""What every operation works with: the home, the settings, the ledger and the substrates.

Each part is made when it is first used, so that a command pays only for what it needs.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dispatcher.config.disk import replace_file
from dispatcher.config.home import Home
from dispatcher.config.leave import Leave
from dispatcher.config.project import Project
from dispatcher.state.hooks import Hooks
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.ledger.file import Ledger
from runner.contract.amounts import written
from runner.contract.base import now
from runner.errors import CredentialsError, RecursionRefused

if TYPE_CHECKING:
    from dispatcher.config.kinds.catalog import Catalog
    from dispatcher.config.settings import Settings
    from dispatcher.state.github.access import Access
    from dispatcher.state.github.rest import Rest
    from dispatcher.state.substrates.base import Substrate
    from dispatcher.state.substrates.gha import Gha
    from dispatcher.state.substrates.local import Local


class Service:
    def __init__(
        self,
        hooks: Hooks,
        home: str | Path | None = None,
        project: str | Path | None = None,
        settings: Mapping[str, Any] | None = None,
        tell: Callable[[str], None] | None = None,
        clock: Callable[[], datetime] = now,
        for_agent: bool = False,
    ) -> None:
        self.hooks = hooks
        self.home = Home(home)
        self.folder = Path(project or Path.cwd()).absolute()  # Where relative paths start.
        self.project = Project(self.folder)
        self.for_agent = for_agent  # The caller is a model, and not the user or a program of theirs.
        self.leave = Leave()  # What that model may do beyond its project.
        # Makes another like it. One serves only one thread.
        self.anew = partial(Service, hooks, self.home.path, self.folder, settings, tell, clock, for_agent)
        self.ledger = Ledger(self.home.ledger)
        self.clock = clock
        self.needs_history = True  # False for a workflow's, all of whose polls may read only the present.
        # The lines that this process has added to the ledger and not yet reacted to, each with the job's line before.
        self.news: list[tuple[Entry | None, Entry]] = []
        self._arguments = settings or {}
        self._tell = tell
        self._told: set[str] = set()
        self._remotes: dict[str, Gha] = {}

    def tell(self, notice: str) -> None:
        """Say something that the user should know and that stops nothing. Each is said once."""
        if self._tell and notice not in self._told:
            self._told.add(notice)
            self._tell(notice)

    def now(self, state_repo: str | None) -> datetime:
        """Return the time that this state repo's records go by: GitHub's, or for the embedded repo this machine's."""
        if not state_repo:
            return self.clock()
        skew = self.gha(state_repo).branches.skew()
        if skew != self.known_skew():
            if abs(skew - self.known_skew()) > timedelta(hours=1) and skew:
                hours = abs(skew) / timedelta(hours=1)
                self.tell(
                    f"This machine's clock is {hours:,.0f} h off GitHub's, so the ages and days shown may be too."
                )
            replace_file(self._skew_file, str(skew.total_seconds()).encode())
        return self.clock() + skew

    def known_skew(self) -> timedelta:
        """Return how far GitHub's clock was ahead when this home last asked. It needs no network."""
        return timedelta(seconds=float(self._skew_file.read_text() or 0) if self._skew_file.exists() else 0)

    def known_now(self, state_repo: str | None) -> datetime:
        """Return what `now` would, as far as is known without asking."""
        return self.clock() + (self.known_skew() if state_repo else timedelta(0))

    @property
    def _skew_file(self) -> Path:
        return self.home.remotes / "clock-skew"

    def refuse_inside_job(self) -> None:
        if job_id := os.environ.get("BRANCHRUN_JOB_ID"):
            raise RecursionRefused(
                f"refusing to recurse: this is job {job_id}, and a job cannot start or steer jobs. "
                "Do the work here, or ask for a lead (`spawn --max-depth 1`)."
            )

    @cached_property
    def settings(self) -> Settings:
        from dispatcher.config.settings import load_settings

        return load_settings(self.project, self._arguments)

    @cached_property
    def kinds(self) -> Catalog:
        from dispatcher.config.kinds.catalog import Catalog

        return Catalog(self.project, self.settings, self.tell)

    @cached_property
    def access(self) -> Access:
        from dispatcher.state.github.access import Access

        return Access(self.settings, self.home.remotes)

    @cached_property
    def rest(self) -> Rest:
        from dispatcher.state.github.rest import Rest

        return Rest(self.access)

    @cached_property
    def local(self) -> Local:
        from dispatcher.state.substrates.local import Local

        given = self.settings.model_dump(mode="json", include=set(self._arguments), exclude_none=True)
        variables = {f"BRANCHRUN_{name.upper()}": _as_variable(value) for name, value in given.items()}
        return Local(self.home, self.folder, variables)

    def gha(self, repo: str | None = None) -> Gha:
        from dispatcher.state.substrates.gha import Gha

        # GitHub ignores the letter case, so two spellings must not look like two repos.
        repo = (repo or self.settings.state_repo or f"{self.login()}/branchrun-state").lower()
        if repo not in self._remotes:
            self._remotes[repo] = Gha(self.home, self.rest, self.ledger, repo)
        return self._remotes[repo]

    def substrate(self, state_repo: str | None) -> Substrate:
        """Return the one whose store is this state repo."""
        return self.gha(state_repo) if state_repo else self.local

    def login(self) -> str:
        """Return who owns the token."""
        digest = hashlib.sha256(self.access.token().encode()).hexdigest()[:16]
        cache = self.home.remotes / self.access.host / f"login-{digest}"
        if not cache.exists():
            try:
                replace_file(cache, self.rest.get("/user", "say whose it is", "Metadata: read")["login"].encode())
            except CredentialsError as error:
                if "not accessible by" not in str(error):
                    raise
                raise CredentialsError(
                    "GitHub names no user for this token, as for an App's, so it has no state repo by default. "
                    "Set BRANCHRUN_STATE_REPO=OWNER/NAME, or run `branchrun init OWNER/NAME`."
                ) from error
        return cache.read_text()


def _as_variable(value: object) -> str:
    if isinstance(value, float):
        return written(value)
    return value if isinstance(value, str) else json.dumps(value)
