"""The steps of the state repo's workflows that reconcile: `after` a run's jobs, and the hourly `gc` and `poll`.

Each run has a new home, so they read only the state repo's present. One poll a day sweeps: it reads every branch, to
remove old jobs and to notice what was changed by hand.
"""

import os
import sys
from datetime import timedelta

from runner.errors import BranchrunError, CredentialsError
from runner.startup import loading

with loading():
    from dispatcher.config.disk import locked
    from dispatcher.reconcile.poll import open_records, poll, reconcile
    from dispatcher.state.ledger.relatives import restless
    from dispatcher.state.service import Service
    from dispatcher.wiring import HOOKS
    from runner.contract.events import Event
    from runner.contract.job import QUEUE_GROUP
    from runner.contract.record import Record
    from runner.loop.outputs import say
    from runner.store import live
    from runner.store.jobs import Change

SWEEP_EVERY = timedelta(days=1)
# With this many `live/` branches, a run publishes too. The schedule may be off, or hours late.
MOST_ADDITIONS = 25


def service_of_run() -> Service:
    """Return a service with the run's own home, for the repo that runs it."""
    os.environ["BRANCHRUN_STATE_REPO"] = os.environ["GITHUB_REPOSITORY"]
    os.environ["XDG_CONFIG_HOME"] = os.environ["GITHUB_WORKSPACE"]
    service = Service(HOOKS, home=f"{os.environ['RUNNER_TEMP']}/home", tell=lambda line: say("poll", line))
    service.needs_history = False
    return service


def after(service: Service) -> None:
    """Reconcile, and write the page of a group that has ended, to which its summary links."""
    is_stale = poll(service, listen=True).stale
    _return_untaken(service)
    if is_stale:
        return
    listed, repo = live.Live.read(service.gha().branches), service.gha().repo
    open_groups = {entry.group for entry in restless(service.ledger, repo) if not entry.is_settled}
    ours = service.ledger.get_many(os.environ.get("BRANCHRUN_JOBS", "").split()).values()
    if len(listed.additions) >= MOST_ADDITIONS:
        _publish(service)
    elif ended := {entry.group for entry in ours if entry.group} - {QUEUE_GROUP, *open_groups}:
        from dispatcher.features.upkeep.publishing import publish_groups

        publish_groups(service, ended)


def _return_untaken(service: Service) -> None:
    """Send off the further jobs that this run was given and has not taken. To a poll, the run is still alive."""

    def returned(record: Record) -> Change | None:
        sent = record.last("dispatch")
        if record.claim or not (record.ticket and sent and str(sent.run_id) == os.environ["GITHUB_RUN_ID"]):
            return None
        return Change(record).with_events(Event(ts=service.now(service.gha().repo), type="returned"))

    if any(map(returned, open_records(service, service.gha()))):
        reconcile(service, service.gha(), returned, observe=False)


def _sweep_gap(service: Service) -> timedelta:
    """Return less than a day if jobs are kept only briefly."""
    return min(SWEEP_EVERY, timedelta(min(service.settings.keep_done_days, service.settings.keep_failed_days)) / 2)


def _is_sweep_due(service: Service) -> bool:
    """Return what the `live/` branches say, as last fetched."""
    swept_at = live.Live.read(service.gha().branches).swept_at
    return not (swept_at and timedelta(0) <= service.now(service.gha().repo) - swept_at < _sweep_gap(service))


def gc(service: Service) -> None:
    with locked(service.gha().lock):
        service.gha().branches.refresh(live.BRANCHES)
    if _is_sweep_due(service):
        from dispatcher.features.upkeep.removal import collect_garbage

        service.needs_history = True
        service.tell(f"Removed {len(collect_garbage(service))} jobs.")


def hourly(service: Service) -> None:
    service.needs_history = is_sweep = _is_sweep_due(service)
    polled = poll(service, listen=True)
    if refusal := next((error for error in polled.stale if isinstance(error, CredentialsError)), None):
        raise refusal
    if not polled.stale:
        _publish(service, has_swept=is_sweep)


def _publish(service: Service, *, has_swept: bool = False) -> None:
    from dispatcher.features.upkeep.publishing import has_news, publish_and_fold

    if has_swept or has_news(service):
        publish_and_fold(service, has_swept=has_swept and bool(_sweep_gap(service)))


STEPS = {"after": after, "gc": gc, "poll": hourly}

if __name__ == "__main__":
    try:
        STEPS[sys.argv[1]](service_of_run())
    except (BranchrunError, OSError) as error:
        say("poll", str(error))
        sys.exit(getattr(error, "exit_code", 1))
