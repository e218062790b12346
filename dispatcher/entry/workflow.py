"""The steps of the state repo's workflows that reconcile: `after` a run's jobs, and the hourly `gc` and `poll`."""

import os
import sys

from runner.errors import BranchrunError, CredentialsError
from runner.startup import loading

with loading():
    from dispatcher.reconcile.poll import poll
    from dispatcher.state.service import Service
    from dispatcher.wiring import HOOKS
    from runner.loop.outputs import say


def service_of_run() -> Service:
    """Return a service with the run's own home, for the repo that runs it."""
    os.environ["BRANCHRUN_STATE_REPO"] = os.environ["GITHUB_REPOSITORY"]
    os.environ["XDG_CONFIG_HOME"] = os.environ["GITHUB_WORKSPACE"]
    return Service(HOOKS, home=f"{os.environ['RUNNER_TEMP']}/home", tell=lambda line: say("poll", line))


def after(service: Service) -> None:
    poll(service, listen=True)


def gc(service: Service) -> None:
    from dispatcher.features.upkeep.removal import collect_garbage

    service.tell(f"Removed {len(collect_garbage(service))} jobs.")


def hourly(service: Service) -> None:
    from dispatcher.features.upkeep.overview import publish_ledger

    polled = poll(service, listen=True)
    if refusal := next((error for error in polled.stale if isinstance(error, CredentialsError)), None):
        raise refusal
    if not polled.stale:
        publish_ledger(service)


STEPS = {"after": after, "gc": gc, "poll": hourly}

if __name__ == "__main__":
    try:
        STEPS[sys.argv[1]](service_of_run())
    except (BranchrunError, OSError) as error:
        say("poll", str(error))
        sys.exit(getattr(error, "exit_code", 1))
