"""One home of the chaos run, as a process with a clock of its own: `SEED JOBS SKEW_SECONDS THREAD`.

It prints a JSON line for each id that it is given and for each notice.
"""

import json
import random
import sys
import time
from contextlib import suppress
from datetime import timedelta

import dispatcher.reconcile.decide
from dispatcher import BranchrunError, Dispatcher
from dispatcher.jobs.steer import cancel


def report(**fields):
    print(json.dumps(fields), flush=True)


def main(seed, wanted, thread):
    dispatcher.reconcile.decide.GRACE = timedelta(seconds=3)
    dice, printed, jobs = random.Random(seed), [], Dispatcher(tell=lambda notice: report(notice=notice))

    def start_some():
        task = f"echo {seed}-{dice.random()}"
        item, way = {"task": task, "kind": "probe", "substrate": "gha"}, dice.choice(("single", "round", "batch"))

        def durable(entries):
            for entry in entries:
                printed.append(entry.id)
                report(id=entry.id, task=task, way=way)

        if way == "single":
            jobs.spawn_many([item], batch=False, on_durable=durable)
        elif way == "round":
            jobs.continue_(thread, task, on_durable=durable)
        else:
            size = min(dice.randint(2, 10), wanted - len(printed), max(2, wanted // 4))
            jobs.spawn_many([item | {"pack": 10}] * size, batch=True, on_durable=durable)

    while len(printed) < wanted or jobs.service.ledger.open():
        try:
            if len(printed) < wanted and len(jobs.service.ledger.open()) < 15:
                start_some()
                if dice.random() < 0.15:
                    cancel(jobs.service, [jobs.service.ledger.get(dice.choice(printed))], confirm=False)
        except BranchrunError as error:
            report(error=type(error).__name__)
        with suppress(BranchrunError):
            jobs.poll()
        time.sleep(0.5)


if __name__ == "__main__":
    real_time, skew = time.time, float(sys.argv[3])
    time.time = lambda: real_time() + skew
    main(sys.argv[1], int(sys.argv[2]), sys.argv[4])
