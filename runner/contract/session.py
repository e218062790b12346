"""`session.jsonl`: a line that says whose session it is, and then that agent's own record of its conversation."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from os.path import dirname
from typing import Self

from pydantic import Field

from runner.contract.base import Model
from runner.contract.job import Job
from runner.contract.secrets import Redactor

LARGEST_SESSION = 20_000_000  # Bytes.


class Origin(Model):
    """What the session was made by, and under which terms."""

    agent: str
    name: str = Field(pattern=r"^(?:\.?[\w-][\w.-]*/)*[\w-][\w.-]*$", description="Its file in the CLI's own folder.")
    workspace: str = Field(description="As the agent saw it.")
    round: int = Field(description="The last round of the thread that it holds.")
    system_prompt: str = Field(description="A hash of the kind's.")
    saw_code: bool
    sandboxed: bool


@dataclass(frozen=True)
class Session:
    origin: Origin
    text: str  # Lines of JSON.

    @classmethod
    def parse(cls, data: bytes) -> Self | None:
        """Return None for a file that is missing or damaged."""
        first, _, rest = data.partition(b"\n")
        try:
            return cls(Origin.model_validate_json(first), rest.decode())
        except ValueError:
            return None

    def to_bytes(self) -> bytes:
        return f"{self.origin.model_dump_json()}\n{self.text}".encode()

    def redacted(self, redactor: Redactor) -> Self:
        """Return it with its secrets masked. A line without one keeps its bytes, and so its place in a prompt cache."""
        lines = []
        for line, value in json_lines(self.text):
            masked = redactor.json(value)
            lines.append(redactor.text(f"{line}\n" if masked == value else json_line(masked)))
        return replace(self, text="".join(lines))

    def moved_to(self, workspace: str) -> Self:
        """Return it for a workspace at this path. Only without a sandbox does that differ from job to job."""
        old, new = (json.dumps(dirname(path), ensure_ascii=False)[1:-1] for path in (self.origin.workspace, workspace))
        text = re.sub(f"{re.escape(old)}(?=/(workspace|home|output|inputs))", lambda _: new, self.text)
        return type(self)(self.origin.model_copy(update={"workspace": workspace}), text)

    def why_not_for(self, job: Job, agent: str | None) -> str | None:
        """Return why this job's agent cannot go on in it, if so."""
        if self.origin.agent != agent:
            return f"the session is {self.origin.agent}'s"
        if self.origin.system_prompt != system_prompt_hash(job):  # A CLI may keep a session's first one.
            return "the session has another system prompt"
        if self.origin.saw_code and job.kept_from_code:
            return "the session holds code, and this job has the open network"
        return None


def system_prompt_hash(job: Job) -> str:
    return hashlib.sha256((job.kind.system_prompt or "").encode()).hexdigest()[:16]


def json_line(value: object) -> str:
    # Half a surrogate pair can only be written as an escape.
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode() + "\n"


def json_lines(text: str) -> Iterator[tuple[str, object]]:
    """Yield each line that is JSON, with its value. A CLI that is killed may leave half a line."""
    for line in text.split("\n"):
        with suppress(ValueError, RecursionError):
            yield line, json.loads(line)
