"""A job for each of several issues: those that are named, or the open ones of a repo that have a label."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar

from dispatcher.config.addresses import parse_address
from dispatcher.features.intake.connections import LABEL
from dispatcher.features.intake.issue import open_issues, read_issue, with_comments
from dispatcher.features.intake.letter import Letter
from dispatcher.features.intake.task import request_for
from dispatcher.jobs.find import listed, records_of
from dispatcher.reconcile.poll import poll
from dispatcher.spawn.campaign import refuse_unshared
from dispatcher.spawn.obstacles import Obstacles, look_at_all
from dispatcher.spawn.request import MAX_JOBS, Request, shown
from dispatcher.state.github.errors import TokenRefused
from dispatcher.state.service import Service
from runner.errors import BadInput, BranchrunError

T = TypeVar("T")


def issue_requests(service: Service, given: Sequence[str], instruction: str | None, options: Request) -> list[Request]:
    """Return a request for each issue. With repos in place of issues, `label` chooses, and labels no pull request."""
    service.refuse_inside_job()
    if options.task_file:
        raise BadInput("--task-file is for --from chat. Say what to do with --instruction.")
    issues, repos = _sorted_out(service, given)
    if repos or len(issues) > 1:
        refuse_unshared(options, "issue")
    if repos:
        readers = _labelled(service, repos, [label.strip() for label in options.label], options.repo_secret)
        options = options.model_copy(update={"label": ()})
    else:
        readers = {name: partial(read_issue, service, name, options.repo_secret) for name in issues}
    if len(readers) > MAX_JOBS:
        raise BadInput(f"One spawn takes at most {MAX_JOBS:,} jobs, and there are more issues. Choose fewer.")
    letters: dict[str, Letter] = _read_all(service, readers, "issue")
    taken = _taken(service, options.group, options.dry_run) if options.group else {}
    requests = []
    for name, letter in letters.items():
        # Its text may have changed, if only by the job's own answer. It must not be paid for again.
        again = {"id": taken[name.lower()], "only_missing": True} if name.lower() in taken else {}
        requests.append(request_for(service, letter, instruction, options).model_copy(update={"source": name} | again))
    return requests


def _sorted_out(service: Service, given: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the issues and the repos, each once. One of the two is empty."""
    issues, repos, others = dict[str, str](), dict[str, str](), []
    for text in map(str.strip, given):
        found = parse_address(text, service.access.server_url)
        if found and found.number:
            issues.setdefault(f"{found.name}#{found.number}".lower(), f"{found.name}#{found.number}")
        elif found and not (found.ref or found.unclear):
            repos.setdefault(found.name.lower(), found.name)
        else:
            others.append(repr(shown(text)))
    if others or not given:
        raise BadInput(
            f"{', '.join(others) or 'An empty list'} names no issue. "
            "Write each as OWNER/NAME#N or give its URL, or write OWNER/NAME and add --label."
        )
    if issues and repos:
        raise BadInput("Name either issues, or repos and a --label. With one --group, two commands make one batch.")
    return list(issues.values()), list(repos.values())


def _labelled(
    service: Service, repos: Sequence[str], labels: Sequence[str], secret: str | None
) -> dict[str, Callable[[], Letter]]:
    if not (labels and all(label.strip(", ") for label in labels)):
        raise BadInput(f"{repos[0]} names no issue. Write OWNER/NAME#N, or choose its open issues with --label LABEL.")
    if LABEL in map(str.lower, labels):
        service.tell(f"In a connected repo, polls start a job of their own for each issue with the label `{LABEL}`.")
    listers = {repo: partial(open_issues, service, repo, labels, secret, MAX_JOBS + 1) for repo in repos}
    readers: dict[str, Callable[[], Letter]] = {
        f"{repo}#{issue['number']}": partial(with_comments, service, repo, issue, secret)
        for repo, issues in _read_all(service, listers, "repo").items()
        for issue in issues
    }
    if not readers:
        raise BadInput(
            f"No open issue of {', '.join(repos)} has the label {' and '.join(f'`{label}`' for label in labels)}, "
            "so nothing was started. Check its spelling."
        )
    return readers


def _read_all(service: Service, readers: Mapping[str, Callable[[], T]], noun: str) -> dict[str, T]:
    obstacles, read = Obstacles(noun, len(readers)), {}
    for name, outcome in look_at_all(service, lambda name: readers[name](), readers).items():
        if isinstance(outcome, TokenRefused) and outcome.reply.status == 401:  # That is about none of them.
            raise outcome
        if isinstance(outcome, BranchrunError):
            obstacles.add(name, outcome)
        else:
            read[name] = outcome
    obstacles.raise_any()
    return read


def _taken(service: Service, group: str, dry_run: bool) -> dict[str, str]:
    """Return the group's first job for each issue, from whichever machine it was spawned."""
    if stale := poll(service, search=True).stale:
        raise stale[0]
    entries = [
        each for each in listed(service, group=group) if each.outside_text == "issue" and each.dry_run == dry_run
    ]
    records = records_of(service, entries)
    jobs = (records[entry.id].job for entry in reversed(entries) if entry.id in records)
    return {str(job.subject).lower(): job.id for job in jobs if job.subject}
