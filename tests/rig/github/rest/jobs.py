"""Routes for a run's one job, its log, and the annotations of its check."""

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
    jobs = [shapes.job(call.github, run)] if run.has_job else []
    return 200, {"total_count": len(jobs), "jobs": call.page(jobs)}


@route("actions/download-job-logs-for-workflow-run", "actions=read")
def download_log(call: Call) -> Answer:
    run = _run_of(call, call.params["job_id"])
    if run.status != "completed" or run.conclusion == "skipped" or run.why_not_started or not run.has_job:
        raise not_found()
    call.reply_headers["Location"] = call.github.logs.link_to(run)
    return 302, None


@route("checks/list-annotations", "checks=read")
def list_annotations(call: Call) -> Answer:
    if any(str(check["id"]) == call.params["check_run_id"] for check in call.repo.app_checks):
        return 200, []
    return 200, call.page(_annotations(_run_of(call, call.params["check_run_id"])))


def _run_of(call: Call, job_id: str) -> Run:
    for run in call.repo.runs:
        if str(run.job_id) == job_id and not run.expired:
            return run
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
