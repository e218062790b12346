"""What all models of the contract share."""

import time
from datetime import UTC, datetime, timedelta
from typing import Literal

from pydantic import BaseModel, ConfigDict

FORMAT = 9

Substrate = Literal["local", "gha"]
Status = Literal["queued", "running", "done", "failed"]
Verdict = Literal["proven", "still_passes", "no_change", "tests_changed", "failed"]
ThreadType = Literal["ask", "context", "heartbeat"]
OutsideText = Literal["issue", "email", "review", "earlier", "pull", "log"]
WaitReason = Literal["approval", "dependency", "slot", "budget", "rate_limit", "variables", "runner"]
Unconfined = Literal["chosen", "own_script"]
FailReason = Literal[
    "agent",
    "auth",
    "rate_limit",
    "install",
    "sandbox",
    "checkout",
    "setup",
    "timeout",
    "resources",
    "budget",
    "cancelled",
    "dependency",
    "verify",
    "output",
    "question",
    "dispatch",
    "lost",
]
STOPS: tuple[FailReason, ...] = ("budget", "timeout", "rate_limit", "cancelled")


class Model(BaseModel):
    """Written by branchrun. Unknown fields are ignored, so a later version may add some."""

    # Building a validator takes milliseconds, which a command pays only for the models it reads.
    model_config = ConfigDict(frozen=True, defer_build=True)

    def to_bytes(self) -> bytes:
        return self.model_dump_json(indent=2).encode() + b"\n"


class Manifest(Model):
    """Written by a person. An unknown field is a mistake worth reporting."""

    model_config = ConfigDict(extra="forbid")


_skew = timedelta(0)


def now() -> datetime:
    return datetime.fromtimestamp(time.time(), UTC) + _skew


def set_skew(skew: timedelta) -> None:
    """Put this process's clock forward. It is for a runner on GitHub, all of whose times go to one state repo."""
    global _skew
    _skew = skew
