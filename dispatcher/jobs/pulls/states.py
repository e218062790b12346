"""What has become of many pull requests, in one request for each hundred."""

import json
from collections.abc import Sequence

from dispatcher.jobs.find import records_of
from dispatcher.jobs.group_table import PullNow
from dispatcher.jobs.pulls.api import READ_PULLS, RepoApi
from dispatcher.state.github.rest import GRAPHQL, PAGE, Rest
from dispatcher.state.ledger.entry import Entry
from dispatcher.state.service import Service
from runner.contract.pull import PullPlan
from runner.errors import BranchrunError
from runner.pages.words import count

_STATES: dict[str, PullNow] = {"OPEN": "open", "MERGED": "merged", "CLOSED": "closed"}


def pull_states(service: Service, entries: Sequence[Entry]) -> dict[str, PullNow]:
    """Ask GitHub about these jobs' pull requests, unless they are known to be merged, and return states by address.

    Those that cannot be read are left out, with a notice.
    """
    merged = {entry.pr_url for entry in entries if entry.pr_state == "merged"}
    wanted = {entry.pr_url: entry for entry in entries if entry.pr_url and entry.pr_url not in merged}
    states: dict[str, PullNow] = {}
    problems: list[BranchrunError] = []
    by_token: dict[str, tuple[Rest, list[PullPlan]]] = {}
    try:
        records = records_of(service, list(wanted.values()))
    except BranchrunError as error:
        records, problems = {}, [error]
    for record in records.values():
        try:
            if (plan := record.pull) and plan.repo and plan.number:
                rest = RepoApi.for_job(service, record.job, plan.repo, own_token=True).rest
                by_token.setdefault(rest.access.token(), (rest, []))[1].append(plan)
        except BranchrunError as error:
            problems.append(error)
    for rest, plans in by_token.values():
        try:
            for start in range(0, len(plans), PAGE):
                states |= _ask(rest, plans[start : start + PAGE])
        except BranchrunError as error:
            problems.append(error)
    if unread := len(wanted.keys() - states.keys()):
        cause = problems[0] if problems else f"The token needs `{READ_PULLS}` on each repo."
        service.tell(f"{count(unread, 'pull request')} could not be read, so only the last noted state shows. {cause}")
    return states


def _ask(rest: Rest, plans: Sequence[PullPlan]) -> dict[str, PullNow]:
    """Send one query. Its errors are passed over, so that one repo that is gone does not hide the others."""
    parts = []
    for place, plan in enumerate(plans):
        owner, _, name = map(json.dumps, str(plan.repo).partition("/"))
        pull = f"pullRequest(number: {plan.number}) {{ state isDraft }}"
        parts.append(f"p{place}: repository(owner: {owner}, name: {name}) {{ {pull} }}")
    query = {"query": f"query {{ {' '.join(parts)} }}"}
    reply = rest.request("POST", GRAPHQL, "read pull requests", READ_PULLS, json=query)
    if not (data := reply.get("data")):
        raise BranchrunError(f"GitHub says: {' '.join(error['message'] for error in reply.get('errors', ())[:1])}")
    states: dict[str, PullNow] = {}
    for place, plan in enumerate(plans):
        if found := (data.get(f"p{place}") or {}).get("pullRequest"):
            state = _STATES[found["state"]]
            states[str(plan.url)] = "draft" if state == "open" and found["isDraft"] else state
    return states
