"""What a run starts when it has room. `runner/loop/further.py` says what is asked and answered."""

import os
import sys

from dispatcher.entry.workflow import service_of_run
from dispatcher.reconcile.packs import OwnRun
from dispatcher.reconcile.poll import open_records, reconcile
from dispatcher.reconcile.react import react
from runner.errors import BranchrunError
from runner.loop.further import Answer, Question
from runner.loop.outputs import say


def main(question: Question) -> None:
    service = service_of_run()
    gha, own = service.gha(), OwnRun(id=int(os.environ["GITHUB_RUN_ID"]), **question.model_dump())
    # No run is looked up, since all runs share one small allowance of requests. Last steps and polls do that.
    polled = reconcile(service, gha, observe=False, own_run=own)
    queued = [record for record in open_records(service, gha) if record.job.group == own.group and not record.claim]
    ours = [record.id for record in queued if record.ticket == own.ticket]
    is_more_to_come = any(not (record.ticket or record.held) for record in queued)
    with open(int(sys.argv[2]), "wb") as pipe:
        pipe.write(Answer(ids=ours, is_more_to_come=is_more_to_come, has_left_jobs=polled.has_left_jobs).to_bytes())
    react(service, polled_repos=[gha.repo])  # The run may last for hours, and pull requests must not wait for that.


if __name__ == "__main__":
    try:
        main(Question.model_validate_json(sys.argv[1]))
    except (BranchrunError, OSError) as error:
        say("poll", str(error))
