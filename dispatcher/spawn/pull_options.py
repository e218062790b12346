"""What a request's options make of a pull request's plan, and checking at the spawn that it can be carried out."""

import os
import re
from collections.abc import Sequence
from typing import Any

from dispatcher.jobs.pulls.reference import locate
from dispatcher.spawn.request import PullText, Request, flag_of
from dispatcher.state.service import Service
from runner.admit.write_access import lack_of_access, probes_for
from runner.contract.base import Substrate
from runner.contract.job import Job, Repo
from runner.contract.pull import DEFAULT_SECRET, PullPlan, Subject
from runner.errors import BadInput, CredentialsError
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


def require_deliverable(service: Service, jobs: Sequence[Job]) -> None:
    """Refuse new jobs whose work could not reach GitHub. Where a secret's value is not at hand, the runner checks."""
    from dispatcher.jobs.code.hosted import Hosted

    for secret, substrate in {(job.write_secret, job.substrate) for job in jobs}:
        alike = [job for job in jobs if (job.write_secret, job.substrate) == (secret, substrate)]
        probes = list(dict.fromkeys(probe for job in alike for probe in probes_for(job)))
        token, whose = os.environ.get(secret or "", "").strip(), f"The token in {secret}"
        if probes and not token and substrate == "local":
            token, whose = service.access.token(), "Your GitHub token"
        if token and (lack := lack_of_access(probes, service.access.server_url, service.access.api_url, token)):
            raise CredentialsError(f"{whose} {lack}, so nothing was started. Mend that, or use another.")
    named: set[tuple[str, str]] = set()
    for job in jobs:
        if not (job.pull and job.pull.branch and job.repo and job.repo.name) or job.pull.number or job.round > 1:
            continue
        name, branch = job.repo.name, job.pull.branch
        if (name.lower(), branch) in named:
            raise BadInput(f"Several jobs would share --branch {branch}. Give each its own, or leave it out.")
        named.add((name.lower(), branch))
        can_see = job.substrate == "local" or os.environ.get(job.write_secret or "") or not job.repo.path
        if can_see and f"refs/heads/{branch}" in Hosted.of(service, name, None, job.write_secret).refs(branch)[0]:
            raise BadInput(f"{name} has a branch {branch} already. Choose another with --branch.")
