"""One task in many repos: a copy for each, and finding out which of the repos can be used."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from dispatcher.config.addresses import Address
from dispatcher.jobs.pulls.api import RepoApi
from dispatcher.spawn.code import Code
from dispatcher.spawn.obstacles import Obstacles, look_at_all
from dispatcher.spawn.place import place_of
from dispatcher.spawn.request import MAX_JOBS, Request, as_request, flag_of, names_code, shown
from dispatcher.state.github.errors import Refused, TokenRefused
from dispatcher.state.service import Service
from runner.errors import BadInput, BranchrunError, CredentialsError


def for_each_repo(requests: Sequence[Request], repos: Iterable[str | Path]) -> list[Request]:
    """Return a copy for each repo of every request that names none itself."""
    named = (as_request({"repo": each}) for each in ([repos] if isinstance(repos, str | Path) else repos))
    places = list(dict.fromkeys((request.repo or "").strip() for request in named))
    if not places or any(place.lower() in ("", "none") for place in places):
        raise BadInput("A list of repos cannot be empty, or hold `none` or an empty name. Name a repo for each job.")
    shared = [request for request in requests if not request.repo]
    if not shared:
        raise BadInput(
            "Each item names its own repo, so the list of repos would have no effect. Leave one of them out."
        )
    if (total := len(requests) + len(shared) * (len(places) - 1)) > MAX_JOBS:
        raise BadInput(f"One spawn takes at most {MAX_JOBS:,} jobs, and these repos make {total:,}. Split the list.")
    for request in shared if len(places) > 1 else ():
        refuse_unshared(request, "repo")
    copies = []
    for request in requests:
        fields = [{}] if request.repo else [{"repo": place, "one_of_repos": True} for place in places]
        copies += [request.model_copy(update=update) for update in fields]
    return copies


def refuse_unshared(request: Request, noun: str) -> None:
    """Refuse the options that can be about only one of several repos or issues."""
    own = f"is for one job, and each {noun} gets its own."
    if request.id is not None:
        raise request.located(BadInput(f"--id {own} Name them all with --group."))
    for option in ("workdir", "result_file"):
        if getattr(request, option):
            advice = "Leave it out: `branchrun result --group GROUP --out DIR` saves them all."
            raise request.located(BadInput(f"{flag_of(option)} {own} {advice}"))
    if any(re.fullmatch(r"#?\d+", word) for text in request.closes for word in re.split(r"[\s,]+", text)):
        raise request.located(BadInput(f"--closes N {own} Leave it out, or write OWNER/NAME#N if all fix that one."))


def reachable(
    service: Service, requests: Sequence[Request], finder: Callable[[Request], Callable[[], Code]], obstacles: Obstacles
) -> set[int]:
    """Return the positions of the requests whose repo can be read, and is not one that the list has named before.

    `finder` returns what finds a request's code, the same for all that share it.
    """
    finders = {index: finder(request) for index, request in enumerate(requests) if names_code(request)}
    found = look_at_all(service, lambda find: find(), finders.values())
    refused = [requests[index] for index, find in finders.items() if isinstance(found[find], CredentialsError)]
    _require_valid_token(service, refused)
    codes = {}
    for index, find in finders.items():
        request, outcome = requests[index], found[find]
        name = shown(str(request.repo)).removeprefix(f"{service.access.server_url}/")
        label = f"{name} ({request.source})" if request.source and not request.one_of_repos else name
        if isinstance(outcome, BranchrunError):
            obstacles.add(name, outcome, label)
        elif (repo := outcome[0]) and not (repo.base or repo.path or request.dry_run):
            obstacles.add(name, BadInput(f"{repo.name} is empty. Push a first commit, or leave it out."), label)
        else:
            codes[index] = outcome
    listed = {index: str(requests[index].repo) for index in codes if requests[index].one_of_repos}
    twins = _twins(service, {given: codes[index] for index, given in listed.items()})
    return {i for i in range(len(requests)) if i not in finders or (i in codes and listed.get(i) not in twins)}


def _require_valid_token(service: Service, refused: Sequence[Request]) -> None:
    """Raise if GitHub takes the token for nothing at all. Git says the same of that as of a hidden repo."""
    for secret, request in {request.repo_secret: request for request in refused}.items():
        place = place_of(service, str(request.repo).strip(), service.folder)
        if not (isinstance(place, Address) and (os.environ.get(secret or "") or service.access.is_available)):
            continue
        try:
            RepoApi(service, place.name, secret=secret).rest.repo(place.name)
        except TokenRefused as refusal:
            if refusal.reply.status == 401:
                whose = f"The token in {secret}" if os.environ.get(secret or "") else "Your GitHub token"
                raise CredentialsError(
                    f"{whose} is wrong or has expired, so nothing was started. Renew it."
                ) from refusal
        except Refused:
            continue


def _twins(service: Service, codes: Mapping[str, Code]) -> set[str]:
    """Return the entries of a list that come to the very code of an earlier one."""
    first: dict[object, str] = {}
    twins = set()
    for given, (repo, files) in codes.items():
        assert repo
        place = repo.name.lower() if repo.name else repo.path
        key = (place, repo.branch, repo.head or repo.base, repo.folder, repo.pull, *files.items())
        if first.setdefault(key, given) != given:
            twins.add(given)
            service.tell(f"{shown(given)} is {shown(first[key])} again, and gets no job of its own.")
    return twins
