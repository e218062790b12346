"""Routes for a run's one job, and for the annotations of its check."""

import re
from urllib.parse import unquote

from tests.rig.github.messages import not_found
from tests.rig.github.rest import shapes
from tests.rig.github.rest.actions import find_run
from tests.rig.github.rest.router import Answer, Call, route
from tests.rig.github.run import Run

# act puts a mark of its own before a step's output.
ERROR_LINE = re.compile(r"^(?:\[[^\]\n]*\][^:\w\n]*)?\s*::error(?: (.*?))?::(.*)$", re.MULTILINE)


@route("actions/list-jobs-for-workflow-run", "actions=read")
def list_jobs(call: Call) -> Answer:
    run = find_run(call)
    jobs = [] if run.conclusion in ("startup_failure", "action_required") else [shapes.job(call.github, run)]
    return 200, {"total_count": len(jobs), "jobs": call.page(jobs)}


@route("checks/list-annotations", "checks=read")
def list_annotations(call: Call) -> Answer:
    for run in call.repo.runs:
        if str(run.job_id) == call.params["check_run_id"] and not run.expired:
            return 200, call.page(_annotations(run))
    raise not_found()


def _annotations(run: Run) -> list[dict]:
    errors = [("", run.why_not_started)] if run.why_not_started else ERROR_LINE.findall(run.log)
    return [
        {"path": ".github", "annotation_level": "failure", "title": _title(properties), "message": unquote(message)}
        for properties, message in errors
    ]


def _title(properties: str) -> str:
    found = re.search(r"(?:^|,)title=([^,]*)", properties)
    return unquote(found[1]) if found else ""
