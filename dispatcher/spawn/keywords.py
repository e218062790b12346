"""The options of a job as keyword arguments, for type checkers."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypedDict

from runner.contract.kind import Kind


class SpawnOptions(TypedDict, total=False):
    """The fields of `SpawnRequest`. A test keeps the two alike."""

    task_file: str | Path | None
    kind: str | Kind | None
    name: str | None
    substrate: str | None
    dry_run: bool
    hold: bool
    model: str | None
    stake: str | None
    binary_override: str | None
    timeout: int | str | None
    budget_tokens: int | str | None
    budget_usd: float | str | None
    max_depth: int
    env: Sequence[str] | Mapping[str, str | None]
    allow: Sequence[str]
    setup: str | None
    services: Sequence[str] | None
    unconfined: bool
    repo: str | Path | None
    repo_secret: str | None
    attach: str | Path | Sequence[str | Path]
    include: str | Path | Sequence[str | Path]
    verify: str | None
    protect: Sequence[str]
    may_edit_tests: bool
    fix_rounds: int
    pr: bool
    follow_up: int | None
    post: bool
    title: str | None
    branch: str | None
    label: str | Sequence[str]
    closes: int | str | Sequence[int | str]
    allow_workflows: bool
    group: str | None
    only_missing: bool
    after: Sequence[str]
    max_parallel: int | None
    pack: int | None
    group_budget_usd: float | str | None
    group_budget_tokens: int | str | None
    id: str | None
    workdir: str | Path | None
    result_file: str | Path | None
