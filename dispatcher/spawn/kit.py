"""What a spawn looks up on its own machine, carried along for a job that a poll on another is to start."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import ConfigDict

from runner.contract.base import Model
from runner.contract.files import SKILLS, under
from runner.contract.holds import HoldSettings
from runner.contract.job import Job, Repo
from runner.contract.policy import Policy


class Kit(Model):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    policy: Policy
    models: dict[str, str]
    holds: HoldSettings | None
    daily_tokens: int | None
    daily_usd: float | None
    variables: dict[str, str]
    skills: dict[str, bytes]
    trusted: tuple[str, ...]  # The hosts and the secrets that the repo's settings may ask for.

    @classmethod
    def of(cls, job: Job, files: Mapping[str, bytes], holds: HoldSettings | None) -> Self:
        found = job.repo and job.repo.environment
        return cls(
            policy=job.policy,
            models=job.models,
            holds=holds,
            daily_tokens=job.limits.daily_tokens,
            daily_usd=job.limits.daily_usd,
            variables=job.variables,
            skills=under(files, SKILLS),
            trusted=(*found.allow, *found.secrets) if found and found.trusted else (),
        )

    def fields(self, repo: Repo | None) -> dict[str, Any]:
        """Return those of a description."""
        found = repo and repo.environment
        if repo and found and {*found.allow, *found.secrets} <= set(self.trusted):
            repo = repo.model_copy(update={"environment": found.model_copy(update={"trusted": True})})
        return {"models": self.models, "holds": self.holds, "variables": self.variables, "repo": repo}
