"""Outside text, whichever way it came."""

from dataclasses import dataclass
from typing import Literal

from runner.contract.pull import Subject


@dataclass(frozen=True)
class Letter:
    source: Literal["issue", "email"]
    subject: str
    body: str
    details: dict[str, str]  # Who sent it, when, and the like. The sender chose most of these too.
    about: Subject | None = None
