"""`Dispatcher.upkeep`: setting up and looking after a home and a state repo. Each method imports what it needs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from dispatcher.config.disk import expand
from dispatcher.config.userfiles import validate
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.contract.amounts import Days, Dollars, Tokens
from runner.contract.base import Manifest

if TYPE_CHECKING:
    from dispatcher.features.upkeep.backup import Backup
    from dispatcher.features.upkeep.doctor import Check
    from dispatcher.features.upkeep.init import Initialised


class _Limits(Manifest):
    tokens: Tokens | None
    usd: Dollars | None = Field(le=10**9)


class _Kept(Manifest):
    done_days: Days | None = Field(le=36500)
    failed_days: Days | None = Field(le=36500)


@dataclass(frozen=True)
class Upkeep:
    _service: Service

    def init(
        self,
        repo: str | None = None,
        *,
        public: bool = False,
        secrets: Sequence[str] = (),
        schedule: str | None = None,
        runs_on: Sequence[str] = (),
    ) -> Initialised:
        from dispatcher.features.upkeep.init import init

        return init(self._service, repo, public=public, secrets=secrets, schedule=schedule, runs_on=runs_on)

    def set_secret(self, name: str, read_value: Callable[[], str]) -> str:
        """Store a secret, and return its name on GitHub. The value is asked for once the name is known to be good."""
        from dispatcher.state.secrets import secret_name, set_secret

        secret_name(name)
        return set_secret(self._service, name, read_value())

    def secrets(self) -> list[str]:
        from dispatcher.state.secrets import list_secrets

        return list_secrets(self._service)

    def doctor(self, *, e2e: bool = False) -> Iterator[Check]:
        from dispatcher.features.upkeep.doctor import examine

        return examine(self._service, e2e=e2e)

    def set_limits(self, tokens: int | str | None, usd: float | str | None, *, on_github: bool = False) -> None:
        """Set the daily limits. None leaves a limit as it is, and a dollar limit of 0 removes it."""
        from dispatcher.jobs.spend import set_limits

        limits = validate(_Limits, {"tokens": tokens, "usd": usd}, None)
        set_limits(self._service, limits.tokens, limits.usd, on_github=on_github)

    def drop_ledger_damage(self) -> Path | None:
        """Return where the ledger as it was is saved, if any line was dropped."""
        return self._service.ledger.drop_damage()

    def publish_ledger(self) -> None:
        from dispatcher.features.upkeep.publishing import publish_ledger

        publish_ledger(self._service)

    def gc(
        self, done_days: float | str | None = None, failed_days: float | str | None = None, *, dry_run: bool = False
    ) -> list[Entry]:
        from dispatcher.features.upkeep.removal import collect_garbage

        kept = validate(_Kept, {"done_days": done_days, "failed_days": failed_days}, None)
        return collect_garbage(self._service, kept.done_days, kept.failed_days, dry_run=dry_run)

    def backup(self) -> Backup:
        from dispatcher.features.upkeep.backup import backup

        return backup(self._service)

    def restore(self, home_id: str | None = None) -> Backup:
        from dispatcher.features.upkeep.backup import restore

        return restore(self._service, home_id)

    @staticmethod
    def skill_file() -> Path:
        from dispatcher.features import skill

        return skill.SOURCE

    @staticmethod
    def install_skill(to: Path | None = None, *, for_project: bool = False, force: bool = False) -> list[Path]:
        from dispatcher.features import skill

        return skill.install([expand(to)] if to else skill.usual_folders(for_project), force=force)
