"""What branchrun-approve.yml runs. It is no command, since it believes the event file about who has commented.

It only drafts a reply. The workflow decides who gets one and posts it, as it must when this program cannot run.
"""

import json
import os
import sys
from pathlib import Path

from dispatcher.cli.output import say
from dispatcher.features.approval import wording
from dispatcher.features.approval.comment import carry_out, may_decide, read_verdict, without_run
from dispatcher.jobs.find import record_of
from dispatcher.state.service import Service
from dispatcher.wiring import HOOKS
from runner.errors import BranchrunError
from runner.loop.outputs import set_output


def main() -> int:
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    comment = event["comment"]
    notices: list[str] = []

    def tell(notice: str) -> None:
        notices.append(notice)
        say(notice)

    try:
        service = Service(HOOKS, tell=tell)
        return _act(service, event["issue"]["number"], comment["user"]["login"], comment["body"], notices)
    except (BranchrunError, OSError) as error:
        _reply(wording.trouble(str(error)))
        return getattr(error, "exit_code", 1)


def _act(service: Service, issue: int, login: str, text: str, notices: list[str]) -> int:
    if not (verdict := read_verdict(text)):
        say("The comment does not start with /approve or /reject.")
        return 0
    if not may_decide(service, login):
        _reply(wording.no_approver(login))
        return 0
    set_output(os.environ, "approver", "true")
    if not (decided := carry_out(service, issue, login, verdict)):
        _reply(wording.nothing_held(issue))
        return 0
    say(f"{login} {'approved' if verdict.approve else 'rejected'} {' '.join(entry.id for entry in decided)}.")
    for entry in decided:
        if entry.reason == "dispatch" and (result := record_of(service, entry).result):
            _reply(wording.not_started(entry.id, result.summary))
            return 1
    if notices and (unsent := without_run(service, decided)):
        _reply(wording.not_sent(unsent[0], " ".join(notices)))
        return 1
    return 0


def _reply(text: str) -> None:
    say(text)
    set_output(os.environ, "reply", json.dumps({"body": text}))


if __name__ == "__main__":
    sys.exit(main())
