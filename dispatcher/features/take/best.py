"""Comparing jobs that had the same task."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from runner.contract.base import Verdict
from runner.contract.result import Result

# The best first. Work that nothing checked comes before work that is known to fail.
_VERDICTS = ("proven", "still_passes", "tests_changed", "no_change", None, "failed")


@dataclass(frozen=True)
class Contender:
    id: str
    kind: str
    status: str
    reason: str | None
    verified: bool | None  # None: nothing checked it.
    verdict: Verdict | None
    files_changed: int
    lines_added: int
    lines_removed: int
    withheld: bool
    budget_tokens: int | None
    cost_usd: float | None
    seconds: float | None
    can_win: bool


def rank(results: Iterable[Result]) -> list[Contender]:
    """Sort the best first: by verdict, then having changed something, the smallest change, cost and time."""
    return sorted(map(_contender, results), key=_order)


def _contender(result: Result) -> Contender:
    return Contender(
        id=result.task_id,
        kind=result.kind,
        status=result.status,
        reason=result.reason,
        verified=result.verification.passed if result.verification else None,
        verdict=result.verdict,
        files_changed=len(result.files_changed),
        lines_added=result.lines_added,
        lines_removed=result.lines_removed,
        withheld=result.partial,
        budget_tokens=result.usage.budget_tokens,
        cost_usd=result.usage.cost_usd,
        seconds=(result.finished_at - result.started_at).total_seconds() if result.started_at else None,
        can_win=result.status == "done" and not (result.partial or result.dry_run),
    )


def _order(job: Contender) -> tuple[float, ...]:
    measures = (job.cost_usd, job.budget_tokens, job.seconds)
    return (
        not job.can_win,
        _VERDICTS.index(job.verdict),
        not job.files_changed,
        job.lines_added + job.lines_removed,
        *(math.inf if measure is None else measure for measure in measures),
    )
