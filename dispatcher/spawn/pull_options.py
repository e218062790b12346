"""What a request's options make of a pull request's plan."""

import re
from typing import Any

from dispatcher.config.addresses import locate
from dispatcher.spawn.request import PullText, Request, flag_of
from dispatcher.state.service import Service
from runner.contract.base import Substrate
from runner.contract.job import Repo
from runner.contract.pull import DEFAULT_SECRET, PullPlan, Subject
from runner.errors import BadInput
from runner.git import git


def with_wishes(service: Service, plan: PullPlan, wishes: PullText) -> PullPlan:
    changes: dict[str, Any] = {"labels": tuple(dict.fromkeys([*plan.labels, *map(str.strip, wishes.label)]))}
    if not all(changes["labels"]):
        raise BadInput("--label is empty. Name a label, or leave it out.")
    if wishes.title is not None:
        changes["title"] = " ".join(wishes.title.split())
        if not changes["title"]:
            raise BadInput("--title is empty. Leave it out to have the agent's.")
    if wishes.closes:
        named = [word for text in wishes.closes for word in re.split(r"[\s,]+", text) if word]
        changes["closes"] = tuple(_issue(service, word) for word in named if word.lower() != "none")
    if (branch := wishes.branch) is not None:
        if plan.number and branch != plan.branch:
            raise BadInput(f"The thread's pull request has its branch, {plan.branch}. Leave out --branch.")
        is_odd = branch.startswith(("-", "refs/")) or branch == "HEAD" or not branch.isprintable()
        if is_odd or git("check-ref-format", f"refs/heads/{branch}", check=False).returncode:
            raise BadInput(f"--branch {branch!r} is no name that git takes for a branch. Choose one like fix/login.")
        changes["branch"] = branch
    return plan.model_copy(update=changes | {"allow_workflows": plan.allow_workflows or wishes.allow_workflows})


def _issue(service: Service, text: str) -> str:
    if number := re.fullmatch(r"#?([1-9][0-9]{0,8})", text):
        return f"#{number[1]}"
    if not (found := locate(text, service.access.server_url)):
        raise BadInput(f"--closes {text[:100]!r} names no issue. Write N, OWNER/NAME#N, its URL, or `none`.")
    return f"{found[0]}#{found[1]}"


def fields_for(
    service: Service,
    request: Request,
    substrate: Substrate,
    repo: Repo | None,
    inherited: tuple[PullPlan | None, Subject | None, str | None],
) -> dict[str, Any]:
    """Return the description's fields about GitHub. `inherited` are the thread's plan, subject and secret."""
    plan, subject, secret = inherited
    if request.pr or request.follow_up:
        plan = (plan or PullPlan()).model_copy(update={"asked": True})
    if plan:
        changes: dict[str, Any] = {"answered": tuple(dict.fromkeys(plan.answered + request.answers))}
        changes |= {"automatic": request.automatic} | request.model_dump(include={"follow_up"}, exclude_none=True)
        plan = with_wishes(service, plan, request).model_copy(update=changes)
    elif stray := [name for name in PullText.model_fields if getattr(request, name)]:
        raise BadInput(f"{flag_of(stray[0])} is for a pull request. Add --pr.")
    if repo and repo.name and repo.pull:
        if plan and plan.closes is None and subject and not subject.is_pull:
            plan = plan.model_copy(update={"closes": (str(subject),)})
        subject = Subject(repo=repo.name, number=repo.pull, is_pull=True)
    post = request.posts or ("answer" if request.post else None)
    secret = (
        (request.repo_secret or secret or (repo.secret if repo else None)) if post or (plan and plan.asked) else None
    )
    if substrate == "gha" and (post or (plan and plan.asked)):
        secret = (secret or DEFAULT_SECRET).upper()
    return {"pull": plan, "subject": request.subject or subject, "post": post, "write_secret": secret}
