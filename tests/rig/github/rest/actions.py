"""Routes for workflows and their runs."""

import json

from tests.rig.github.messages import Refusal, not_found
from tests.rig.github.registration import is_registered, workflow_files
from tests.rig.github.rest import shapes
from tests.rig.github.rest.router import VERSIONS, Answer, Call, route
from tests.rig.github.run import Run
from tests.rig.github.workflow import Workflow, workflow_id

INPUT_CHARACTERS = 65_535


@route("actions/get-github-actions-permissions-repository", "administration=read")
def get_permissions(call: Call) -> Answer:
    return 200, {"enabled": True, "allowed_actions": "all"}  # Even when GitHub itself has turned Actions off.


@route("actions/list-repo-workflows", "actions=read")
def list_workflows(call: Call) -> Answer:
    github, repo = call.github, call.repo
    files = [file for file in workflow_files(repo) if is_registered(github, repo, file)]
    workflows = [Workflow.at(repo, f"refs/heads/{repo.default_branch}", file) for file in call.page(files)]
    return 200, {"total_count": len(files), "workflows": [shapes.workflow(github, repo, one) for one in workflows]}


@route("actions/get-workflow", "actions=read")
def get_workflow(call: Call) -> Answer:
    return 200, shapes.workflow(call.github, call.repo, _workflow(call))


@route("actions/enable-workflow", "actions=write")
def enable_workflow(call: Call) -> Answer:
    call.repo.disabled.discard(_workflow(call).file)
    return 204, None


@route("actions/create-workflow-dispatch", "actions=write")
def dispatch(call: Call) -> Answer:
    github, repo, ref = call.github, call.repo, call.body["ref"]
    always_details = call.version != VERSIONS[0]
    if "return_run_details" in call.body and (always_details or github.refuses_run_details):
        raise Refusal(422, 'Invalid request.\n\n"return_run_details" is not a permitted key.')
    file = _workflow(call).file
    if github.actions_off:
        raise Refusal(422, "Actions has been disabled for this repository.")
    if file in repo.disabled:
        raise Refusal(422, "Cannot trigger a 'workflow_dispatch' on a disabled workflow")
    sha = repo.tip(ref)
    if not sha:
        raise Refusal(422, f"No ref found for: {ref}")
    workflow = Workflow.at(repo, sha, file)
    if not workflow or "workflow_dispatch" not in workflow.events:
        raise Refusal(422, "Workflow does not have 'workflow_dispatch' trigger")
    payload = {"inputs": _checked_inputs(workflow, call.body.get("inputs", {}))}
    run = github.queue(repo, workflow, ref, sha, "workflow_dispatch", payload, call.token.login)
    run.start(github.mode)
    if github.returns_run_id and (always_details or call.body.get("return_run_details")):
        shape = shapes.run(github, run)
        return 200, {"workflow_run_id": run.id, "run_url": shape["url"], "html_url": shape["html_url"]}
    return 204, None


@route("actions/list-workflow-runs", "actions=read")
@route("actions/list-workflow-runs-for-repo", "actions=read")
def list_runs(call: Call) -> Answer:
    file = _workflow(call).file if "workflow_id" in call.params else None
    runs = [run for run in reversed(call.repo.runs) if file in (None, run.workflow) and _listed(call, run)]
    return 200, {"total_count": len(runs), "workflow_runs": [shapes.run(call.github, run) for run in call.page(runs)]}


@route("actions/get-workflow-run", "actions=read")
def get_run(call: Call) -> Answer:
    return 200, shapes.run(call.github, find_run(call))


@route("actions/cancel-workflow-run", "actions=write")
@route("actions/force-cancel-workflow-run", "actions=write")
def cancel_run(call: Call) -> Answer:
    if not find_run(call).cancel(force=call.request.path.endswith("/force-cancel")):
        raise Refusal(409, "Cannot cancel a workflow run that is completed.")
    return 202, {}


@route("actions/re-run-workflow", "actions=write")
def rerun(call: Call) -> Answer:
    run = find_run(call)
    if run.status != "completed":
        raise Refusal(403, "This workflow is already running")
    run.rerun()
    return 201, {}


def _workflow(call: Call) -> Workflow:
    """A workflow is known by its file on the default branch."""
    repo, wanted = call.repo, call.params["workflow_id"]
    branch = f"refs/heads/{repo.default_branch}"
    if wanted.isdigit():
        wanted = next((file for file in workflow_files(repo) if workflow_id(file) == int(wanted)), wanted)
    workflow = Workflow.at(repo, branch, wanted)
    if workflow and is_registered(call.github, repo, wanted):
        return workflow
    raise not_found()


def find_run(call: Call) -> Run:
    for run in call.repo.runs:
        if str(run.id) == call.params["run_id"] and not run.expired:
            return run
    raise not_found()


def _checked_inputs(workflow: Workflow, given: dict) -> dict[str, str]:
    if unexpected := [name for name in given if name not in workflow.inputs]:
        raise Refusal(422, f"Unexpected inputs provided: {json.dumps(unexpected)}")
    if len(json.dumps(given, ensure_ascii=False)) > INPUT_CHARACTERS:
        raise Refusal(422, "inputs are too large.")
    inputs = {}
    for name, declared in workflow.inputs.items():
        value = given.get(name, declared.get("default", ""))
        if declared.get("required") and value == "":
            raise Refusal(422, f"Required input '{name}' not provided")
        if not isinstance(value, str | bool | int | float):
            raise Refusal(422, f"Invalid value for input '{name}'")
        inputs[name] = value if isinstance(value, str) else json.dumps(value)
        allowed = ["true", "false"] if declared.get("type") == "boolean" else declared.get("options")
        if allowed and name in given and inputs[name] not in allowed:
            raise Refusal(422, f"Provided value '{value}' for input '{name}' not in the list of allowed values")
    return inputs


def _listed(call: Call, run: Run) -> bool:
    query = call.request.query
    values = {
        "actor": [run.actor],
        "branch": [run.branch],
        "event": [run.event],
        "head_sha": [run.sha],
        "status": [run.status, run.conclusion],
    }
    return (
        not (run.expired or call.github.stale_lists)
        and all(query[name] in values[name] for name in values.keys() & query.keys())
        and _in_period(run.created_at, query.get("created", "*..*"))
    )


def _in_period(time: str, period: str) -> bool:
    """GitHub's search syntax, for dates and UTC times: `A..B`, `>=A`, `<B`, `A`."""
    if ".." in period:
        start, end = period.split("..")
        return (start == "*" or _in_period(time, f">={start}")) and (end == "*" or _in_period(time, f"<={end}"))
    bound = period.lstrip("<>=")
    operator, bound = period.removesuffix(bound) or "=", bound[:19]
    time = time[: len(bound)]
    return ("=" if time == bound else "<" if time < bound else ">") in operator
