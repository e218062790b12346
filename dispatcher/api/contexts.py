"""`Dispatcher.contexts`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from dispatcher.features.contexts import file
from dispatcher.features.contexts.answers import caught_up
from dispatcher.features.contexts.directive import PAYLOAD_SECONDS, payload_for, request_for
from dispatcher.features.contexts.file import TITLES, role_named
from dispatcher.spawn.request import SpawnOptions, SpawnRequest, given_to
from dispatcher.state.service import Service

__all__ = ["PAYLOAD_SECONDS", "TITLES", "Contexts", "role_named"]


@dataclass(frozen=True)
class Contexts:
    _service: Service

    def create(self, folder: Path, slug: str, task: str = "", background: str = "") -> Path:
        return file.create(self._service.folder / folder, slug, task or slug, background, self._service.clock())

    def append(self, path: Path, role: file.Role, text: str) -> file.Item | None:
        """Return the new item, or None for a repeat of the role's latest, which is dropped."""
        return file.append(self.read(path).path, role, text, self._service.clock())

    def read(self, path: Path) -> file.Context:
        """Return the file, with any answer that has come since."""
        return caught_up(self._service, path)

    def request(self, path: Path, **options: Unpack[SpawnOptions]) -> SpawnRequest:
        """Return what `spawn_many` needs to run the file's latest directive."""
        return request_for(self._service, path, given_to("spawn", options, "kind"))

    def payload(
        self, path: Path, agent_id: str | None = None, model: str | None = None, timeout: int | str = PAYLOAD_SECONDS
    ) -> dict[str, Any]:
        seconds = given_to("spawn", {"timeout": timeout})["timeout"]
        return payload_for(self._service, path, agent_id, model, seconds)
