"""What branchrun-approve.yml runs. It is no command, since it believes the event file about who has commented."""

import json
import os
import sys
from pathlib import Path

from dispatcher.cli.output import say
from dispatcher.features.approval.comment import act_on_comment
from dispatcher.state.service import Service
from dispatcher.wiring import HOOKS
from runner.errors import BranchrunError


def main() -> None:
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    comment = event["comment"]
    try:
        say(
            act_on_comment(
                Service(HOOKS, tell=say), event["issue"]["number"], comment["user"]["login"], comment["body"]
            )
        )
    except BranchrunError as error:
        say(f"branchrun: {error}")
        sys.exit(error.exit_code)


if __name__ == "__main__":
    main()
