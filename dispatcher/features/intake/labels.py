"""Turning the issues that a writer has labelled into jobs. The label approves the text as it stood."""

import os
from contextlib import suppress
from typing import Any

from dispatcher.config.disk import locked
from dispatcher.config.userfiles import validate
from dispatcher.features.intake.connections import LABEL, Connection, connections
from dispatcher.features.intake.issue import letter_of
from dispatcher.features.intake.task import request_for
from dispatcher.jobs.pulls.api import RepoApi, login_of
from dispatcher.jobs.pulls.listening import Listening
from dispatcher.reconcile.poll import catch_up
from dispatcher.reconcile.present import has_history
from dispatcher.spawn.repeats import Differs
from dispatcher.spawn.request import Request
from dispatcher.spawn.resolve import digest
from dispatcher.spawn.submit import spawn
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.contract.pull import Subject
from runner.errors import BadInput, BranchrunError
from runner.pages.comment import refusal, waits

FILE = "issues.json"
# One query, so that the text and the time of its last edit belong together. REST does not have that time.
# `bodyText` is what GitHub shows. Markdown can hide text, which the label has not approved.
_ISSUE = """
query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { issue(number: $number) {
    title body bodyText state lastEditedAt author { __typename login }
    timelineItems(last: 100, itemTypes: [LABELED_EVENT, RENAMED_TITLE_EVENT]) { nodes {
      __typename
      ... on LabeledEvent { createdAt actor { __typename login } label { name } }
      ... on RenamedTitleEvent { createdAt }
    } }
    comments(first: 100) { nodes { bodyText createdAt lastEditedAt author { __typename login } } }
  } }
}
"""
EDITED = (
    f"This issue was edited after it got the label `{LABEL}`, so branchrun leaves it alone. "
    "To approve the new text, remove the label and add it again."
)


def take_labelled(service: Service, state_repo: str | None) -> None:
    if os.environ.get("BRANCHRUN_JOB_ID") or (state_repo and state_repo != service.gha().repo):
        return
    substrate = service.substrate(state_repo)
    connected = {
        each.file: each for each in connections(service, substrate) if each.server == service.access.server_url
    }
    if not connected:
        return
    apis, listening = {key: each.api(service) for key, each in connected.items()}, Listening(substrate, FILE)
    for key in sorted(apis.keys() - listening.unchanged(apis)):
        try:
            issues = list(apis[key].watch_all("/issues", "Issues: read", labels=LABEL, direction="asc"))
        except BranchrunError as error:
            service.tell(f"The issues of {connected[key].repo} could not be read. {error}")
            continue
        troubles, issues = 0, [each for each in issues if "pull_request" not in each]
        if issues and not has_history(substrate):  # An issue's job may be long over.
            service.needs_history = True
            with locked(substrate.lock):
                catch_up(service, substrate)
        for issue in issues:
            try:
                with suppress(Differs):  # Another poll was faster.
                    _take(service, connected[key], apis[key], listening, issue)
            except (BranchrunError, OSError) as error:
                troubles += 1
                service.tell(f"No job could start for {connected[key].repo}#{issue['number']}. {error}")
        if not troubles:
            listening.note_quiet(key, apis[key])
    listening.save(set(connected))


def approval_of(issue: dict[str, Any]) -> tuple[dict[str, Any] | None, bool]:
    """Return the event that last gave the label, and whether the text has changed since, or in that very second."""
    events = issue["timelineItems"]["nodes"]
    labelled = [
        each for each in events if each["__typename"] == "LabeledEvent" and each["label"]["name"].lower() == LABEL
    ]
    if not labelled:
        return None, False
    edits = [
        issue["lastEditedAt"],
        *(each["createdAt"] for each in events if each["__typename"] == "RenamedTitleEvent"),
    ]
    return labelled[-1], any(at and at >= labelled[-1]["createdAt"] for at in edits)


def _job_id(prefix: str, issue: dict[str, Any]) -> str:
    """Return the one id that this text of the issue has, whichever poll asks."""
    return prefix + digest(issue["title"], issue.get("body") or "")[:4]


def _with_successors(service: Service, entries: list[Entry]) -> list[Entry]:
    """Return these jobs with their retries and their later rounds."""
    found = {entry.id: entry for entry in entries}
    for other in service.ledger.select() if entries else ():
        if other.retry_of in found or other.thread in found:
            found[other.id] = other
    return list(found.values())


def _take(service: Service, connection: Connection, api: RepoApi, listening: Listening, listed: dict[str, Any]) -> None:
    number = listed["number"]
    prefix = digest("label", connection.repo_id, number)[:8]
    earlier = service.ledger.starting_with(prefix, limit=100)
    if any(each.id == _job_id(prefix, listed) for each in earlier):
        return
    # Another text gets a job of its own only if the earlier ones have come to nothing.
    earlier = _with_successors(service, earlier)
    if any(each.pr_url for each in earlier):
        return
    if under_way := [each.id for each in earlier if not each.is_settled]:
        raise BranchrunError(f"Job {under_way[0]} is still at its earlier text.")
    issue = api.graphql(_ISSUE, f"read {api.name}#{number}", "Issues: read", number=number)["issue"]
    label, is_edited = approval_of(issue)
    if not label:
        raise BranchrunError(f"GitHub does not show yet who gave it the label `{LABEL}`.")
    if issue["state"] != "OPEN" or not api.is_writer(label["actor"]):
        return
    if is_edited:
        listening.say_once(api, number, f"edited {label['createdAt']}", EDITED)
        return
    stood = [
        each for each in issue["comments"]["nodes"] if (each["lastEditedAt"] or each["createdAt"]) < label["createdAt"]
    ]
    subject = Subject(repo=connection.repo, number=number)
    comments = [(login_of(each["author"]), each["bodyText"]) for each in stood]
    letter = letter_of(subject, issue["title"], issue["bodyText"], comments, {"From": login_of(issue["author"])})
    fields = {"id": _job_id(prefix, issue), "kind": connection.kind, "kit": connection.kit, "pr": True}
    fields |= {"repo": f"{connection.server}/{connection.repo}", "posts": "outcome"}
    fields["vouched"] = f"the label of {login_of(label['actor'])}"
    try:
        [job] = spawn(
            service, [request_for(service, letter, None, validate(Request, connection.options | fields, None))]
        )
    except BadInput as error:
        if connection.options["substrate"] == "gha" and not isinstance(error, Differs):
            listening.say_once(api, number, f"refused {label['createdAt']}", refusal("start a job", str(error)))
        raise
    service.tell(f"Job {job.id} takes {subject}.")
    if job.reason == "approval":
        listening.say_once(api, number, f"held {job.id}", waits(job.id, None))
