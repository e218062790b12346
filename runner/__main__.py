"""What the job workflow starts: `python -P -m runner run MODULE`, and afterwards `python -P -m runner publish`."""

import os
import sys

from runner.errors import BranchrunError
from runner.startup import loading

with loading():
    from runner.loop import actions, outputs

STEPS = {"run": actions.run, "publish": actions.publish_leftovers}


def main(arguments: list[str]) -> int:
    if not arguments or arguments[0] not in STEPS or "GITHUB_RUN_ID" not in os.environ:
        print("This is a step of branchrun-job.yml. To start a job, use `branchrun spawn`.", file=sys.stderr)
        return 2
    try:
        STEPS[arguments[0]](actions.actions_site(os.environ, *arguments[1:2]), actions.job_ids(os.environ))
    except (BranchrunError, OSError) as error:
        outputs.say("runner", str(error))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
