"""Checking a set-up, with the mend for each problem."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from dispatcher.config.disk import locked
from dispatcher.config.settings import why_left_out
from dispatcher.features.upkeep.trial import run_trial
from dispatcher.jobs.approvers import listed_in
from dispatcher.jobs.follow import results_of, watch
from dispatcher.jobs.steer import cancel
from dispatcher.spawn.request import Request
from dispatcher.spawn.submit import spawn
from dispatcher.state.exposure import exposure
from dispatcher.state.github.errors import Refused
from dispatcher.state.installation import files_for, installed
from dispatcher.state.secrets import organisation_secrets, own_secrets
from dispatcher.state.service import Service
from runner import __version__
from runner.admit.description import Caps, Description, Earlier, Rules
from runner.admit.first_commit import first_commit
from runner.agents.choice import check, choose, key_names
from runner.agents.locate import lack_of_program
from runner.box.availability import sandbox_problem
from runner.contract.holds import HoldSettings
from runner.contract.job import Job, new_id
from runner.contract.kind import Kind
from runner.contract.record import version_key
from runner.errors import BadInput, BranchrunError, CredentialsError
from runner.git import git
from runner.stop import JobFailure
from runner.store.branches import blob_id

OLDEST_GIT = (2, 38)
E2E_SECONDS = 600
RECENT = timedelta(days=1)

Outcome = Literal["ok", "note", "problem"]
Finding = tuple[Outcome, str]


@dataclass(frozen=True)
class Check:
    name: str
    outcome: Outcome
    detail: str


def examine(service: Service, *, e2e: bool = False) -> Iterator[Check]:
    def run(name: str, test: Callable[[Service], Iterator[Finding]]) -> list[Check]:
        try:
            return [Check(name, *finding) for finding in test(service)]
        except BranchrunError as error:
            return [Check(name, "problem", str(error))]

    for name, test in {"git": _git, "sandbox": _sandbox, "ledger": _ledger, "kinds": _kinds}.items():
        yield from run(name, test)
    [repo] = run("state repo", _state_repo)
    if repo.outcome == "problem":
        wanted = e2e or any(entry.state_repo for entry in service.ledger.open()) or _is_set_up_for_gha(service)
        yield repo if wanted else Check(repo.name, "note", f"Only local jobs can run. {repo.detail}")
        return
    yield repo
    yield _token(service)
    for name, test in {"workflows": _workflows, "secrets": _secrets}.items():
        yield from run(name, test)
    if e2e:
        yield from run("end to end", _end_to_end)
    yield from run("runs", _latest_run)


def _is_set_up_for_gha(service: Service) -> bool:
    try:
        return bool(service.settings.state_repo or service.settings.substrate == "gha")
    except BadInput:
        return True


def _git(_: Service) -> Iterator[Finding]:
    said = git("version").stdout.decode().strip()
    if tuple(map(int, re.findall(r"\d+", said)[:2])) < OLDEST_GIT:
        yield "problem", f"{said} is too old. Install {'.'.join(map(str, OLDEST_GIT))} or newer."
    else:
        yield "ok", said


def _sandbox(service: Service) -> Iterator[Finding]:
    if not (problem := sandbox_problem(os.environ)):
        trouble = run_trial(service)
        yield ("problem", trouble) if trouble else ("ok", "A trial job ran in bubblewrap.")
    elif service.settings.unconfined:
        yield "note", f"Local jobs run without one, as the setting `unconfined` allows. {problem}"
    else:
        outcome: Outcome = "note" if _is_set_up_for_gha(service) else "problem"
        yield outcome, f"Only your own `shell` scripts can run on this machine. {problem}"


def _ledger(service: Service) -> Iterator[Finding]:
    if damaged := service.ledger.damaged_lines():
        where = f"{service.home.ledger}, line {', '.join(map(str, damaged[:10]))}"
        yield "problem", f"{where}: not readable. `branchrun poll --rebuild` mends it from the branches."
    else:
        yield "ok", f"{len(service.ledger.ids()):,} jobs in {service.home.ledger}."
    fsck = service.local.store.branches.git(
        "fsck", "--connectivity-only", "--no-dangling", "--no-progress", check=False
    )
    if fsck.returncode:
        yield "problem", f"{service.home.state_repo} is damaged. `branchrun restore` fills a new home from a backup."


def _usable_kinds(service: Service) -> Iterator[Kind | BadInput]:
    for file in service.kinds.visible():
        try:
            kind = service.kinds.get(file.name)
            check(kind, kind.substrate)
            service.kinds.policy(kind.network_policy_preset)
            yield kind
        except BadInput as error:
            yield error


def _kinds(service: Service) -> Iterator[Finding]:
    ready, lacking = list[str](), defaultdict[str, list[str]](list)
    unrunnable: list[str] = []
    found = list(_usable_kinds(service))
    problems = [*(str(each) for each in found if isinstance(each, BadInput)), *service.kinds.presets.problems]
    for problem in dict.fromkeys(filter(None, [why_left_out(service.project), *problems])):
        yield "problem", problem
    for kind in found:
        if isinstance(kind, BadInput):
            continue
        try:
            choice = choose(_trial_job(service, kind), os.environ)
            if kind.substrate == "local" and (lack := lack_of_program(kind, choice, os.environ, service.home.tools)):
                unrunnable.append(lack)
                continue
            missing = " and ".join(name for name in kind.secrets if not os.environ.get(name))
        except JobFailure:
            missing = " or ".join(key_names(kind))
        (lacking[missing] if missing else ready).append(kind.kind)
    for lack in dict.fromkeys(unrunnable):
        yield "note", lack
    for name in service.settings.hold_kinds:
        if not (service.kinds.look_up(name) or re.fullmatch("verify|mission-lead|team-.+", name.casefold())):
            yield "note", f"`hold_kinds` names {name}, which is no kind here, and so holds nothing."
    yield "ok", f"These have their keys and variables here: {', '.join(ready)}."
    for names, kinds in lacking.items():
        yield "note", f"For {', '.join(kinds)}, export {names}."


def _trial_job(service: Service, kind: Kind) -> Job:
    """Return a dry run of the kind, which is never recorded."""
    policy, caps = service.kinds.policy(kind.network_policy_preset), Caps(timeout=1, budget_tokens=1)
    basics = {"id": "doctor", "created": service.clock(), "substrate": "local", "dry_run": True}
    wanted = Description.model_validate(basics | {"kind": kind, "policy": policy, "task": "-", "caps": caps})
    return first_commit(wanted, Rules(HoldSettings(), environ={}), Earlier()).record.job


def _state_repo(service: Service) -> Iterator[Finding]:
    repo = service.gha().repo
    try:
        found = service.rest.repo(repo)
    except Refused as refusal:
        if refusal.status != 404:
            raise
        raise BranchrunError(
            f"{repo} does not exist, or the token cannot see it. Run `branchrun init {repo}`."
        ) from refusal
    service.gha().set_default_branch(found["default_branch"])
    if found["private"]:
        yield "ok", f"{repo} is private."
        return
    with locked(service.gha().lock):
        problem = exposure(service, repo)
    yield ("problem", problem) if problem else ("note", f"{repo} is public, and so is every job.")


def _token(service: Service) -> Check:
    """Check that the token can start jobs. GitHub does not say, so each step is tried in a way that changes nothing."""
    gha, nowhere = service.gha(), f"doctor-{new_id()}"
    try:
        gha.branches.exchange(gha.branches.git_dir, "push", "--dry-run", gha.branches.url, f":refs/heads/{nowhere}")
        gha.runs.dispatch(nowhere, "doctor", [nowhere])
    except Refused as refusal:
        if "No ref found" not in refusal.said:  # Only that shows that nothing but the branch was lacking.
            return Check("actions", "problem", str(refusal))
    except BranchrunError as error:
        return Check("token", "problem", str(error))
    return Check("token", "ok", "It may push, and start workflows.")


def _latest_run(service: Service) -> Iterator[Finding]:
    """Say so if the latest run broke down, as for want of minutes. An old one proves little."""
    runs = service.gha().runs
    try:
        run = next((run for run in runs.newest_first(pages=1) if run.conclusion in ("success", "failure")), None)
    except (Refused, CredentialsError):  # The check of the workflows has said why.
        return
    failure = runs.failure(run.id) if run and run.conclusion == "failure" else None
    if run and failure and not failure.is_a_jobs_own:
        outcome: Outcome = "problem" if service.now(service.gha().repo) - run.created < RECENT else "note"
        yield outcome, f"The latest run failed: {run.url} {failure.why} `branchrun doctor --e2e` tries again."


def _workflows(service: Service) -> Iterator[Finding]:
    gha = service.gha()
    tip, installation = installed(gha)
    mend = f"Run `branchrun init {gha.repo}`."
    if not (tip and installation):
        raise BranchrunError(f"branchrun is not installed there. {mend}")
    if version_key(installation.version) > version_key(__version__):
        raise BranchrunError(
            f"The state repo has {installation.version}, and this is {__version__}: upgrade branchrun."
        )
    if broken := [
        f"{name} is {state or 'missing'}" for name, state in gha.runs.workflow_states().items() if state != "active"
    ]:
        raise BranchrunError(f"{' and '.join(broken)}. {mend}")
    listed_in(service, gha.repo)  # It refuses settings that the workflows could not read.
    there = gha.branches.listing(tip)
    if installation.version != __version__ or any(
        there.get(n) != blob_id(d) for n, d in files_for(installation).items()
    ):
        raise BranchrunError(f"The state repo's copy of {installation.version} differs from this {__version__}. {mend}")
    yield "ok", f"Version {installation.version}, active, polling on the schedule `{installation.schedule}`."


def _secrets(service: Service) -> Iterator[Finding]:
    try:
        own, shared = own_secrets(service), organisation_secrets(service)
    except CredentialsError as error:
        yield "note", f"Spawning works without this check. {error}"
        return
    installation = installed(service.gha())[1]
    passed = (own | shared) & set(installation.all_secrets if installation else ())
    ready, lacking = list[str](), defaultdict[str, list[str]](list)
    for kind in _usable_kinds(service):
        if isinstance(kind, Kind):
            keys = key_names(kind)
            missing = (
                " or ".join(keys)
                if keys and not passed & set(keys)
                else " and ".join(n for n in kind.secrets if n not in passed)
            )
            (lacking[missing] if missing else ready).append(kind.kind)
    yield "ok", f"These can run on gha: {', '.join(ready)}."
    for names, kinds in lacking.items():
        yield "note", f"For {', '.join(kinds)}, store {names} with `branchrun secrets set`."
    for name in sorted(own - passed):
        yield "note", f"The workflow does not pass {name} to jobs. `branchrun init --secret {name}` makes it."


def _end_to_end(service: Service) -> Iterator[Finding]:
    word = new_id()
    entries = spawn(service, [Request(task=f"echo {word}", kind="shell", substrate="gha")])
    for (entry,) in watch(service, entries, E2E_SECONDS):
        if entry.summary:  # It has ended, or its run has died.
            break
    if not entry.is_final:
        cancel(service, [entry], confirm=False)
        why = entry.summary or f"See {service.gha().store.web_url}/actions for why."
        raise BranchrunError(f"Job {entry.id} was still {entry.status}, and is cancelled. {why}")
    [result] = results_of(service, [entry])
    if result.status != "done" or word not in result.output:
        raise BranchrunError(f"Job {entry.id} ended {result.status}: {result.summary}")
    yield "ok", f"Job {entry.id} ran in a {result.sandbox} box: {result.run_url}"
