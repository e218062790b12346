"""What a caller asks for when it spawns a job."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypedDict

from pydantic import BeforeValidator, Field

from dispatcher.config.settings import Lowercase, OneOrMore, Stake
from dispatcher.config.userfiles import validate
from runner.contract.base import Manifest, Substrate
from runner.contract.kind import Globs, Kind, VariableName

MAX_PACK = 50
Label = Annotated[str, Field(pattern=r"^\w[\w.:/#@ -]{0,99}$")]


def _folder_as_text(value: Any) -> Any:
    """With `./` in front, so that a Path is never taken for OWNER/NAME or `none`."""
    return os.path.join(os.curdir, os.path.expanduser(value)) if isinstance(value, Path) else value


def _paths_as_text(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [str(item) if isinstance(item, Path) else item for item in value]
    return str(value) if isinstance(value, Path) else value


class SpawnRequest(Manifest):
    """The options of `spawn`, which are also the fields of a batch item. What is unset comes from the kind."""

    task: str | dict[str, Any] | list[Any] | None = None
    task_file: Path | None = None
    kind: str | Kind | None = Field(None, union_mode="left_to_right")
    substrate: Annotated[Substrate | None, Lowercase] = None
    id: str | None = None
    name: Label | None = None
    dry_run: bool = False
    workdir: Path | None = None
    result_file: Path | None = None

    model: str | None = None
    stake: Annotated[Stake | None, Lowercase] = None
    binary_override: str | None = None
    timeout: int | None = Field(None, gt=0)
    budget_tokens: int | None = Field(None, gt=0, le=10**12)
    budget_usd: float | None = Field(None, gt=0, allow_inf_nan=False)
    max_depth: int = Field(0, ge=0, le=5)

    repo: Annotated[str | None, BeforeValidator(_folder_as_text)] = None
    repo_secret: VariableName | None = None
    attach: Annotated[OneOrMore, BeforeValidator(_paths_as_text)] = ()
    setup: str | None = None
    verify: str | None = None
    protect: Globs = ()
    may_edit_tests: bool = False
    fix_rounds: int = Field(0, ge=0, le=20)
    env: OneOrMore = ()
    allow: OneOrMore = ()

    group: Label | None = None
    after: OneOrMore = Field((), description="Ids of jobs, or the `id` or `name` of others in the same call.")
    hold: bool = False
    pack: int = Field(1, gt=0, le=MAX_PACK)
    max_parallel: int | None = Field(None, gt=0)


class Request(SpawnRequest):
    """With what only chains, threads and missions set."""

    source: str | None = Field(None, description="Where it was written, such as a file and line, for errors.")
    excerpt: str | None = Field(None, description="What pages show, when the task starts with history or a preamble.")
    hold_because: str | None = None
    input_at: tuple[int, ...] | None = Field(None, description="Which $INPUTs of the task to fill. By default all.")
    thread: Label | None = None
    round: int = 1
    every: int | None = None
    files: dict[str, bytes] = Field({}, description="More files for the branch's first commit.")
    continues: str | None = Field(None, description="A finished job whose repo and changes this one starts from.")
    checks_only: bool = Field(False, description="Run no agent, and check the changes of that job.")


class CheckOptions(TypedDict, total=False):
    """The keyword arguments of `Dispatcher.verify`."""

    substrate: str | None
    timeout: int | None
    setup: str | None
    verify: str | None
    protect: str | list[str]
    may_edit_tests: bool
    env: list[str]
    allow: list[str]


class SpawnOptions(CheckOptions, total=False):
    """The keyword arguments of `Dispatcher.spawn`."""

    task_file: str | Path | None
    kind: str | Kind | None
    id: str | None
    name: str | None
    dry_run: bool
    workdir: str | Path | None
    result_file: str | Path | None
    model: str | None
    stake: str | None
    binary_override: str | None
    budget_tokens: int | None
    budget_usd: float | None
    max_depth: int
    repo: str | Path | None
    repo_secret: str | None
    attach: str | Path | Sequence[str | Path]
    fix_rounds: int
    group: str | None
    after: list[str]
    hold: bool
    pack: int
    max_parallel: int | None


def as_request(given: SpawnRequest | Mapping[str, Any]) -> Request:
    if isinstance(given, Request):
        return given
    checked = given if isinstance(given, SpawnRequest) else validate(SpawnRequest, given, None)
    return Request.model_construct(**dict(checked))
