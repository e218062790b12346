"""Checking at the spawn that a job could deliver its work. Where a secret is not at hand, the runner checks."""

import os
from collections.abc import Sequence
from functools import partial

from dispatcher.jobs.code.hosted import Hosted
from dispatcher.spawn.obstacles import Obstacles, look_at_all
from dispatcher.state.service import Service
from runner.admit.write_access import Probe, lack_of_access, probes_for
from runner.contract.job import Job
from runner.errors import BadInput, BranchrunError, CredentialsError


def find_undeliverable(service: Service, jobs: Sequence[Job], obstacles: Obstacles) -> None:
    """Note each repo that these new jobs could not write to."""
    for secret, substrate in dict.fromkeys((job.write_secret, job.substrate) for job in jobs):
        alike = [job for job in jobs if (job.write_secret, job.substrate) == (secret, substrate)]
        probes = list(dict.fromkeys(probe for job in alike for probe in probes_for(job)))
        token, whose = os.environ.get(secret or "", "").strip(), f"The token in {secret}"
        if probes and not token and substrate == "local":
            token, whose = service.access.token(), "Your GitHub token"
        for repo, lack in (_lacks(service, probes, token) if token else {}).items():
            obstacles.add(repo, CredentialsError(f"{whose} {lack}, so nothing was started. Mend that, or use another."))
    for (name, _, _), error in look_at_all(service, partial(_require_new, service), _named_branches(jobs)).items():
        if error:
            obstacles.add(name, error)


def _lacks(service: Service, probes: Sequence[Probe], token: str) -> dict[str, str | BranchrunError]:
    """Return what the token lacks, by repo.

    A token has the same permissions in all of an owner's repos that it may push to. So git asks each repo, and the API,
    which allows few writes in a minute, only one for each owner, unless that refuses.
    """

    def lacks_among(asked: Sequence[Probe]) -> dict[str, str | BranchrunError]:
        def look(repo: str) -> str | None:
            own = [probe for probe in asked if probe.repo == repo]
            return lack_of_access(own, service.access.server_url, service.access.api_url, token)

        return {repo: lack for repo, lack in look_at_all(service, look, (p.repo for p in asked)).items() if lack}

    shared = [probe for probe in probes if probe.path and not probe.path.startswith("/issues")]
    lacks = lacks_among([probe for probe in probes if probe not in shared])
    shared = [probe for probe in shared if probe.repo not in lacks]
    samples = {(_owner(probe.repo), probe.permission): probe for probe in shared}
    in_doubt = set(map(_owner, refused := lacks_among(list(samples.values()))))
    others = [probe for probe in shared if _owner(probe.repo) in in_doubt and probe.repo not in refused]
    return lacks | lacks_among(others) | refused


def _owner(repo: str) -> str:
    return repo.partition("/")[0].lower()


def _named_branches(jobs: Sequence[Job]) -> list[tuple[str, str, str | None]]:
    """Return the repo, the branch and the secret for each --branch that can be looked for."""
    named: set[tuple[str, str]] = set()
    visible = []
    for job in jobs:
        if not (job.pull and job.pull.branch and job.repo and job.repo.name) or job.pull.number or job.round > 1:
            continue
        name, branch = job.repo.name, job.pull.branch
        if (name.lower(), branch) in named:
            raise BadInput(f"Several jobs would share --branch {branch}. Give each its own, or leave it out.")
        named.add((name.lower(), branch))
        if job.substrate == "local" or os.environ.get(job.write_secret or "") or not job.repo.path:
            visible.append((name, branch, job.write_secret))
    return visible


def _require_new(service: Service, named: tuple[str, str, str | None]) -> BranchrunError | None:
    name, branch, secret = named
    if f"refs/heads/{branch}" in Hosted.of(service, name, None, secret).refs(branch)[0]:
        return BadInput(f"{name} has a branch {branch} already. Choose another with --branch.")
    return None
