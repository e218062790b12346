"""A workflow file, as far as GitHub reads it before any step runs."""

import zlib
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import yaml

if TYPE_CHECKING:
    from tests.rig.github.repo import Repo

FOLDER = ".github/workflows/"
# What `permissions: write-all` gives. Workflows and secrets are never a run's to write.
GRANTABLE = ("actions", "checks", "contents", "issues", "pull-requests", "statuses")


def workflow_id(file: str) -> int:
    return zlib.crc32(file.encode())


def step_name(step: dict) -> str:
    return step.get("name") or f"Run {step.get('uses') or step['run'].splitlines()[0]}"


@dataclass(frozen=True)
class Workflow:
    file: str
    text: str

    @classmethod
    def at(cls, repo: "Repo", commit: str, file: str) -> "Workflow | None":
        text = repo.read(commit, FOLDER + file)
        return None if text is None else cls(file, text + "\n")

    @property
    def document(self) -> dict:
        return _parse(self.text)

    @property
    def id(self) -> int:
        return workflow_id(self.file)

    @property
    def path(self) -> str:
        return FOLDER + self.file

    @property
    def name(self) -> str:
        return self.document.get("name", self.path)

    @property
    def events(self) -> dict:
        events = self.document.get(True) or self.document.get("on", {})  # YAML 1.1 reads a bare `on` as true.
        return events if isinstance(events, dict) else dict.fromkeys([events] if isinstance(events, str) else events)

    @property
    def inputs(self) -> dict[str, dict]:
        declared = (self.events.get("workflow_dispatch") or {}).get("inputs") or {}
        return {name: settings or {} for name, settings in declared.items()}

    @property
    def job(self) -> dict:
        job, *others = self.document["jobs"].values()
        if others:
            raise NotImplementedError(f"{self.file} has several jobs")
        return job

    @property
    def permissions(self) -> dict[str, str]:
        asked = self.job.get("permissions", self.document.get("permissions", {"contents": "read"}))
        if isinstance(asked, str):
            return dict.fromkeys(GRANTABLE, asked.removesuffix("-all"))
        return {name: level for name, level in asked.items() if name in GRANTABLE}


@cache
def _parse(text: str) -> dict:
    return yaml.safe_load(text) or {}
