"""The ledger line that describes a record."""

from dispatcher.state.ledger.entry import Entry
from runner.contract.record import Record

SUMMARY_LENGTH = 400


def entry_of(record: Record, state_repo: str | None, workdir: str | None, result_file: str | None = None) -> Entry:
    job, result, claim = record.job, record.result, record.claim
    released, plan, delivery = record.released, record.pull, record.delivery
    times = [job.created, *(event.ts for event in record.events), *([claim.started_at] if claim else [])]
    waiting = record.why_waiting if record.reason in ("variables", "rate_limit", "runner") else None
    return Entry(
        format=job.format,
        id=job.id,
        kind=job.kind.kind,
        status=record.status,
        reason=record.reason,
        verdict=result.verdict if result else None,
        ts_utc=result.finished_at if result else max(times),
        substrate=job.substrate,
        budget_tokens=record.limits.budget_tokens,
        workdir=workdir,
        result_file=result_file,
        title=job.title,
        fingerprint=job.fingerprint,
        summary=result.summary[:SUMMARY_LENGTH] if result else waiting,
        created=job.created,
        started_at=claim.started_at if claim else None,
        project=job.project,
        repo=job.repo and (job.repo.name or job.repo.path),
        group=job.group,
        name=job.name,
        after=job.after,
        thread=job.thread,
        thread_type=job.thread_type,
        round=job.round,
        directive=job.directive,
        outside_text=job.outside_text,
        mission=job.mission,
        child=job.child,
        every=job.every,
        retry_of=job.retry_of,
        checks=job.continues if job.checks_only and not job.thread else None,
        lead=job.lead,
        dry_run=job.dry_run,
        # A lead's children reserve nothing: their use is part of the lead's.
        reserved_on=released.ts.date() if released and released.tokens else None,
        reserved_usd=released.usd if released else None,
        times_given_back=record.times_given_back,
        used_tokens=record.usage.budget_tokens,
        cost_usd=record.usage.cost_usd,
        files_changed=len(result.files_changed) if result else 0,
        lines_added=result.lines_added if result else 0,
        lines_removed=result.lines_removed if result else 0,
        run_url=claim.run_url if claim else None,
        pr_url=plan.url if plan else None,
        pr_state=delivery.state if delivery else None,
        pr_error=delivery.problem if delivery else None,
        due=record.is_due,
        follow_up=record.rounds_left,
        state_repo=state_repo,
        commit=record.commit,
    )
